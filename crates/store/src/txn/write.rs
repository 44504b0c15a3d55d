//! Writing one row: getting its turn, and then all that it may have to wait for.

use quietline_pool::{FileId, Lsn};

use super::verdict::Arrival;
use super::{Isolation, Work};
use crate::directory::Handle;
use crate::locks::{Request, Turn};
use crate::mvcc::commit_table::Status;
use crate::mvcc::row::Row;
use crate::mvcc::view::View;
use crate::tree::Node;
use crate::wait::{Attempt, Stall};
use crate::{Error, MAX_KEY_LEN, MAX_VALUE_LEN, Result};

#[derive(Clone, Copy)]
pub(crate) enum Action<'a> {
    Put(&'a [u8]),
    /// A put, unless the row exists.
    Insert(&'a [u8]),
    Delete,
    /// A delete that tells waiters the row's new key.
    MoveTo(&'a [u8]),
    Lock,
}

/// What the write assumes about the row.
#[derive(Clone, Copy)]
pub(crate) enum Basis<'a> {
    Newest,
    /// Whatever the transaction's level asks for.
    Level,
    /// It is as this view saw it. With `skip`, the write does not wait for another.
    Seen {
        view: &'a View,
        skip: bool,
    },
}

pub(crate) enum Verdict {
    /// The write is made, on top of this version.
    Done(Row),
    /// An insert found the row, or a delete did not.
    Refused,
    /// The row is not as it was seen. It is locked now, in this version, under this key.
    Newer(Row, Vec<u8>),
    Gone,
    Busy,
}

/// One write, at one key.
#[derive(Clone, Copy)]
pub(super) struct Write<'a> {
    pub(super) file: FileId,
    pub(super) key: &'a [u8],
    pub(super) action: Action<'a>,
    pub(super) basis: Basis<'a>,
    pub(super) value: Placement,
    pub(super) arrival: Option<Arrival>,
}

/// Where the bytes of a put are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Placement {
    Inline,
    /// Nowhere yet: the row is only to be locked for them.
    Pending,
    /// In a chain, which the action's bytes refer to.
    Overflow,
}

pub(super) enum Step {
    Finish(Verdict),
    Wait,
    NeedUndoPage,
    NeedLeafRoom(usize),
    Conflict(Lsn),
    /// The row has gone to another key.
    Follow(Vec<u8>, Arrival),
}

impl Work<'_> {
    /// Writes a row of a table. `stored` gets the stored bytes of the version in the verdict.
    pub(crate) async fn write(
        &mut self,
        table: &Handle,
        key: &[u8],
        action: Action<'_>,
        basis: Basis<'_>,
        stored: &mut Vec<u8>,
    ) -> Result<Verdict> {
        check_lengths(key, action)?;
        let file = self.open_for_writing(table).await?;
        let verdict = self.write_in(file, key, action, basis, stored).await?;
        if let Verdict::Done(row) | Verdict::Newer(row, _) = &verdict
            && (matches!(action, Action::Lock) || matches!(verdict, Verdict::Newer(..)))
            && let Some(overflow) = row.overflow(stored)
        {
            Box::pin(self.engine.tree(file).read_overflow(overflow, stored, self.mode)).await?;
        }
        Ok(verdict)
    }

    /// The transaction has an id.
    pub(super) async fn write_in(
        &mut self,
        file: FileId,
        key: &[u8],
        action: Action<'_>,
        basis: Basis<'_>,
        stored: &mut Vec<u8>,
    ) -> Result<Verdict> {
        let write = Write { file, key, action, basis, value: Placement::Inline, arrival: None };
        match action {
            Action::Put(value) | Action::Insert(value) if !Row::fits_inline(key, value) => {
                Box::pin(self.write_large(write, value, stored)).await
            }
            _ => self.write_row(write, stored).await,
        }
    }

    pub(super) async fn write_row(
        &mut self,
        write: Write<'_>,
        stored: &mut Vec<u8>,
    ) -> Result<Verdict> {
        let (engine, mode, tx) = (self.engine, self.mode, self.id()?);
        let mut request = Request::new(engine, tx, self.state.lock_timeout);
        let mut moved: Option<(Vec<u8>, Arrival)> = None;
        let verdict = loop {
            engine.admit(mode).await?;
            let write = moved.as_ref().map_or(write, |(key, arrival)| Write {
                key,
                arrival: Some(*arrival),
                ..write
            });
            match self.try_write(write, &mut request, stored) {
                Ok(Step::Finish(verdict)) => break verdict,
                Ok(Step::Wait) => request.wait().await?,
                Ok(Step::NeedUndoPage) => Box::pin(self.turn_undo_page()).await?,
                Ok(Step::NeedLeafRoom(len)) => {
                    engine
                        .pages
                        .retry(mode, || engine.tree(write.file).make_room(write.key, len))
                        .await?;
                }
                Ok(Step::Conflict(position)) => {
                    let movable = matches!(write.basis, Basis::Level);
                    if !(movable && Box::pin(self.move_snapshot(position)).await?) {
                        drop(request);
                        return Err(Box::pin(self.conflict(position)).await);
                    }
                }
                Ok(Step::Follow(key, arrival)) => {
                    request = Request::new(engine, tx, self.state.lock_timeout);
                    moved = Some((key, arrival));
                }
                Err(stall) => engine.pages.resolve(stall, mode).await?,
            }
        };
        drop(request);
        if matches!(verdict, Verdict::Refused) {
            Box::pin(self.refused(write)).await?;
        }
        Ok(verdict)
    }

    /// A refusal is a read of the row, and of a commit that must not be reported before it is visible.
    async fn refused(&mut self, write: Write<'_>) -> Result<()> {
        if self.state.isolation == Isolation::Serializable && self.state.started {
            let view = View::of(self.moment());
            self.state.reads.get_or_insert_default().note_key(&view, write.file, write.key);
        }
        match write.action {
            Action::Insert(_) => self.engine.make_visible(self.writer().floor, self.mode).await,
            _ => Ok(()),
        }
    }

    pub(super) async fn turn_undo_page(&mut self) -> Result<()> {
        self.engine.help_cleaner(self.mode).await?;
        self.engine.admit(self.mode).await?;
        let fresh = self.engine.undo.allocate(&self.engine.pages)?;
        if let Some(full) = self.writer().undo_page.replace(fresh) {
            self.engine.undo.retire(full);
            self.engine.cleaner.worker.nudge();
        }
        Ok(())
    }

    fn try_write(
        &mut self,
        write: Write<'_>,
        request: &mut Request<'_>,
        stored: &mut Vec<u8>,
    ) -> Attempt<Step> {
        let engine = self.engine;
        let leaf = engine.tree(write.file).latch_leaf(write.key)?;
        let node = Node::new(leaf.page());
        let place = node.search(write.key);
        stored.clear();
        let old = place.map_or(Row::ABSENT, |index| {
            Row::read_with(node.bytes, node.slot(index).offset(), stored)
        });

        let writer = self.writer();
        writer.saw_newest = true;
        if old.writer != writer.trail.tx {
            let status = match old.writer < engine.marks.settled() {
                true => Status::Committed(Lsn(0)),
                false => engine.commits.status(&engine.pages, old.writer)?,
            };
            let skip = matches!(write.basis, Basis::Seen { skip: true, .. });
            let holder = (status == Status::Running).then_some(old.writer);
            if skip && holder.is_some() {
                return Ok(Step::Finish(Verdict::Busy));
            }
            match request.row_turn(write.file, write.key, holder)? {
                Turn::Go => {}
                _ if skip => return Ok(Step::Finish(Verdict::Busy)),
                Turn::Wait => return Ok(Step::Wait),
                Turn::LookAgain => return Err(Stall::Restart),
            }
            if let Status::Committed(position) = status {
                writer.floor = writer.floor.max(position);
            }
        }

        let (action, verdict) = match self.decide(write, old)? {
            Ok(decision) => decision,
            Err(step) => return Ok(step),
        };
        let already_locked = matches!(action, Action::Lock) && old.writer == self.writer().trail.tx;
        if !already_locked
            && let Some(step) = self.apply(Write { action, ..write }, leaf, place, old, stored)?
        {
            return Ok(step);
        }
        request.acquired();
        Ok(Step::Finish(verdict))
    }
}

pub(super) fn check_lengths(key: &[u8], action: Action<'_>) -> Result<()> {
    match action {
        _ if key.len() > MAX_KEY_LEN => Err(Error::KeyTooLong { len: key.len() }),
        Action::MoveTo(key) if key.len() > MAX_KEY_LEN => Err(Error::KeyTooLong { len: key.len() }),
        Action::Put(value) | Action::Insert(value) if value.len() > MAX_VALUE_LEN => {
            Err(Error::ValueTooLong { len: value.len() })
        }
        _ => Ok(()),
    }
}
