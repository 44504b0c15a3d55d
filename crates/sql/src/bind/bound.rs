//! What the binder hands to the planner.

use std::sync::Arc;

use crate::catalog::Table;
use crate::catalog::system::SystemColumn;
use crate::error::Offset;
use crate::exec::{Aggregate, Expr, Load, Slot, SortKey};
use crate::output::Column;
use crate::syntax::ast::LockWait;
use crate::types::{Kind, Value};

/// Every data statement is a query, and something done with each of its rows.
pub(crate) struct Bound {
    pub query: Query,
    pub effect: Effect,
    pub parameters: Vec<Kind>,
    pub inputs: Inputs,
    pub slots: SlotTable,
    /// The size of its expressions.
    pub nodes: usize,
}

/// The clauses apply in this order.
#[derive(Default)]
pub(crate) struct Query {
    pub source: Source,
    pub filter: Option<Expr>,
    /// If there are any, the query has exactly one row.
    pub aggregates: Vec<Aggregate>,
    pub order: Vec<SortKey>,
    pub lock: Option<LockWait>,
    pub offset: Option<Expr>,
    pub limit: Option<Expr>,
}

#[derive(Default)]
pub(crate) enum Source {
    /// One row with no columns.
    #[default]
    Nothing,
    Table {
        table: Arc<Table>,
        loads: Vec<Load>,
    },
    Catalog(Vec<(&'static SystemColumn, Slot)>),
    /// The start, the end and the step.
    Series {
        bounds: [Expr; 3],
        value: Slot,
    },
    Values {
        rows: Vec<Vec<Expr>>,
        slots: Vec<Slot>,
    },
}

pub(crate) enum Effect {
    Return {
        columns: Vec<Column>,
        values: Vec<Expr>,
    },
    /// There is a value for each column. `bulk` is set if the rows come from a query.
    Insert {
        table: Arc<Table>,
        values: Vec<Expr>,
        bulk: bool,
    },
    /// There is an entry for each column.
    Update(Vec<Option<Expr>>),
    Delete,
}

/// The slots, other than parameters, that are filled before a run.
#[derive(Default)]
pub(crate) struct Inputs {
    pub literals: Vec<LiftedLiteral>,
    pub constants: Vec<(Slot, Value<'static>)>,
    /// Slots of type `regclass`. A name in one is replaced with its oid.
    pub relation_names: Vec<Slot>,
    /// Receives the time at which the transaction began.
    pub now: Option<Slot>,
}

/// A literal whose value the plan does not depend on.
#[derive(Clone, Copy)]
pub(crate) struct LiftedLiteral {
    pub at: Offset,
    pub slot: Slot,
    /// The type that it is read as.
    pub kind: Kind,
    pub negative: bool,
}

/// Hands out slots, and knows which keep one value for a whole run.
pub(crate) struct SlotTable {
    constant: Vec<bool>,
}

impl SlotTable {
    pub fn with_constants(count: usize) -> Self {
        Self { constant: vec![true; count] }
    }

    pub fn len(&self) -> usize {
        self.constant.len()
    }

    pub fn constant(&mut self) -> Slot {
        self.constant.push(true);
        Slot(self.len() as u32 - 1)
    }

    pub fn variable(&mut self) -> Slot {
        self.constant.push(false);
        Slot(self.len() as u32 - 1)
    }

    /// Whether an expression has one value for a whole run.
    pub fn is_constant(&self, expr: &Expr) -> bool {
        match expr {
            Expr::Slot(slot) => self.constant[slot.0 as usize],
            _ if expr.is_volatile() => false,
            _ => expr.operands().iter().all(|operand| self.is_constant(operand)),
        }
    }
}
