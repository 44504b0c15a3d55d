//! Locks, updates and deletes rows.
//!
//! At read committed, the row that a statement saw may have changed by the time it is locked. The
//! condition is then checked again on the newest version, and new values are computed from that.

use quietline::{Change, OnLocked, Outcome, Transaction};

use super::{Action, Expr, Frame, Target, check_size, put_column};
use crate::error::{Result, error};
use crate::storage::{check_not_null, duplicate_key, row, row_key};
use crate::syntax::ast::LockWait;
use crate::types::Value;

impl Frame {
    /// Acts on the current row. Returns false if it has gone or is skipped, and `None` if it has
    /// changed: it is then only locked, and its newest version is in the slots.
    pub(super) async fn change(
        &mut self,
        tx: &mut Transaction,
        target: &Target,
        action: &Action,
    ) -> Result<Option<bool>> {
        let (tree, stored) = (&target.table.tree, target.stored);
        let moves = self.prepare(target, action)?;
        // From here on the step has effects, so it cannot be run again.
        self.slots.set_patience(usize::MAX);
        let change = match action {
            Action::Lock => Change::Lock,
            Action::Delete => Change::Delete,
            Action::Update { .. } if moves => Change::MoveTo(&self.key[..]),
            Action::Update { .. } => Change::Put(&self.row[..]),
        };
        let on_locked = if target.wait == LockWait::Wait { OnLocked::Wait } else { OnLocked::Skip };
        let view = self.view.as_ref().expect("the frame is started");
        match tx.change_async(view, tree, self.slots.bytes(stored.key), change, on_locked).await? {
            Outcome::Done => {}
            Outcome::Busy if target.wait == LockWait::NoWait => {
                let table = &target.table.def.name;
                return Err(error!(
                    LOCK_NOT_AVAILABLE,
                    "could not obtain lock on row in relation \"{table}\""
                ));
            }
            Outcome::Gone | Outcome::Busy => return Ok(Some(false)),
            Outcome::Newer { key, value } => {
                self.slots.make(2 * value.len())?;
                self.slots.load(&target.loads, &value)?;
                self.slots.set(stored.key, &Value::bytes(&key))?;
                self.slots.set(stored.row, &Value::bytes(&value))?;
                return Ok(None);
            }
        }
        self.finish_change(tx, target, action, moves).await.map(|()| Some(true))
    }

    /// Acts on a row that [`Self::change`] has locked.
    pub(super) async fn change_locked(
        &mut self,
        tx: &mut Transaction,
        target: &Target,
        action: &Action,
    ) -> Result<()> {
        let moves = self.prepare(target, action)?;
        self.slots.set_patience(usize::MAX);
        let (tree, key) = (&target.table.tree, self.slots.bytes(target.stored.key));
        match action {
            Action::Lock => {}
            Action::Delete => drop(tx.delete_async(tree, key).await?),
            Action::Update { .. } if moves => {
                tx.move_to_async(tree, key, &self.key[..]).await?;
            }
            Action::Update { .. } => tx.put_async(tree, key, &self.row[..]).await?,
        }
        self.finish_change(tx, target, action, moves).await
    }

    #[inline]
    async fn finish_change(
        &mut self,
        tx: &mut Transaction,
        target: &Target,
        action: &Action,
        moves: bool,
    ) -> Result<()> {
        let tree = &target.table.tree;
        if moves && !tx.insert_async(tree, &self.key[..], &self.row[..]).await? {
            return Err(duplicate_key(&target.table.def, &self.row));
        }
        self.changed += u64::from(!matches!(action, Action::Lock));
        Ok(())
    }

    /// For an update, builds the new row. Returns true, and builds the new key, if that differs.
    fn prepare(&mut self, target: &Target, action: &Action) -> Result<bool> {
        let Action::Update { values, sets_key } = action else { return Ok(false) };
        self.build_row(target, values)?;
        let def = &target.table.def;
        check_not_null(def, &self.row)?;
        let Some(key) = def.key.as_ref().filter(|_| *sets_key) else { return Ok(false) };
        self.key.clear();
        row_key(def, key, &self.row, &mut self.key)?;
        Ok(self.key != self.slots.bytes(target.stored.key))
    }

    fn build_row(&mut self, target: &Target, values: &[Option<Expr>]) -> Result<()> {
        let mut old = self.slots.bytes(target.stored.row);
        self.row.clear();
        for (value, column) in values.iter().zip(&target.table.def.columns) {
            let field = row::take(&mut old)?;
            match value {
                Some(value) => put_column(&self.slots, value, column.ty, &mut self.row)?,
                None => {
                    self.slots.room(&mut self.row, field.map_or(0, <[u8]>::len))?;
                    row::put_field(field, &mut self.row);
                }
            }
        }
        check_size("a row", self.row.len(), quietline::MAX_VALUE_LEN)
    }
}
