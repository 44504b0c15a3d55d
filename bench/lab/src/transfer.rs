//! The time that a cache line takes to move between two cores, and the ceiling that follows.

use std::fmt;
use std::time::Duration;

use anyhow::Result;
use bench_common::median;
use quietline_sync::Padded;
use quietline_sync::atomic::AtomicU64;
use quietline_sync::atomic::Ordering::Relaxed;

use crate::options::Options;
use crate::runner::Runner;

/// The cost on a machine with one CPU, where no line ever moves.
const ASSUMED: f64 = 100.0;
const SAMPLES: usize = 41;
/// With fewer turns, the two threads were not running at the same time.
const LEAST_TURNS: u64 = 1000;

#[derive(Clone, Copy)]
pub(crate) struct Transfer {
    nanos: f64,
    source: &'static str,
}

impl Transfer {
    pub fn find(options: &Options, runner: &Runner) -> Result<Transfer> {
        let (nanos, source) = match options.transfer {
            Some(nanos) => (nanos as f64, "set"),
            None => {
                let samples =
                    (0..SAMPLES).map(|_| runner.steal.avoid(|| probe(runner, runner.length)));
                let samples: Vec<f64> =
                    samples.filter_map(Result::transpose).collect::<Result<_>>()?;
                if samples.is_empty() {
                    (ASSUMED, "assumed")
                } else {
                    (median(&samples), "measured")
                }
            }
        };
        Ok(Transfer { nanos, source })
    }

    pub fn short(self) -> String {
        format!("{:.0} ns a transfer", self.nanos)
    }

    /// The most operations a second, on any number of cores, if each moves one line `writes` times.
    pub fn ceiling(self, writes: f64) -> Option<f64> {
        (writes > 0.0).then(|| 1e9 / (writes * self.nanos))
    }
}

impl fmt::Display for Transfer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}, {}", self.short(), self.source)
    }
}

/// The nanoseconds per turn of two threads that take turns to write one word, if two can run at once.
pub(crate) fn probe(runner: &Runner, length: Duration) -> Result<Option<f64>> {
    if runner.placement.cpus.len() == 1 {
        return Ok(None);
    }
    let turns = Padded::new(AtomicU64::new(0));
    let (_, time) = runner.together(2, length, |number, end| {
        let mut own = number as u64;
        while !end.is_reached() {
            if turns.compare_exchange(own, own + 1, Relaxed, Relaxed).is_ok() {
                own += 2;
            }
        }
        Ok(())
    })?;
    let turns = turns.load(Relaxed);
    Ok((turns >= LEAST_TURNS).then(|| time.as_nanos() as f64 / turns as f64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ceiling_is_one_over_writes_times_cost_and_a_quiet_workload_has_none() {
        let transfer = Transfer { nanos: 50.0, source: "set" };
        assert_eq!(transfer.ceiling(4.0), Some(5e6));
        assert_eq!(transfer.ceiling(0.0), None);
    }
}
