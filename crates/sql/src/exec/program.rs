//! The steps that a plan is compiled to.

use std::sync::Arc;

use super::{Expr, Load, Slot};
use crate::catalog::Table;
use crate::catalog::system::SystemColumn;
pub(crate) use crate::functions::aggregate::AggregateFunction;
use crate::storage::Tree;
use crate::syntax::ast::LockWait;
use crate::types::Kind;

#[derive(Default)]
pub(crate) struct Program {
    pub steps: Vec<Step>,
    /// The step that each label stands for.
    pub labels: Vec<usize>,
    pub slots: usize,
    pub cursors: usize,
    /// The slots that hold a row at [`Step::Emit`].
    pub output: Vec<Slot>,
    /// How many steps run before the other sessions of the thread get a turn.
    pub quantum: u32,
}

#[derive(Clone, Copy)]
pub(crate) struct Label(pub usize);

/// The number of a scan or a sort.
#[derive(Clone, Copy)]
pub(crate) struct CursorId(pub usize);

/// A step that produces rows goes on to the next step with a row in its slots, or jumps to `done`.
pub(crate) enum Step {
    Set(Slot, Expr),
    Jump(Label),
    JumpUnless(Expr, Label),

    /// Reads the one row whose whole key is given.
    Fetch {
        scan: Scan,
        key: Vec<KeyPart>,
        done: Label,
    },
    OpenRange {
        cursor: CursorId,
        table: Arc<Table>,
        range: KeyRange,
    },
    NextInRange {
        cursor: CursorId,
        scan: Scan,
        backward: bool,
        done: Label,
    },
    OpenCatalog {
        cursor: CursorId,
        records: Tree,
    },
    NextInCatalog {
        cursor: CursorId,
        columns: Vec<(&'static SystemColumn, Slot)>,
        done: Label,
    },
    /// `next` becomes NULL when it would overflow.
    NextInSeries {
        next: Slot,
        stop: Slot,
        step: Slot,
        value: Slot,
        done: Label,
    },
    NextInValues {
        index: Slot,
        rows: Vec<Vec<Expr>>,
        slots: Vec<Slot>,
        done: Label,
    },

    Accumulate(Aggregate),

    /// Only the first rows are needed if there is a limit.
    OpenSort {
        cursor: CursorId,
        limit: Option<Limit>,
    },
    AddToSort {
        cursor: CursorId,
        keys: Vec<SortKey>,
        carried: Vec<Slot>,
    },
    FinishSort(CursorId),
    NextInSort {
        cursor: CursorId,
        carried: Vec<Slot>,
        done: Label,
    },

    /// Checks both numbers, and jumps if no row is wanted.
    OpenLimit {
        limit: Limit,
        done: Label,
    },
    /// Counts a row, and jumps if the offset skips it.
    Skip {
        offset: Slot,
        next: Label,
    },
    /// Counts a row, and jumps if it was the last one wanted.
    CountDown {
        count: Slot,
        done: Label,
    },

    /// Locks, updates or deletes the current row, or jumps if it is to be left out.
    Change {
        target: Box<Target>,
        action: Action,
        next: Label,
    },
    /// Starts a bulk load, if the statement's transaction allows it.
    BeginLoad(Arc<Table>),
    /// There is a value for each column.
    Insert {
        table: Arc<Table>,
        values: Vec<Expr>,
    },
    EndLoad,

    Emit,
    Halt,
}

/// What is read from each row of a table.
#[derive(Clone)]
pub(crate) struct Scan {
    pub table: Arc<Table>,
    pub loads: Vec<Load>,
    /// Where the stored key and row go, if the row may be changed.
    pub stored: Option<Stored>,
}

#[derive(Clone, Copy)]
pub(crate) struct Stored {
    pub key: Slot,
    pub row: Slot,
}

/// A value for a key column of type `kind`. It may be NULL, or outside the type's range.
pub(crate) struct KeyPart {
    pub value: Expr,
    pub kind: Kind,
}

/// The keys that begin with `prefix` and whose next part is within the limits. The flag of a limit
/// says whether it is included.
#[derive(Default)]
pub(crate) struct KeyRange {
    pub prefix: Vec<KeyPart>,
    pub low: Option<(KeyPart, bool)>,
    pub high: Option<(KeyPart, bool)>,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Aggregate {
    pub function: AggregateFunction,
    pub argument: Expr,
    /// Holds the result so far.
    pub slot: Slot,
}

pub(crate) struct SortKey {
    pub expr: Expr,
    pub kind: Kind,
    pub descending: bool,
    pub nulls_first: bool,
}

/// Slots that count down. NULL is no offset, and no limit.
#[derive(Clone, Copy)]
pub(crate) struct Limit {
    pub offset: Slot,
    pub count: Slot,
}

/// The table whose rows a statement changes.
pub(crate) struct Target {
    pub table: Arc<Table>,
    pub loads: Vec<Load>,
    pub stored: Stored,
    /// The whole `WHERE`, to check again on a row that changed after the statement began.
    pub filter: Option<Expr>,
    pub wait: LockWait,
}

pub(crate) enum Action {
    Lock,
    Delete,
    /// There is an entry for each column, which is `None` if the column stays as it is.
    Update {
        values: Vec<Option<Expr>>,
        sets_key: bool,
    },
}
