//! Plans what a statement does to its rows: a lock, an insert, an update or a delete.

use super::node::{Change, Check, Insert, Node};
use crate::bind::{RowChange, Source, Write};
use crate::error::Result;
use crate::exec::{Action, Expr, Target};
use crate::memory::Meter;

/// The tables whose rows a query locks or changes.
#[derive(Default)]
pub(super) struct Claimed {
    targets: Vec<Target>,
    recheck: Vec<Check>,
    /// What a copy of that takes.
    bytes: usize,
}

impl Claimed {
    pub fn new(source: &Source, conditions: &[Expr], meter: &Meter) -> Result<Self> {
        let mut claimed = Self::default();
        for table in source.claimed() {
            let claim = table.claim.expect("it is claimed");
            let (loads, table) = (table.loads.clone(), table.table.clone());
            claimed.targets.push(Target { table, loads, stored: claim.stored, wait: claim.wait });
        }
        if !claimed.is_empty() {
            let mut recheck = claimed.checks(source, meter)?;
            for condition in conditions {
                recheck.push(claimed.holds(condition, meter)?);
            }
            claimed.recheck = recheck;
        }
        Ok(claimed)
    }

    pub fn is_empty(&self) -> bool {
        self.targets.is_empty()
    }

    fn holds(&mut self, condition: &Expr, meter: &Meter) -> Result<Check> {
        self.bytes += condition.size() + 256;
        meter.claim(condition.size()).map(|()| Check::Holds(condition.clone()))
    }

    /// As in PostgreSQL, a row that has changed is joined again with the same rows of the others.
    fn checks(&mut self, source: &Source, meter: &Meter) -> Result<Vec<Check>> {
        let Source::Join(join) = source else { return Ok(Vec::new()) };
        let (mut checks, mut right) =
            (self.checks(&join.left, meter)?, self.checks(&join.right, meter)?);
        right.extend(join.condition.as_ref().map(|on| self.holds(on, meter)).transpose()?);
        if join.outer {
            checks.push(Check::OrNull(right, join.right.slots()))
        } else {
            checks.append(&mut right)
        }
        Ok(checks)
    }

    /// Adds the write, or else the locks.
    pub fn apply(self, mut node: Node, write: Option<Write>, meter: &Meter) -> Result<Node> {
        let (action, returned) = match write {
            None => (Action::Lock, Vec::new()),
            Some(Write {
                change: RowChange::Insert { table, values, bulk, conflict },
                rule,
                returned,
            }) => {
                return Ok(Node::Insert(
                    Box::new(node),
                    Box::new(Insert { table, values, rule, conflict, bulk, returned }),
                ));
            }
            Some(Write { change: RowChange::Delete, rule, returned }) => {
                (Action::Delete(rule), returned)
            }
            Some(Write { change: RowChange::Update(values), rule, returned }) => {
                let size = values.iter().flatten().map(Expr::size).sum::<usize>()
                    + size_of_val(&values[..]);
                meter.claim(2 * size)?;
                (Action::update(&self.targets[0].table, rule, values), returned)
            }
        };
        for target in self.targets {
            meter.claim(self.bytes + 2 * size_of_val(&target.loads[..]) + super::OPERATOR_BYTES)?;
            let (action, recheck, returned) =
                (action.clone(), self.recheck.clone(), returned.clone());
            node = Node::Change(
                Box::new(node),
                Box::new(Change { target, action, recheck, returned }),
            );
        }
        Ok(node)
    }
}
