//! The background writer, which cleans the frames that the clock is about to take.
//!
//! Those are the unmarked ones in the stretch ahead of the hand. It runs on an I/O thread, and only
//! when the hand calls for it: by meeting a dirty page, or by using up half of a stretch in which
//! the writer found some. So it costs nothing in a pool that is idle, only read, or never full.
//!
//! A call can be lost, since the next batch or dirty page repeats it. Nothing waits for the writer.

use quietline_sync::Padded;
use quietline_sync::atomic::Ordering::Relaxed;
use quietline_sync::atomic::{AtomicU8, AtomicU64};

use crate::Error;
use crate::frames::Frames;
use crate::per_thread::Word;

/// The stretch is an eighth of the clock, and at most this many frames.
const MAX_LEAD: usize = 4096;
/// The frames that one step looks at.
const STEP: u64 = 64;

const ASLEEP: u8 = 0;
const WANTED: u8 = 1;
const RUNNING: u8 = 2;

#[derive(Default)]
pub(crate) struct WriteAhead {
    /// Read at each miss, and seldom written.
    call: Padded<Call>,
    /// The position up to which steps have been taken.
    reached: Padded<AtomicU64>,
}

#[derive(Default)]
struct Call {
    state: AtomicU8,
    /// The position of the hand at which the writer is wanted again, or zero.
    alarm: AtomicU64,
    /// It sets no more alarms once it has come this far, a whole stretch past the last dirty page.
    watch_until: AtomicU64,
}

impl WriteAhead {
    pub(crate) fn want(&self) {
        self.change(ASLEEP, WANTED);
    }

    pub(crate) fn hand_at(&self, position: u64) {
        if (1..=position).contains(&self.call.alarm.load(Relaxed)) {
            self.want();
        }
    }

    /// If the writer is wanted, makes it the caller's duty to have a stretch cleaned.
    #[inline]
    pub(crate) fn answer(&self) -> bool {
        self.change(WANTED, RUNNING)
    }

    /// Ends that duty.
    pub(crate) fn sleep(&self) {
        self.call.state.store(ASLEEP, Relaxed);
    }

    #[inline]
    fn change(&self, from: u8, to: u8) -> bool {
        let state = &self.call.state;
        state.load(Relaxed) == from && state.compare_exchange(from, to, Relaxed, Relaxed).is_ok()
    }
}

/// Ends the writer's duty even if storage or the log's hook panics, so that it can be called again.
struct Duty<'a>(&'a WriteAhead);

impl Drop for Duty<'_> {
    fn drop(&mut self) {
        self.0.sleep();
    }
}

impl Frames {
    /// The writer's job on an I/O thread. Whoever needs a frame that it failed to clean hears why.
    pub(crate) fn run_writer(&self) {
        let _duty = Duty(&self.write_ahead);
        let _ = self.write_stretch();
    }

    /// Takes a step for a writer that is behind. An I/O thread that has been woken for one frame does
    /// this, so that the next requests need not wake one.
    pub(crate) fn help_writer(&self) {
        let behind = self.write_ahead.reached.load(Relaxed) <= self.hand.load(Relaxed);
        if behind && self.write_ahead.call.state.load(Relaxed) != ASLEEP {
            let _ = self.write_step();
        }
    }

    /// Cleans up to one stretch, and returns the number of pages that it wrote.
    pub(crate) fn write_stretch(&self) -> Result<usize, Error> {
        let Call { alarm, watch_until, .. } = &*self.write_ahead.call;
        alarm.store(0, Relaxed);
        let steps = std::iter::from_fn(|| self.write_step());
        let pages = steps.take(self.lead().div_ceil(STEP) as usize).sum::<Result<_, _>>()?;
        let (reached, lead) = (self.write_ahead.reached.load(Relaxed), self.lead());
        if pages > 0 {
            watch_until.store(reached + lead, Relaxed);
        }
        if reached < watch_until.load(Relaxed) {
            alarm.store(reached.saturating_sub(lead / 2), Relaxed);
        }
        Ok(pages)
    }

    /// Cleans the next few frames of the stretch, unless all of it has been seen. Any thread may help.
    fn write_step(&self) -> Option<Result<usize, Error>> {
        let (hand, lead) = (self.hand.load(Relaxed), self.lead());
        let len = STEP.min(lead);
        let next = |reached: u64| (reached < hand + lead).then(|| reached.max(hand) + len);
        let start = self.write_ahead.reached.fetch_update(Relaxed, Relaxed, next).ok()?.max(hand);
        let frames = (start..start + len).map(|position| self.frame_at(position));
        let idle = frames.filter(|&frame| self.is_idle_and_dirty(frame));
        let counted = |pages: &usize| self.threads.count(Word::WrittenAhead, *pages);
        Some(idle.map(|frame| self.write_around(frame).inspect(counted)).sum())
    }

    fn lead(&self) -> u64 {
        (self.descriptors.len() / 8).clamp(1, MAX_LEAD) as u64
    }
}
