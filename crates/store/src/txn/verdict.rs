//! What a write may do to a row's newest version, given what it assumed and its isolation level.

use quietline_pool::{Lsn, Page};

use super::write::{Action, Basis, Placement, Step, Verdict, Write};
use super::{Isolation, Work};
use crate::mvcc::TxId;
use crate::mvcc::marks::Moment;
use crate::mvcc::row::Row;
use crate::mvcc::undo::Undo;
use crate::mvcc::view::{View, step_back};
use crate::serializable::Window;
use crate::wait::Attempt;
use crate::{Error, Result};

/// How a followed row came to its key: by the first write of `mover` there after write `after`.
#[derive(Clone, Copy)]
pub(super) struct Arrival {
    mover: TxId,
    after: u64,
}

/// What has become of a row since a view saw it.
#[derive(Clone, Copy)]
enum Fate {
    Unchanged,
    Changed,
    /// Deleted, whatever has been inserted there since; or changed by the view's own statement.
    Gone,
    Moved(Undo),
}

impl Work<'_> {
    /// The action to take on `old` with the verdict that follows from it, or the step to take instead.
    /// It is the transaction's turn at the row.
    pub(super) fn decide<'w>(
        &mut self,
        write: Write<'w>,
        old: Row,
    ) -> Attempt<Result<(Action<'w>, Verdict), Step>> {
        if !matches!(write.basis, Basis::Newest)
            && self.state.isolation != Isolation::ReadCommitted
            && (old.writer != self.writer().trail.tx || matches!(write.basis, Basis::Seen { .. }))
            && let Some(position) = self.changed_since_snapshot(write.basis, old)?
        {
            return Ok(Err(Step::Conflict(position)));
        }
        if let Basis::Seen { view, .. } = write.basis {
            match self.fate(view, old, write.arrival)? {
                Fate::Unchanged if !old.is(Row::DELETED) => {}
                Fate::Unchanged | Fate::Gone => return Ok(Err(Step::Finish(Verdict::Gone))),
                Fate::Changed => {
                    return Ok(Ok((Action::Lock, Verdict::Newer(old, write.key.to_vec()))));
                }
                Fate::Moved(undo) => {
                    let new_key = |undo: &Undo, page: Page<'_>| undo.new_key(page);
                    let (_, key) = Undo::fetch(&self.engine.pages, undo.tx, undo.at, new_key)?;
                    return Ok(Err(Step::Follow(
                        key,
                        Arrival { mover: undo.tx, after: undo.number },
                    )));
                }
            }
        }
        Ok(match (write.action, old.is(Row::DELETED)) {
            (Action::Insert(_), false) | (Action::Delete | Action::MoveTo(_), true) => {
                Err(Step::Finish(Verdict::Refused))
            }
            _ if write.value == Placement::Pending => Ok((Action::Lock, Verdict::Done(old))),
            (action, _) => Ok((action, Verdict::Done(old))),
        })
    }

    /// The position of a commit that changed the row after the snapshot that the write relies on.
    fn changed_since_snapshot(&mut self, basis: Basis<'_>, row: Row) -> Attempt<Option<Lsn>> {
        let own = self.writer().trail.tx;
        let (moment, mut row) = match basis {
            Basis::Seen { view, .. } => (view.moment, row),
            Basis::Newest | Basis::Level => (self.moment(), row),
        };
        // What lies below a version that the transaction made itself was settled when it did.
        while row.writer == own {
            if !row.is(Row::LOCKED) {
                return Ok(None);
            }
            (_, row) = step_back(self.engine, row)?;
        }
        Window {
            engine: self.engine,
            view: &View::of(moment),
            since: moment.visible,
            up_to: Lsn(u64::MAX),
        }
        .change(row)
    }

    /// Walks from the newest version back to the one that `view` sees. The oldest event decides.
    fn fate(&mut self, view: &View, mut row: Row, arrival: Option<Arrival>) -> Attempt<Fate> {
        let own = self.writer().trail.tx;
        let (mut fate, mut since_arrival) = (Fate::Unchanged, Fate::Gone);
        while !view.sees(self.engine, row)? {
            let (undo, older) = step_back(self.engine, row)?;
            if !row.is(Row::LOCKED) {
                fate = match (undo, fate) {
                    _ if row.writer == own => Fate::Gone,
                    (Some(undo), _) if undo.is(Undo::MOVED) => Fate::Moved(undo),
                    _ if row.is(Row::DELETED) => Fate::Gone,
                    (_, Fate::Unchanged) => Fate::Changed,
                    (_, later) => later,
                };
                if undo.zip(arrival).is_some_and(|(undo, arrival)| {
                    undo.tx == arrival.mover && undo.number > arrival.after
                }) {
                    since_arrival = fate;
                }
            }
            row = older;
        }
        Ok(if arrival.is_some() { since_arrival } else { fate })
    }

    /// Moves a serializable transaction's snapshot past `position`, if nothing it has read has changed.
    pub(super) async fn move_snapshot(&mut self, position: Lsn) -> Result<bool> {
        if self.state.isolation != Isolation::Serializable {
            return Ok(false);
        }
        let writer = self.writer();
        writer.floor = writer.floor.max(position);
        let (old, visible) = (self.moment(), self.newest()?.moment.visible);
        if let Some(reads) = &self.state.reads
            && reads
                .first_change(self.engine, &self.state.view(old), visible, self.mode)
                .await?
                .is_some()
        {
            return Ok(false);
        }
        self.state.moment = Some(Moment { visible, ..old });
        Ok(true)
    }

    /// The error for a conflict with the commit at `position`, once a retry would see that commit.
    pub(super) async fn conflict(&self, position: Lsn) -> Error {
        self.engine.make_visible(position, self.mode).await.err().unwrap_or(Error::Conflict)
    }
}
