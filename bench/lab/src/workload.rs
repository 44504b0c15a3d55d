//! What the runner and the tracer need of anything that they run.

use std::iter::Sum;
use std::ops::Range;
use std::sync::OnceLock;
use std::time::Instant;

use anyhow::Result;
use fastrand::Rng;

/// Operations between two looks at the time.
const BATCH: u64 = 1024;

/// One variant at one point: shared state, and an operation on it for any number of threads.
pub(crate) trait Workload: Sync {
    /// Does one operation, and checks what it read.
    fn operate(&self, client: &mut Client) -> Result<()>;

    /// Checks the shared state against all that the clients have done, once they have stopped.
    fn check(&self, tally: Tally) -> Result<()>;

    /// Whether one more thread, which is not counted, keeps calling [`stall`](Self::stall).
    fn stalls(&self) -> bool {
        false
    }

    fn stall(&self, _: &mut Client) -> Result<()> {
        Ok(())
    }

    /// Operates until the end. This is compiled for each workload, so its loop has no dynamic call.
    fn run(&self, client: &mut Client, end: &End) -> Result<()> {
        while !end.is_reached() {
            self.operate(client)?;
            client.tally.operations += 1;
            if client.tally.operations.is_multiple_of(BATCH) {
                end.watch();
            }
        }
        Ok(())
    }
}

/// What belongs to one thread.
pub(crate) struct Client {
    pub number: usize,
    pub rng: Rng,
    pub tally: Tally,
    /// What is left of the frames that it last took from a clock's hand.
    pub batch: Range<usize>,
}

impl Client {
    pub fn new(number: usize, seed: usize) -> Client {
        let rng = Rng::with_seed((seed as u64) << 32 | number as u64).fork();
        Client { number, rng, tally: Tally::default(), batch: 0..0 }
    }

    /// Decides whether this operation writes, and counts it if so.
    #[inline]
    pub fn will_write(&mut self, percent: usize) -> bool {
        let writes = self.rng.usize(..100) < percent;
        self.tally.writes += u64::from(writes);
        writes
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Tally {
    pub operations: u64,
    pub writes: u64,
    pub misses: u64,
}

impl Sum for Tally {
    fn sum<I: Iterator<Item = Tally>>(tallies: I) -> Tally {
        tallies.fold(Tally::default(), |a, b| Tally {
            operations: a.operations + b.operations,
            writes: a.writes + b.writes,
            misses: a.misses + b.misses,
        })
    }
}

/// The end of a run. The workers watch for it too, since they may leave its timer no CPU.
#[repr(align(128))]
pub(crate) struct End {
    due: Instant,
    reached: OnceLock<Instant>,
}

impl End {
    pub fn at(due: Instant) -> End {
        End { due, reached: OnceLock::new() }
    }

    #[inline]
    pub fn is_reached(&self) -> bool {
        self.reached.get().is_some()
    }

    /// Ends the run if that is due.
    pub fn watch(&self) {
        if Instant::now() >= self.due {
            self.reach();
        }
    }

    /// Ends the run, and returns when it ended.
    pub fn reach(&self) -> Instant {
        *self.reached.get_or_init(Instant::now)
    }
}
