//! Sizes as people write them, such as `512MB` and `1.5GB`.

/// Parses a size into bytes. As in PostgreSQL's settings, each unit is 1,024 of the one before.
///
/// The unit is required, since a bare `512` is far more often a slip than a number of bytes.
pub(crate) fn parse(text: &str) -> Result<u64, String> {
    let expected = || "expected a number and a unit (kB, MB, GB or TB), such as 512MB".to_owned();
    let digits = text.find(|c: char| !c.is_ascii_digit() && c != '.').ok_or_else(expected)?;
    let (number, unit) = text.split_at(digits);
    let shift = match unit.trim().to_ascii_lowercase().as_str() {
        "b" => 0,
        "k" | "kb" | "kib" => 10,
        "m" | "mb" | "mib" => 20,
        "g" | "gb" | "gib" => 30,
        "t" | "tb" | "tib" => 40,
        _ => return Err(expected()),
    };
    let bytes = number.parse::<f64>().map_err(|_| expected())? * (1_u64 << shift) as f64;
    if bytes < (1_u64 << 50) as f64 {
        Ok(bytes as u64)
    } else {
        Err("expected less than 1024TB".to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn units_are_binary_in_any_spelling() {
        assert_eq!(parse("2GB"), Ok(2 << 30));
        assert_eq!(parse("1.5 GiB"), Ok(3 << 29));
        assert_eq!(parse("64m"), Ok(64 << 20));
        assert_eq!(parse("100B"), Ok(100));
    }

    #[test]
    fn anything_else_is_refused() {
        for text in [
            "",
            "512",
            "GB",
            "-1GB",
            "1.2.3MB",
            "1e3MB",
            "2 gigs",
            "99999999999999999999TB",
            "２GB",
        ] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
