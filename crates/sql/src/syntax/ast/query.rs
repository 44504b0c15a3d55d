//! Queries, and the statements that change rows.

use super::{Expr, Ident, Name};
use crate::error::Offset;

pub(crate) enum DataStatement {
    Select(Box<Select>),
    Insert {
        table: Name,
        columns: Vec<Ident>,
        source: InsertSource,
    },
    /// An assignment of `None` is `DEFAULT`.
    Update {
        table: TableRef,
        assignments: Vec<(Ident, Option<Expr>)>,
        filter: Option<Expr>,
    },
    Delete {
        table: TableRef,
        filter: Option<Expr>,
    },
}

pub(crate) enum InsertSource {
    /// A value of `None` is `DEFAULT`. `DEFAULT VALUES` is one empty row.
    Values(Vec<Vec<Option<Expr>>>),
    Select(Box<Select>),
}

pub(crate) struct Select {
    pub items: Vec<SelectItem>,
    pub from: Option<TableRef>,
    pub filter: Option<Expr>,
    pub order: Vec<OrderKey>,
    pub limit: Option<Expr>,
    pub offset: Option<Expr>,
    pub lock: Option<ForUpdate>,
}

pub(crate) enum SelectItem {
    /// `*` or `table.*`.
    All {
        table: Option<Name>,
        at: Offset,
    },
    Expr {
        expr: Expr,
        alias: Option<String>,
    },
}

pub(crate) struct TableRef {
    pub name: Name,
    /// Present if the name is a function's.
    pub arguments: Option<Vec<Expr>>,
    pub alias: Option<String>,
    pub column_aliases: Vec<String>,
}

pub(crate) struct OrderKey {
    pub expr: Expr,
    pub descending: bool,
    pub nulls_first: bool,
}

pub(crate) struct ForUpdate {
    pub of: Option<Ident>,
    pub wait: LockWait,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LockWait {
    Wait,
    NoWait,
    SkipLocked,
}
