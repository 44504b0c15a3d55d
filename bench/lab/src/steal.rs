//! Time that a virtual machine's host gives to others.
//!
//! While one of two CPUs is away, the other has every lock to itself, and the worst lock looks the
//! best. So a run that lost time is made again. Its result has no part in that choice.

use std::cell::Cell;
use std::fs;
use std::time::{Duration, Instant};

use anyhow::Result;

/// The unit of `/proc/stat`. A loss of less than this is noticed only now and then.
const TICK: Duration = Duration::from_millis(10);
/// The share of a run's CPU time whose loss is tolerated.
const TOLERATED: f64 = 0.05;
const TRIES: usize = 4;

#[derive(Clone, Copy, Default)]
struct Counts {
    runs: usize,
    repeats: usize,
    /// The runs that count although they lost time.
    disturbed: usize,
}

pub(crate) struct Steal {
    cpus: usize,
    clock: fn() -> Duration,
    counts: Cell<Counts>,
}

impl Steal {
    pub fn new(cpus: usize) -> Steal {
        Steal { cpus, clock: || stolen().unwrap_or_default(), counts: Cell::default() }
    }

    /// The result of the try that lost the least. There are never more repeats than runs.
    pub fn avoid<T>(&self, mut run: impl FnMut() -> Result<T>) -> Result<T> {
        let mut attempt = || -> Result<(f64, T)> {
            let (start, before) = (Instant::now(), (self.clock)());
            let result = run()?;
            let lost = (self.clock)().saturating_sub(before);
            Ok((lost.div_duration_f64(start.elapsed()) / self.cpus as f64, result))
        };
        let (mut best, mut counts) = (attempt()?, self.counts.get());
        counts.runs += 1;
        for _ in 1..TRIES {
            if best.0 > TOLERATED && counts.repeats < counts.runs {
                counts.repeats += 1;
                best = std::cmp::min_by(best, attempt()?, |a, b| a.0.total_cmp(&b.0));
            }
        }
        counts.disturbed += usize::from(best.0 > TOLERATED);
        self.counts.set(counts);
        Ok(best.1)
    }

    /// A sentence on the runs since the last call, or nothing if none lost time.
    pub fn take_note(&self) -> String {
        match self.counts.take() {
            Counts { repeats: 0, .. } => String::new(),
            Counts { runs, repeats, disturbed } => format!(
                " The host took CPU time away: {repeats} runs were made again, and {disturbed} of the \
                 {runs} that count still lost some."
            ),
        }
    }
}

/// From all CPUs, since the system started.
fn stolen() -> Option<Duration> {
    let stat = fs::read_to_string("/proc/stat").ok()?;
    let ticks: u64 = stat.split_whitespace().nth(8)?.parse().ok()?;
    Some(TICK.mul_f64(ticks as f64))
}

#[cfg(test)]
mod tests {
    use super::*;

    thread_local! {
        static LOST: Cell<Duration> = const { Cell::new(Duration::ZERO) };
    }

    #[test]
    fn a_run_that_lost_time_is_made_again_while_the_budget_lasts() {
        let steal = Steal { clock: || LOST.get(), ..Steal::new(1) };
        // The hours that each try loses.
        let mut tries = [0, 1000, 1000, 0, 1, 1_000_000].into_iter().enumerate();
        let mut run = || {
            let (number, hours) = tries.next().expect("it tries too often");
            LOST.set(LOST.get() + Duration::from_hours(hours));
            std::thread::sleep(Duration::from_millis(1));
            Ok(number)
        };
        assert_eq!([(); 3].map(|()| steal.avoid(&mut run).unwrap()), [0, 3, 4]);
        assert!(steal.take_note().contains("3 runs were made again, and 1 of the 3 that count"));
        assert_eq!(steal.take_note(), "");
    }
}
