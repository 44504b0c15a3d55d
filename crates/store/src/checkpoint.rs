//! Checkpoints, which bound the log and so the time that recovery takes.
//!
//! One runs beside all other work and waits for no transaction: uncommitted changes go to disk like
//! any others, together with the undo records that can take them back. It writes no log record, so
//! a full log cannot hold it up.

use std::time::Duration;

use quietline_sync::{Latch, Padded, block_on};

use crate::Result;
use crate::control::Control;
use crate::engine::Engine;
use crate::files;
use crate::mvcc::TxId;
use crate::mvcc::commit_table::Status;
use crate::mvcc::slots::SharedSlot;
use crate::wait::Mode;
use crate::worker::{Next, Worker};

const RETRY: Duration = Duration::from_secs(1);

pub(crate) struct Checkpointer {
    /// Held for the whole of a checkpoint.
    state: Padded<Latch<State>>,
    pub(crate) worker: Worker,
}

struct State {
    sequence: u64,
    /// The copy of the control record to overwrite first.
    first_copy: u8,
    slot: SharedSlot,
    /// The ids that were running at the last look, and the first that it did not cover.
    running: Vec<TxId>,
    next_id: TxId,
}

impl Checkpointer {
    pub(crate) fn new(sequence: u64, first_copy: u8, slot: SharedSlot) -> Checkpointer {
        Checkpointer {
            state: Padded::new(Latch::new(State {
                sequence,
                first_copy,
                slot,
                running: Vec::new(),
                next_id: TxId::NONE,
            })),
            worker: Worker::default(),
        }
    }

    /// Returns once no checkpoint is running.
    pub(crate) fn wait(&self) {
        drop(self.state.write());
    }
}

impl Engine {
    pub(crate) fn checkpoint(&self) -> Result<()> {
        self.checkpoint_unless(|| false)
    }

    /// Waits for a checkpoint under way, and runs another unless that one made it `needless`.
    pub(crate) fn checkpoint_unless(&self, needless: impl Fn() -> bool) -> Result<()> {
        let mut state = self.checkpointer.state.write();
        if needless() {
            return Ok(());
        }
        let log = self.log();
        log.health.check()?;

        let redo = log.begin_checkpoint();
        let next_id = self.commits.next_id();
        // From here on, each commit before `redo` has its status stored.
        log.wait_filled(redo)?;
        let settled = self.marks.pin(&state.slot.pin).settled;
        let known = state.running.iter().copied().filter(|&id| id >= settled);
        let running =
            self.running_among(known.chain((state.next_id.max(settled).0..next_id.0).map(TxId)));
        state.slot.pin.release();
        let running = running?;
        (state.running, state.next_id) = (running.clone(), next_id);

        self.pages.flush(|page| !files::is_transient(page.file()))?;
        self.pages.files.sync()?;
        // A page on this list was flushed above, or else is rebuilt by the log from `redo` on.
        let undo = self.undo.live();
        // Whatever made an id look ended, or let an undo page go, must be durable first.
        log.flush_now(log.tail())?;

        state.sequence += 1;
        let next_file = self.pages.files.next_number();
        let control = Control {
            sequence: state.sequence,
            epoch: log.epoch,
            redo,
            next_id,
            next_file,
            running,
            undo,
        };
        // After a failure it is unknown which copy is whole, so neither may be overwritten again.
        control
            .write(&*self.pages.files.disk, state.first_copy, log.segments.max_total)
            .map_err(|error| log.health.stop(error))?;
        log.recycle(redo)?;
        log.health.progress.notify(0);
        Ok(())
    }

    /// One step of the checkpoint thread. A failure reaches writers if and when the log runs full.
    pub(crate) fn checkpointer_step(&self) -> Next {
        match self
            .checkpoint_unless(|| !self.log().wants_checkpoint() || self.health().is_stopped())
        {
            Ok(()) => Next::Idle,
            Err(_) => Next::After(RETRY),
        }
    }

    fn running_among(&self, ids: impl Iterator<Item = TxId>) -> Result<Vec<TxId>> {
        let mut running = Vec::new();
        for id in ids {
            if block_on(
                self.pages.retry(Mode::Block, || self.commits.status_of_any(&self.pages, id)),
            )? == Status::Running
            {
                running.push(id);
            }
        }
        Ok(running)
    }
}
