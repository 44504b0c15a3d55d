//! Statements as they were written. Everything in this tree is acted on: a clause that has no
//! place here is refused by the parser.

use std::fmt;

use crate::error::Offset;
use crate::types::Type;

#[derive(Clone, Debug)]
pub(crate) struct Ident {
    pub name: String,
    pub at: Offset,
}

/// The name of a relation or a function.
#[derive(Clone, Debug)]
pub(crate) struct Name {
    pub schema: Option<String>,
    pub name: String,
    pub at: Offset,
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.schema {
            Some(schema) => write!(f, "{schema}.{}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

pub(crate) enum Statement {
    /// A statement that is bound and planned.
    Data(Box<DataStatement>),
    /// A statement that runs as it was parsed.
    Utility(Utility),
}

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

pub(crate) struct Expr {
    pub kind: ExprKind,
    /// What an error points at: the operator if there is one, or else the start.
    pub at: Offset,
}

pub(crate) enum ExprKind {
    Null,
    Bool(bool),
    /// The minus signs before an integer are part of it, and count towards its type.
    Integer {
        digits: u64,
        negative: bool,
    },
    String(String),
    /// Numbered from 1.
    Parameter(usize),
    Column {
        table: Option<Name>,
        name: String,
    },
    Not(Box<Expr>),
    Sign {
        negative: bool,
        operand: Box<Expr>,
    },
    Binary(Operator, Box<[Expr; 2]>),
    And(Vec<Expr>),
    Or(Vec<Expr>),
    IsNull(Box<Expr>),
    /// `IS TRUE`, `IS FALSE` or `IS UNKNOWN`.
    Is(Box<Expr>, Option<bool>),
    IsDistinct(Box<[Expr; 2]>),
    Between(Box<[Expr; 3]>),
    In(Box<Expr>, Vec<Expr>),
    Case {
        operand: Option<Box<Expr>>,
        arms: Vec<(Expr, Expr)>,
        otherwise: Option<Box<Expr>>,
    },
    Coalesce(Vec<Expr>),
    Cast(Box<Expr>, Type),
    /// `CURRENT_TIMESTAMP` or `LOCALTIMESTAMP`.
    Now(Type),
    /// The arguments of `f(*)` are `None`.
    Call(Box<Name>, Option<Vec<Expr>>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operator {
    Compare(Comparison),
    Arithmetic(Arithmetic),
    Concat,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Comparison {
    Eq,
    NotEq,
    Lt,
    LtEq,
    Gt,
    GtEq,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl Operator {
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Compare(comparison) => ["=", "<>", "<", "<=", ">", ">="][comparison as usize],
            Self::Arithmetic(arithmetic) => ["+", "-", "*", "/", "%"][arithmetic as usize],
            Self::Concat => "||",
        }
    }
}

#[derive(Clone)]
pub(crate) enum Utility {
    Transaction(Control),
    Schema(SchemaChange),
    Copy(CopyFrom),
    /// A value of `None` is the default.
    Set {
        name: String,
        value: Option<Vec<String>>,
        local: bool,
    },
    /// `SET TRANSACTION` and `SET SESSION CHARACTERISTICS`, as the settings that they stand for.
    SetModes {
        modes: Modes,
        session: bool,
        local: bool,
    },
    /// `None` is `RESET ALL`.
    Reset(Option<String>),
    Show(String),
    /// `None` is `DEALLOCATE ALL`.
    Deallocate(Option<String>),
    Checkpoint,
    /// `VACUUM`, or else `ANALYZE`, of tables and their columns.
    Maintain {
        vacuum: bool,
        tables: Vec<(Name, Vec<Ident>)>,
    },
}

/// Pairs such as `("transaction_read_only", "on")`.
pub(crate) type Modes = Vec<(&'static str, &'static str)>;

#[derive(Clone)]
pub(crate) enum Control {
    Begin { tag: &'static str, modes: Modes },
    Commit { chain: bool },
    Rollback { chain: bool },
    Savepoint(String),
    Release(String),
    RollbackTo(String),
}

#[derive(Clone)]
pub(crate) enum SchemaChange {
    CreateTable { name: Name, if_not_exists: bool, columns: Vec<ColumnSpec>, key: Option<KeySpec> },
    DropTables { names: Vec<Name>, if_exists: bool },
    Truncate(Vec<Name>),
    AddPrimaryKey { table: Name, if_exists: bool, key: KeySpec },
}

#[derive(Clone)]
pub(crate) struct ColumnSpec {
    pub name: String,
    pub ty: Type,
    pub not_null: bool,
}

#[derive(Clone)]
pub(crate) struct KeySpec {
    pub name: Option<String>,
    pub columns: Vec<Ident>,
}

#[derive(Clone)]
pub(crate) struct CopyFrom {
    pub table: Name,
    pub columns: Vec<Ident>,
    pub delimiter: u8,
    pub null: String,
    pub freeze: bool,
}
