//! Summing figures up and printing them.

/// The middle of at least one value.
pub fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let last = sorted.len() - 1;
    f64::midpoint(sorted[last / 2], sorted[last.div_ceil(2)])
}

/// Half the distance from the least value to the greatest, as a share of the median.
pub fn spread(values: &[f64]) -> f64 {
    let least = values.iter().copied().fold(f64::INFINITY, f64::min);
    let greatest = values.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    (greatest - least) / 2.0 / median(values)
}

/// A Markdown table that also lines up as plain text. All but its first column is set right.
pub fn table(head: Vec<String>, mut rows: Vec<Vec<String>>) -> String {
    rows.insert(0, head);
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).fold(3, usize::max);
    let widths: Vec<usize> = (0..rows[0].len()).map(width).collect();
    let mut rule: Vec<String> = widths.iter().map(|width| "-".repeat(width - 1) + ":").collect();
    rule[0] = "-".repeat(widths[0]);
    rows.insert(1, rule);

    let mut text = String::new();
    for row in rows {
        text += &format!("| {:<1$} |", row[0], widths[0]);
        for (cell, width) in row.iter().zip(&widths).skip(1) {
            text += &format!(" {cell:>width$} |");
        }
        text.push('\n');
    }
    text
}

/// Three digits, with `k` for thousands and `M` for millions.
pub fn abbreviate(value: f64) -> String {
    match value {
        999_500.0.. => three_digits(value / 1e6) + "M",
        999.5.. => three_digits(value / 1e3) + "k",
        _ => three_digits(value),
    }
}

/// Three significant digits, or all those before the point.
pub fn three_digits(value: f64) -> String {
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    format!("{value:.decimals$}")
}
