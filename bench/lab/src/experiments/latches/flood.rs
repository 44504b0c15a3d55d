//! How long one writer waits while readers take the lock without a pause.

use std::hint::black_box;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bench_common::{median, table, three_digits};
use crossbeam_utils::sync::ShardedLock;
use quietline_sync::{Latch, Padded, SplitLatch};

use super::Pair;
use crate::locks::{Lock, SpinGuarded, WaitFree};
use crate::options::Options;
use crate::runner::Runner;

/// A reader looks at the data this often while it holds the lock, so that readers overlap.
const LOOKS: usize = 256;
/// Between two writes, which lets the flood build up again.
const PAUSE: Duration = Duration::from_micros(500);
/// A run is this many ordinary ones long. Its end is all that frees a writer that starves.
const STRETCH: u32 = 8;

type Flood = fn(&Runner, usize) -> Result<Vec<f64>>;

const LOCKS: [(&str, Flood); 7] = [
    ("Latch", flood::<Latch<Pair>>),
    ("SplitLatch", flood::<SplitLatch<Pair>>),
    ("std", flood::<std::sync::RwLock<Pair>>),
    ("parking_lot", flood::<parking_lot::RwLock<Pair>>),
    ("ShardedLock", flood::<ShardedLock<Pair>>),
    ("spinlock-guarded", flood::<SpinGuarded<Pair>>),
    ("wait-free", flood::<WaitFree<Pair>>),
];

pub(super) fn run(options: &Options, runner: &Runner, rounds: usize) -> Result<String> {
    runner.announce("latches: a writer's wait");
    let mut head = vec!["Lock".to_owned()];
    let mut rows: Vec<_> = LOCKS.iter().map(|(name, _)| vec![(*name).to_owned()]).collect();
    let rounds = rounds.div_ceil(5);
    for readers in options.threads_or(&[2, 8, 64]) {
        head.push(format!("{readers} readers"));
        let mut waits = LOCKS.map(|_| Vec::new());
        for _ in 0..rounds {
            for ((name, flood), waits) in LOCKS.iter().zip(&mut waits) {
                // No run is made again, since that would drop the worst waits.
                waits.extend(flood(runner, readers).context(*name)?);
            }
        }
        for (row, waits) in rows.iter_mut().zip(waits) {
            let worst = waits.iter().copied().fold(0.0, f64::max);
            let [middle, worst] = [median(&waits), worst].map(three_digits);
            row.push(format!("{middle} / {worst} ({})", waits.len()));
        }
    }
    Ok(format!(
        "## A writer under a flood of readers\n\nIts wait in µs: median / worst (writes done), \
         in {rounds} runs of {:?}. A wait of about that length is starvation.\n\n{}\n",
        runner.length * STRETCH,
        table(head, rows)
    ))
}

/// The writer's waits, in microseconds. There is at least one.
fn flood<L: Lock<Pair>>(runner: &Runner, readers: usize) -> Result<Vec<f64>> {
    let lock = Padded::<L>::default();
    let (waits, _) = runner.together(readers + 1, runner.length * STRETCH, |number, end| {
        let mut waits = Vec::new();
        while number == readers && (waits.is_empty() || !end.is_reached()) {
            thread::sleep(PAUSE);
            let asked = Instant::now();
            let waited = lock.exclusive(|pair| {
                pair.add();
                asked.elapsed()
            });
            waits.push(waited.as_secs_f64() * 1e6);
        }
        while !end.is_reached() {
            let whole = lock.shared(|pair| (0..LOOKS).all(|_| black_box(pair).get().is_some()));
            ensure!(whole, "a reader saw half of a write");
        }
        Ok(waits)
    })?;
    let waits = waits.concat();
    ensure!(lock.shared(Pair::get) == Some(waits.len() as u64), "a write was lost");
    Ok(waits)
}
