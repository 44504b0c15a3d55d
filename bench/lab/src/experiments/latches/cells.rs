//! Threads that do nothing but take one lock, at each share of writes.

use anyhow::{Context, Result, ensure};
use bench_common::{abbreviate, table};
use crossbeam_utils::sync::ShardedLock;
use quietline_sync::{Latch, Padded, SplitLatch};

use super::Pair;
use crate::locks::{Lock, SpinGuarded};
use crate::options::Options;
use crate::runner::{Rates, Runner};
use crate::workload::{Client, Tally, Workload};

struct Hammer<L> {
    lock: Padded<L>,
    writes: usize,
}

impl<L: Lock<Pair>> Workload for Hammer<L> {
    #[inline]
    fn operate(&self, client: &mut Client) -> Result<()> {
        if client.will_write(self.writes) {
            self.lock.exclusive(Pair::add);
        } else {
            self.lock.shared(Pair::get).context("a reader saw half of a write")?;
        }
        Ok(())
    }

    fn check(&self, Tally { writes, .. }: Tally) -> Result<()> {
        let count = self.lock.shared(Pair::get);
        ensure!(count == Some(writes), "{writes} writes left a count of {count:?}");
        Ok(())
    }
}

#[derive(Clone, Copy)]
struct Cell {
    threads: usize,
    writes: usize,
}

struct Rival {
    name: &'static str,
    build: fn(usize) -> Box<dyn Workload>,
}

const fn rival<L: Lock<Pair>>(name: &'static str) -> Rival {
    Rival { name, build: |writes| Box::new(Hammer::<L> { lock: Padded::default(), writes }) }
}

const RIVALS: [Rival; 6] = [
    rival::<Latch<Pair>>("Latch"),
    rival::<SplitLatch<Pair>>("SplitLatch"),
    rival::<std::sync::RwLock<Pair>>("std"),
    rival::<parking_lot::RwLock<Pair>>("parking_lot"),
    rival::<ShardedLock<Pair>>("ShardedLock"),
    rival::<SpinGuarded<Pair>>("spinlock-guarded"),
];

/// A ratio, and the cells in which it is of interest. A cell runs only the locks that these name.
struct Comparison {
    subject: &'static str,
    rivals: &'static [&'static str],
    cells: &'static str,
    covers: fn(Cell) -> bool,
}

const COMPARISONS: [Comparison; 5] = [
    Comparison {
        subject: "Latch",
        rivals: &["std", "parking_lot"],
        cells: "all",
        covers: |_| true,
    },
    Comparison {
        subject: "Latch",
        rivals: &["spinlock-guarded"],
        cells: "50% writes or more",
        covers: |cell| cell.writes >= 50,
    },
    Comparison {
        subject: "SplitLatch",
        rivals: &["parking_lot"],
        cells: "all reads, contended",
        covers: |cell| cell.writes == 0 && cell.threads > 1,
    },
    Comparison {
        subject: "SplitLatch",
        rivals: &["ShardedLock"],
        cells: "all reads, contended",
        covers: |cell| cell.writes == 0 && cell.threads > 1,
    },
    Comparison {
        subject: "SplitLatch",
        rivals: &["Latch"],
        cells: "with writes",
        covers: |cell| cell.writes > 0,
    },
];

impl Comparison {
    fn name(&self) -> String {
        match self.rivals {
            [only] => format!("{} ÷ {only}", self.subject),
            all => format!("{} ÷ better of {}", self.subject, all.join(", ")),
        }
    }
}

struct Measured {
    cell: Cell,
    rates: Vec<(&'static str, Rates)>,
    transfer: String,
}

impl Measured {
    fn name(&self) -> String {
        format!("{} × {}% writes", self.cell.threads, self.cell.writes)
    }

    fn of(&self, lock: &str) -> Option<&Rates> {
        self.rates.iter().find(|(name, _)| *name == lock).map(|(_, rates)| rates)
    }

    fn ratio(&self, comparison: &Comparison) -> Option<f64> {
        let subject = self.of(comparison.subject).filter(|_| (comparison.covers)(self.cell))?;
        Some(subject.against(comparison.rivals.iter().filter_map(|rival| self.of(rival))))
    }
}

pub(super) fn run(options: &Options, runner: &Runner, rounds: usize) -> Result<String> {
    let mut cells = Vec::new();
    for threads in options.threads_or(&[1, 2, 8, 64]) {
        runner.announce(&format!("latches: {threads} threads"));
        for writes in options.writes_or(if threads == 1 { &[0, 100] } else { &[0, 1, 10, 50, 100] })
        {
            cells.push(measure(runner, Cell { threads, writes }, rounds)?);
        }
    }
    Ok(format!(
        "## Latches\n\nAcquires a second, the median of {rounds} runs or more.\n\n{}\n\
         Ratios, the median of those in each round.\n\n{}\n{}\n",
        rates(&cells),
        ratios(&cells),
        summary(&cells)
    ))
}

fn measure(runner: &Runner, cell: Cell, rounds: usize) -> Result<Measured> {
    let needed = |rival: &&Rival| {
        let names = |it: &Comparison| it.subject == rival.name || it.rivals.contains(&rival.name);
        COMPARISONS.iter().any(|it| (it.covers)(cell) && names(it))
    };
    let rivals = || RIVALS.iter().filter(needed);
    let built: Vec<_> = rivals().map(|it| (it.name.to_owned(), (it.build)(cell.writes))).collect();
    let outcome = runner.compare(&built, cell.threads, rounds)?;
    let transfer = outcome.transfer();
    Ok(Measured {
        cell,
        rates: rivals().map(|rival| rival.name).zip(outcome.rates).collect(),
        transfer,
    })
}

fn by_cell<const N: usize>(
    cells: &[Measured],
    head: [String; N],
    row: impl Fn(&Measured) -> [Option<String>; N],
) -> String {
    let row = |cell: &Measured| {
        [cell.name(), cell.transfer.clone()]
            .into_iter()
            .chain(row(cell).map(Option::unwrap_or_default))
            .collect()
    };
    let head =
        ["Threads × writes", "A line transfer"].map(String::from).into_iter().chain(head).collect();
    table(head, cells.iter().map(row).collect())
}

fn rates(cells: &[Measured]) -> String {
    by_cell(cells, RIVALS.map(|rival| rival.name.to_owned()), |cell| {
        RIVALS.map(|rival| cell.of(rival.name).map(|rates| abbreviate(rates.median())))
    })
}

fn ratios(cells: &[Measured]) -> String {
    by_cell(cells, COMPARISONS.map(|it| it.name()), |cell| {
        COMPARISONS.map(|it| cell.ratio(&it).map(|ratio| format!("{ratio:.2}×")))
    })
}

fn summary(cells: &[Measured]) -> String {
    let row = |comparison: &Comparison| {
        let ratios: Vec<_> =
            cells.iter().filter_map(|cell| Some((cell.ratio(comparison)?, cell.name()))).collect();
        let (worst, cell) = ratios.iter().min_by(|a, b| a.0.total_cmp(&b.0))?;
        let mean = ratios.iter().map(|(ratio, _)| ratio.ln()).sum::<f64>() / ratios.len() as f64;
        Some(vec![
            comparison.name(),
            comparison.cells.to_owned(),
            format!("{:.2}×", mean.exp()),
            format!("{worst:.2}× at {cell}"),
        ])
    };
    let head = ["Ratio", "Cells", "Geometric mean", "Worst cell"].map(String::from);
    table(head.to_vec(), COMPARISONS.iter().filter_map(row).collect())
}
