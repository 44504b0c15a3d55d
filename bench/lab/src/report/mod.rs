//! The results, as Markdown tables and SVG plots.

mod plot;
mod scale;

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use bench_common::{Machine, abbreviate, median, spread, table};

use crate::options::{Experiment, Options};
use crate::panel::Panel;
use crate::runner::{Outcome, Runner};
use crate::topology::{Span, Topology};
use crate::transfer::Transfer;
use crate::twin::{Traces, Traffic};

/// The report of one placement.
pub(crate) struct Report {
    dir: PathBuf,
    /// The machine and the placement, which every file states.
    machine: String,
    method: String,
    transfer: Transfer,
}

/// All that is known of one variant.
struct Series<'a> {
    name: &'a str,
    /// At each point.
    rates: Vec<f64>,
    traffic: Vec<Option<Traffic>>,
}

impl Series<'_> {
    fn last_traffic(&self) -> Option<Traffic> {
        *self.traffic.last()?
    }
}

impl Report {
    pub fn new(
        options: &Options,
        topology: &Topology,
        runner: &Runner,
        transfer: Transfer,
    ) -> Result<Report> {
        let dir = match runner.placement.span {
            Span::OnlySocket => options.out.clone(),
            Span::OneSocket => options.out.join("one-socket"),
            Span::AllSockets => options.out.join("all-sockets"),
        };
        fs::create_dir_all(&dir).with_context(|| format!("cannot make {}", dir.display()))?;
        let machine = format!("{}; {topology}; {}", Machine::describe(None), runner.placement);
        let method = format!("the median of {} runs or more", runner.rounds);
        Ok(Report { dir, machine, method, transfer })
    }

    /// Draws the panel's plot, and returns its tables.
    pub fn panel(&self, panel: &Panel, outcomes: &[Outcome], traces: &Traces) -> Result<String> {
        let series = panel.variants.iter().enumerate().map(|(index, variant)| {
            let traffic = |&point| traces.get(&panel.case(variant, point)).copied();
            Series {
                name: &variant.name,
                rates: outcomes.iter().map(|point| point.rates[index].median()).collect(),
                traffic: panel.axis.points.iter().map(traffic).collect(),
            }
        });
        let series: Vec<Series> = series.collect();
        let file = format!("{}.svg", panel.name);
        self.write(&file, &plot::draw(panel, &series, self)?)?;

        let spreads: Vec<f64> =
            outcomes.iter().flat_map(|point| &point.rates).map(|runs| spread(&runs.0)).collect();
        let mut text = format!(
            "## {}\n\n[Plot]({file}). Measured operations a second: {}, which typically lie within \
             ±{:.0}%.\n\n{}\n",
            panel.title,
            self.method,
            median(&spreads) * 100.0,
            rate_table(panel, &series, outcomes)
        );
        if !traces.is_empty() {
            text += &format!(
                "Traced writes to shared lines, per operation. The last four columns are for the \
                 last point. The ceiling is a model: 1 ÷ (the hottest line's writes × {}).\n\n{}\n",
                self.transfer,
                self.traffic_table(panel, &series)
            );
        }
        Ok(text)
    }

    /// Prints and saves an experiment's tables.
    pub fn finish(&self, experiment: Experiment, note: &str, tables: &str) -> Result<()> {
        let name = experiment.name();
        let text =
            format!("# The lab: {name}\n\n{}.{note}\n\n{}\n", self.machine, tables.trim_end());
        println!("{text}");
        self.write(&format!("{name}.md"), &text)
    }

    fn write(&self, file: &str, text: &str) -> Result<()> {
        let path = self.dir.join(file);
        fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))
    }

    fn traffic_table(&self, panel: &Panel, series: &[Series]) -> String {
        let mut head = head(panel);
        head.extend(
            ["Lines", "Falsely shared", "Hottest line", "Ceiling (model)"].map(String::from),
        );
        let row = |series: &Series| {
            let last = series.last_traffic()?;
            let mut row = vec![format!("`{}`", series.name)];
            row.extend(series.traffic.iter().flatten().map(|traffic| writes(traffic.writes)));
            row.extend([last.lines, last.falsely_shared, last.hottest].map(writes));
            row.push(self.transfer.ceiling(last.hottest).map_or("none".to_owned(), abbreviate));
            Some(row)
        };
        table(head, series.iter().filter_map(row).collect())
    }
}

fn rate_table(panel: &Panel, series: &[Series], outcomes: &[Outcome]) -> String {
    let mut rows = Vec::new();
    for series in series {
        let cells = series.rates.iter().copied().map(abbreviate);
        rows.push([format!("`{}`", series.name)].into_iter().chain(cells).collect());
    }
    for ratio in &panel.ratios {
        let cells = outcomes.iter().map(|point| {
            let rivals = ratio.rivals.iter().map(|&rival| &point.rates[rival]);
            format!("{:.2}×", point.rates[ratio.subject].against(rivals))
        });
        rows.push([ratio.name.to_owned()].into_iter().chain(cells).collect());
    }
    rows.push(
        ["a line transfer".to_owned()]
            .into_iter()
            .chain(outcomes.iter().map(Outcome::transfer))
            .collect(),
    );
    table(head(panel), rows)
}

fn head(panel: &Panel) -> Vec<String> {
    let values = panel.axis.points.iter().map(|point| point.value.to_string());
    [panel.axis.unit.to_owned()].into_iter().chain(values).collect()
}

/// Writes per operation. Only none at all are shown as zero.
fn writes(count: f64) -> String {
    match count {
        0.0 => "0".to_owned(),
        ..0.005 => "<0.01".to_owned(),
        ..9.995 => format!("{count:.2}"),
        _ => format!("{count:.1}"),
    }
}
