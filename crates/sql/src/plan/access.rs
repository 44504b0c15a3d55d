//! Chooses the keys of a table to read, and the direction.

use super::Node;
use crate::bind::SlotTable;
use crate::exec::{Binary, Expr, KeyPart, KeyRange, Scan, Slot, SortKey, Unary};
use crate::syntax::ast::Comparison::{self, Eq, Gt, GtEq, Lt, LtEq};
use crate::types::{Cast, Kind};

/// A column of the primary key. It has no slot if the statement never mentions it.
#[derive(Clone, Copy)]
struct KeyColumn {
    slot: Option<Slot>,
    kind: Kind,
}

impl KeyColumn {
    /// Whether an expression is ordered exactly as this column is in the key.
    fn is(self, expr: &Expr) -> bool {
        let column = match expr {
            Expr::Unary(Unary::Cast(Cast::Trim), inner) if self.kind == Kind::Bpchar => inner,
            _ if self.kind == Kind::Bpchar => return false,
            _ => expr,
        };
        matches!(column, Expr::Slot(slot) if Some(*slot) == self.slot)
    }

    /// Removes a condition that compares this column with a constant in one of the `wanted` ways.
    fn take(
        self,
        wanted: &[Comparison],
        conditions: &mut Vec<Expr>,
        slots: &SlotTable,
    ) -> Option<(KeyPart, Comparison)> {
        let (index, value, comparison) =
            conditions.iter().enumerate().find_map(|(index, condition)| {
                let Expr::Binary(Binary::Compare(comparison, _), pair) = condition else {
                    return None;
                };
                let (value, comparison) = match &**pair {
                    [column, value] if self.is(column) => (value, *comparison),
                    [value, column] if self.is(column) => (value, mirrored(*comparison)),
                    _ => return None,
                };
                (wanted.contains(&comparison) && slots.is_constant(value))
                    .then(|| (index, value.clone(), comparison))
            })?;
        conditions.remove(index);
        Some((KeyPart { value, kind: self.kind }, comparison))
    }
}

/// Takes from `conditions` those that the key enforces, and clears `order` if the key gives it.
pub(super) fn choose(
    scan: Scan,
    conditions: &mut Vec<Expr>,
    order: &mut Vec<SortKey>,
    slots: &SlotTable,
) -> Node {
    let def = &scan.table.def;
    let Some(key) = &def.key else {
        return Node::Range { scan, range: KeyRange::default(), backward: false };
    };
    let column = |&position: &usize| KeyColumn {
        slot: scan.loads.iter().find(|load| load.position == position).map(|load| load.slot),
        kind: def.columns[position].ty.kind,
    };
    let columns: Vec<_> = key.columns.iter().map(column).collect();
    let equal = columns.iter().map_while(|column| column.take(&[Eq], conditions, slots));
    let prefix: Vec<_> = equal.map(|(part, _)| part).collect();
    let (fixed, free) = columns.split_at(prefix.len());
    let Some(next) = free.first() else {
        order.clear();
        return Node::Fetch { scan, key: prefix };
    };
    let low = next.take(&[Gt, GtEq], conditions, slots).map(|(part, op)| (part, op == GtEq));
    let high = next.take(&[Lt, LtEq], conditions, slots).map(|(part, op)| (part, op == LtEq));

    // Sort keys beyond the whole primary key break no ties, so `zip` may leave them out.
    order.retain(|key| !fixed.iter().any(|column| column.is(&key.expr)));
    let descending = order.first().is_some_and(|key| key.descending);
    let sorted = order
        .iter()
        .zip(free)
        .all(|(key, column)| column.is(&key.expr) && key.descending == descending);
    if sorted {
        order.clear();
    }
    Node::Range { scan, range: KeyRange { prefix, low, high }, backward: sorted && descending }
}

/// The comparison that holds with the operands swapped.
fn mirrored(comparison: Comparison) -> Comparison {
    match comparison {
        Lt => Gt,
        LtEq => GtEq,
        Gt => Lt,
        GtEq => LtEq,
        symmetric => symmetric,
    }
}
