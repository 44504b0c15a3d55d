//! Ending a transaction.
//!
//! A commit takes six steps:
//!
//! 1. Reserve the commit record's place in the log. That position is the commit's timestamp.
//! 2. Store the position in the commit table.
//! 3. Fill the record.
//! 4. Release the row locks.
//! 5. Make the commit visible, after a flush unless it has opted out.
//! 6. Release the table locks, and acknowledge.
//!
//! Nothing between 1 and 3 can fail or be cancelled, since a hole in the log stops every commit.
//! Step 2 comes before 3 so that no snapshot can cover a commit whose status is not stored. Step 4
//! comes before 5 so that a hot row is not held across a flush. Whoever then builds on the commit
//! keeps its position as a *floor*: it reads at or above it, and does not end before it is visible.

use quietline_pool::Lsn;
use quietline_sync::atomic::Ordering::{Relaxed, Release};
use quietline_sync::block_on;

use super::{Isolation, Work};
use crate::Result;
use crate::log::{Body, Kind};
use crate::mvcc::TxId;
use crate::wait::{Attempt, Mode, Stall};

/// Validations outside the certifier's latch before one is made inside it, where it must succeed or fail.
const OPEN_VALIDATIONS: usize = 3;

enum Tried {
    Committed,
    Conflict(Lsn),
    ValidateAgain,
}

impl Work<'_> {
    /// After any error but that of a stopped store, the transaction has been rolled back.
    #[inline]
    pub(crate) async fn commit(&mut self) -> Result<()> {
        if self.state.writer.is_none() {
            self.release();
            return Ok(());
        }
        match self.log_commit().await {
            Ok(true) => self.acknowledge().await,
            Ok(false) => self.rollback().await,
            Err(error) => Box::pin(self.abort()).await.and(Err(error)),
        }
    }

    pub(crate) async fn rollback(&mut self) -> Result<()> {
        let floor = self.state.writer.as_ref().map_or(Lsn(0), |writer| writer.floor);
        Box::pin(self.abort()).await?;
        self.engine.make_visible(floor, self.mode).await
    }

    /// Finishes whatever a dropped transaction, or a dropped future of its end, has left.
    #[inline]
    pub(crate) fn abandon(&mut self) {
        // A failure has stopped the store, and its next opening rolls the transaction back.
        let _ = match &self.state.writer {
            None => return self.release(),
            Some(writer) if writer.committed.is_some() => block_on(self.acknowledge()),
            Some(_) => block_on(self.abort()),
        };
    }

    /// Steps 1 to 4. Returns `false` if there is nothing to commit.
    pub(crate) async fn log_commit(&mut self) -> Result<bool> {
        self.unwind().await?;
        let (engine, mode) = (self.engine, self.mode);
        let (changed, saw_newest) = (!self.writer().trail.is_empty(), self.writer().saw_newest);
        let validates = (changed || saw_newest) && self.state.reads.is_some();
        let validator = validates.then(|| engine.certifier.announce());
        for validations in 1.. {
            let mut position = 0;
            if let Some(validator) = &validator {
                position = validator.position();
                if let Some(change) = Box::pin(self.first_change(mode)).await? {
                    return Err(self.conflict(change).await);
                }
            }
            if !changed {
                return Ok(false);
            }
            match engine
                .edit(mode, || self.try_commit(position, validations >= OPEN_VALIDATIONS))
                .await?
            {
                Tried::Committed => break,
                Tried::Conflict(change) => return Err(self.conflict(change).await),
                Tried::ValidateAgain => {}
            }
        }
        drop(validator);
        self.end_writes();
        Ok(true)
    }

    async fn first_change(&self, mode: Mode) -> Result<Option<Lsn>> {
        let (Some(reads), Some(moment)) = (&self.state.reads, self.state.moment) else {
            return Ok(None);
        };
        reads.first_change(self.engine, &self.state.view(moment), Lsn(u64::MAX), mode).await
    }

    /// Steps 1 to 3. A serializable writer's reads are known good up to the certifier's `position`.
    fn try_commit(&mut self, position: u64, insist: bool) -> Attempt<Tried> {
        let (engine, durable) = (self.engine, self.state.durable);
        let id = self.writer().trail.tx.0.to_le_bytes();
        let body = Body::new(&id);

        let serializable = self.state.isolation == Isolation::Serializable;
        let mut certifier =
            (serializable && engine.certifier.seems_busy()).then(|| engine.certifier.enter());
        if let (Some(certifier), Some(reads)) = (&certifier, &self.state.reads)
            && certifier.may_conflict(position, reads)
        {
            if !insist {
                return Ok(Tried::ValidateAgain);
            }
            if let Some(change) = block_on(self.first_change(Mode::Block))? {
                return Ok(Tried::Conflict(change));
            }
        }
        let writer = self.writer();
        let entry = engine.commits.entry(&engine.pages, writer.trail.tx)?;
        if serializable && certifier.is_none() && engine.certifier.has_validators() {
            return Err(Stall::Restart);
        }
        let place = engine.log().reserve(&body, &engine.log().credit()?)?;
        let end = place.end;
        entry.commit(end);
        if durable {
            engine.marks.promise(end);
        }
        if !writer.trees.is_empty() {
            engine.marks.directory_changed(end);
        }
        engine.log().fill(place, Kind::Commit, &body);
        if let Some(certifier) = &mut certifier {
            certifier.publish(&writer.keys);
        }
        writer.committed = Some(end);
        Ok(Tried::Committed)
    }

    /// Step 4, and handing over what the cleaner is to free.
    fn end_writes(&mut self) {
        let (engine, slot) = (self.engine, self.slot);
        let writer = self.writer();
        engine.locks.release_rows(writer.trail.tx);
        for file in writer.trees.iter_mut().filter_map(|change| change.dropped.take()) {
            engine.cleaner.doom(writer.trail.tx, file);
        }
        if let Some(page) = writer.undo_page.take() {
            slot.keep_undo(page);
        }
        engine.cleaner.worker.nudge();
    }

    /// Steps 5 and 6.
    pub(crate) async fn acknowledge(&mut self) -> Result<()> {
        let (engine, mode, durable) = (self.engine, self.mode, self.state.durable);
        let position = self.writer().committed.unwrap_or_default();
        let published = async {
            // The fence in step 4 pairs with the one in closing, which may have made its last flush.
            if !durable && engine.health().closing.load(Relaxed) {
                engine.log().flush(position, mode).await?;
            } else if !durable {
                engine.log().flusher.nudge();
            }
            engine.make_visible(position, mode).await
        };
        let published = published.await;
        let writer = self.writer();
        if !(writer.trees.is_empty() && writer.exclusive_tables.is_empty()) {
            // Pairs with `Database::schema_version`, whose caller then takes a snapshot that sees this.
            engine.schema_version.fetch_add(1, Release);
        }
        self.release();
        published
    }

    async fn abort(&mut self) -> Result<()> {
        let (engine, mode) = (self.engine, self.mode);
        let mut aborted = Ok(true);
        if let Some(writer) = &mut self.state.writer {
            aborted = writer.trail.abort_some(engine, usize::MAX, mode).await;
            match &mut aborted {
                Ok(_) => writer.give_up_trees(engine, 0),
                Err(error) => {
                    *error = engine.health().stop(error.clone());
                    writer.trees.clear();
                }
            }
            self.end_writes();
        }
        self.release();
        aborted.map(drop)
    }

    #[inline]
    fn release(&mut self) {
        if let Some(writer) = &mut self.state.writer {
            writer.release_tables(self.engine, 0);
        }
        if std::mem::take(&mut self.state.shares_tables) {
            self.engine.locks.unshare_tables(self.slot, 0);
        }
        if self.state.writer.is_some() {
            self.state.writer = None;
            self.slot.set_id(TxId::NONE);
        }
    }
}
