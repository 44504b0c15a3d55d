//! The planner: chooses how to run a bound statement, as a tree of operators.
//!
//! No choice depends on the value of a literal or a parameter, so a plan serves them all.

mod access;
mod compile;
mod hoist;

use std::sync::Arc;

use crate::bind::{Effect, Query, SlotTable, Source};
use crate::catalog::Table;
use crate::catalog::system::SystemColumn;
use crate::error::Result;
use crate::exec::{
    Action, Aggregate, Expr, KeyPart, KeyRange, Limit, Program, Scan, Slot, SortKey, Step, Stored,
    Target,
};
use crate::memory::Meter;
use crate::storage::Tree;
use crate::syntax::ast::LockWait;

/// An operator. It leaves each of its rows in slots.
enum Node {
    /// One row with no columns.
    Single,
    Fetch {
        scan: Scan,
        key: Vec<KeyPart>,
    },
    Range {
        scan: Scan,
        range: KeyRange,
        backward: bool,
    },
    Catalog {
        records: Tree,
        columns: Vec<(&'static SystemColumn, Slot)>,
    },
    Series {
        bounds: [Expr; 3],
        value: Slot,
    },
    Values {
        rows: Vec<Vec<Expr>>,
        slots: Vec<Slot>,
    },
    /// Runs its input only if a constant condition holds.
    Gate(Box<Node>, Expr),
    Filter(Box<Node>, Expr),
    Aggregate(Box<Node>, Vec<Aggregate>),
    Sort {
        input: Box<Node>,
        keys: Vec<SortKey>,
        limit: Option<Limit>,
    },
    Change {
        input: Box<Node>,
        target: Box<Target>,
        action: Action,
    },
    Limit {
        input: Box<Node>,
        limit: Limit,
        offset: Expr,
        count: Expr,
    },
    Insert {
        input: Box<Node>,
        table: Arc<Table>,
        values: Vec<Expr>,
        bulk: bool,
    },
    Emit(Box<Node>, Vec<Expr>),
}

/// `nodes` is the size of the statement's expressions, and `records` the catalog's table.
pub(crate) fn plan(
    mut query: Query,
    mut effect: Effect,
    mut slots: SlotTable,
    nodes: usize,
    records: &Tree,
    meter: &Meter,
) -> Result<Program> {
    let prologue = hoist::constants(&mut query, &mut effect, &mut slots);
    // The filter is copied to be taken apart, and a key's value is copied out of that.
    let copies = query.filter.as_ref().map_or(0, |filter| 2 * filter.size());
    meter.claim(copies + 2 * prologue.len() * size_of::<Step>())?;
    let root = build(query, effect, &mut slots, records);
    Ok(compile::compile(prologue, root, slots, nodes))
}

fn build(query: Query, effect: Effect, slots: &mut SlotTable, records: &Tree) -> Node {
    let Query { source, filter, aggregates, mut order, lock, offset, limit } = query;
    let mut conditions = Vec::new();
    filter.clone().into_iter().for_each(|filter| split_conjuncts(filter, &mut conditions));
    let gates: Vec<_> =
        conditions.extract_if(.., |condition| slots.is_constant(condition)).collect();
    order.retain(|key| aggregates.is_empty() && !slots.is_constant(&key.expr));

    let mut target = None;
    let mut node = match source {
        Source::Nothing => Node::Single,
        Source::Catalog(columns) => Node::Catalog { records: records.clone(), columns },
        Source::Series { bounds, value } => Node::Series { bounds, value },
        Source::Values { rows, slots } => Node::Values { rows, slots },
        Source::Table { table, loads } => {
            let changes = lock.is_some() || matches!(effect, Effect::Update(_) | Effect::Delete);
            let stored = changes.then(|| Stored { key: slots.variable(), row: slots.variable() });
            target = stored.map(|stored| {
                let wait = lock.unwrap_or(LockWait::Wait);
                Box::new(Target {
                    table: table.clone(),
                    loads: loads.clone(),
                    stored,
                    filter,
                    wait,
                })
            });
            access::choose(Scan { table, loads, stored }, &mut conditions, &mut order, slots)
        }
    };
    node = conjunction(conditions).into_iter().fold(node, |n, all| Node::Filter(Box::new(n), all));
    node = conjunction(gates).into_iter().fold(node, |n, all| Node::Gate(Box::new(n), all));
    if !aggregates.is_empty() {
        node = Node::Aggregate(Box::new(node), aggregates);
    }
    let counters = (offset.is_some() || limit.is_some())
        .then(|| Limit { offset: slots.variable(), count: slots.variable() });
    if !order.is_empty() {
        // Locking may drop rows after the sort, so then it cannot know how many are needed.
        let limit = counters.filter(|_| lock.is_none());
        node = Node::Sort { input: Box::new(node), keys: order, limit };
    }
    if let Some(target) = target.take_if(|_| lock.is_some()) {
        node = Node::Change { input: Box::new(node), target, action: Action::Lock };
    }
    if let Some(counters) = counters {
        let [offset, count] = [offset, limit].map(|expr| expr.unwrap_or(Expr::NULL));
        node = Node::Limit { input: Box::new(node), limit: counters, offset, count };
    }

    let input = Box::new(node);
    match (effect, target) {
        (Effect::Return { values, .. }, _) => Node::Emit(input, values),
        (Effect::Insert { table, values, bulk }, _) => Node::Insert { input, table, values, bulk },
        (Effect::Delete, Some(target)) => Node::Change { input, target, action: Action::Delete },
        (Effect::Update(values), Some(target)) => {
            let mut key_columns = target.table.def.key.iter().flat_map(|key| &key.columns);
            let sets_key = key_columns.any(|&position| values[position].is_some());
            Node::Change { input, target, action: Action::Update { values, sets_key } }
        }
        (Effect::Delete | Effect::Update(_), None) => unreachable!("only a table's rows change"),
    }
}

fn split_conjuncts(expr: Expr, conjuncts: &mut Vec<Expr>) {
    match expr {
        Expr::And(all) => all.into_iter().for_each(|part| split_conjuncts(part, conjuncts)),
        other => conjuncts.push(other),
    }
}

fn conjunction(mut conditions: Vec<Expr>) -> Option<Expr> {
    if conditions.len() > 1 { Some(Expr::And(conditions)) } else { conditions.pop() }
}
