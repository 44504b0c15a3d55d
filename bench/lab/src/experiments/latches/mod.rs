//! The product's latches beside other libraries' locks, and the cost of a snapshot.

mod cells;
mod flood;

use anyhow::{Result, ensure};
use bench_common::{abbreviate, table};
use quietline_sync::atomic::AtomicU64;
use quietline_sync::atomic::Ordering::Relaxed;

use crate::options::{Options, Part};
use crate::runner::Runner;
use crate::select::Snapshots;
use crate::select::product::Store;
use crate::workload::{Client, Tally, Workload};

/// More than elsewhere, since these ratios are close to one.
const ROUNDS: usize = 15;

pub(crate) fn run(options: &Options, runner: &Runner) -> Result<String> {
    let rounds = options.rounds.unwrap_or(ROUNDS);
    let run = |part: &Part| match part {
        Part::Cells => cells::run(options, runner, rounds),
        Part::Snapshot => snapshot(runner, rounds),
        Part::Wait => flood::run(options, runner, rounds),
    };
    options.parts.iter().map(run).collect()
}

/// What each lock guards: two counts that only a writer ever sees apart.
#[derive(Default)]
struct Pair(AtomicU64, AtomicU64);

impl Pair {
    #[inline]
    fn add(&self) {
        self.0.store(self.0.load(Relaxed) + 1, Relaxed);
        self.1.store(self.1.load(Relaxed) + 1, Relaxed);
    }

    #[inline]
    fn get(&self) -> Option<u64> {
        let count = self.0.load(Relaxed);
        (count == self.1.load(Relaxed)).then_some(count)
    }
}

struct TakeSnapshot(Store);

impl Workload for TakeSnapshot {
    #[inline]
    fn operate(&self, client: &mut Client) -> Result<()> {
        self.0.transaction(client.number, false, || Ok(()))
    }

    fn check(&self, _: Tally) -> Result<()> {
        let before = self.0.commits()?;
        self.0.transaction(0, true, || Ok(()))?;
        ensure!(self.0.commits()? == before + 1, "a snapshot does not show the commit before it");
        Ok(())
    }
}

fn snapshot(runner: &Runner, rounds: usize) -> Result<String> {
    runner.announce("latches: a snapshot");
    let among = |connections| -> Result<(String, Box<dyn Workload>)> {
        Ok((format!("{connections} connections"), Box::new(TakeSnapshot(Store::new(connections)?))))
    };
    let stores = [among(8)?, among(4096)?];
    let mut rows = Vec::new();
    for threads in [1, 2, 8] {
        let rates = runner.compare(&stores, threads, rounds)?.rates;
        let [few, many] = [0, 1].map(|index| abbreviate(rates[index].median()));
        let ratio = format!("{:.2}×", rates[1].against(&rates[..1]));
        rows.push(vec![threads.to_string(), few, many, ratio]);
    }
    let head = ["Threads", "8 connections", "4,096 connections", "4,096 ÷ 8"].map(String::from);
    Ok(format!(
        "## Taking a snapshot\n\nCalls of `Database::read` a second, the median of {rounds} runs or more.\n\n{}\n",
        table(head.to_vec(), rows)
    ))
}
