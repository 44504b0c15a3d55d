//! The steps that compute aggregates, one group after another.

use super::Compiler;
use crate::bind::{AggregateCall, Grouping};
use crate::error::Result;
use crate::exec::{Aggregate, AggregateFunction, CursorId, Expr, Label, Slot, SortKey, Step};
use crate::plan::node::Node;
use crate::types::Kind;

/// An aggregate with `DISTINCT` sorts its arguments, and takes them in when the group has ended.
struct Deferred {
    cursor: CursorId,
    /// Its argument is a slot, which is the key.
    aggregate: Aggregate,
    key: SortKey,
    value: Slot,
}

fn ascending(expr: Expr, kind: Kind) -> SortKey {
    SortKey { expr, kind, descending: false, nulls_first: false }
}

impl Compiler<'_, '_> {
    pub fn aggregate(&mut self, input: Node, grouping: Grouping, done: Label) -> Result<Label> {
        let Grouping { keys, dependent, aggregates, .. } = grouping;
        if keys.is_empty() {
            let deferred = self.begin_group(&aggregates)?;
            self.drain(input, |this| this.accumulate(aggregates, &deferred))?;
            return self.end_group(deferred).map(|()| done);
        }
        // The first row of a group waits in its slots while the group before it is used.
        let (held, resume) = (self.store(Expr::NULL)?, self.slot());
        let [last, begin, same, end] = [(); 4].map(|()| self.label());
        let started = self.store(Expr::NULL)?;
        let next = self.open(input, last)?;
        let compared = keys.iter().map(|key| ascending(key.expr.clone(), key.kind)).collect();
        self.push(Step::JumpIfSame { keys: compared, held, same })?;
        self.jump_unless(Expr::Slot(started), begin)?;
        self.detour(resume, begin, end)?;

        self.place(begin);
        self.set(started, Expr::int(1))?;
        let values = keys.into_iter().map(|key| (key.slot, key.expr));
        values.chain(dependent).try_for_each(|(slot, value)| self.set(slot, value))?;
        let deferred = self.begin_group(&aggregates)?;
        self.place(same);
        self.accumulate(aggregates, &deferred)?;
        self.push(Step::Jump(next))?;

        self.place(last);
        self.jump_unless(Expr::Slot(started), done)?;
        self.detour(resume, done, end)?;
        let next_group = self.labelled(Step::Resume(resume))?;
        self.place(end);
        self.end_group(deferred).map(|()| next_group)
    }

    fn begin_group(&mut self, calls: &[AggregateCall]) -> Result<Vec<Deferred>> {
        let mut deferred = Vec::new();
        for AggregateCall { aggregate: Aggregate { function, slot, .. }, distinct, .. } in calls {
            self.set(
                *slot,
                if *function == AggregateFunction::Count { Expr::int(0) } else { Expr::NULL },
            )?;
            if let Some(kind) = *distinct {
                let (cursor, value) = (self.cursor(), self.slot());
                self.push(Step::OpenSort { cursor, limit: None })?;
                let aggregate =
                    Aggregate { function: *function, argument: Expr::Slot(value), slot: *slot };
                deferred.push(Deferred {
                    cursor,
                    aggregate,
                    key: ascending(Expr::Slot(value), kind),
                    value,
                });
            }
        }
        Ok(deferred)
    }

    fn accumulate(&mut self, calls: Vec<AggregateCall>, deferred: &[Deferred]) -> Result<()> {
        let mut deferred = deferred.iter();
        for AggregateCall { mut aggregate, distinct, filter } in calls {
            let skipped = self.label();
            filter.map_or(Ok(()), |filter| self.jump_unless(filter, skipped))?;
            if let Some(Deferred { cursor, key, value, .. }) =
                distinct.and_then(|_| deferred.next())
            {
                self.set(*value, aggregate.argument)?;
                self.push(Step::AddToSort {
                    cursor: *cursor,
                    keys: vec![key.clone()],
                    carried: vec![*value],
                })?;
            } else {
                self.lower_in_place(&mut aggregate.argument)?;
                self.push(Step::Accumulate(aggregate))?;
            }
            self.place(skipped);
        }
        Ok(())
    }

    fn end_group(&mut self, deferred: Vec<Deferred>) -> Result<()> {
        for Deferred { cursor, aggregate, key, value } in deferred {
            let (held, done) = (self.store(Expr::NULL)?, self.label());
            self.push(Step::FinishSort { cursor, hashed: false })?;
            let next = self.labelled(Step::NextInSort { cursor, carried: vec![value], done })?;
            self.push(Step::JumpIfSame { keys: vec![key], held, same: next })?;
            self.push(Step::Accumulate(aggregate))?;
            self.push(Step::Jump(next))?;
            self.place(done);
        }
        Ok(())
    }
}
