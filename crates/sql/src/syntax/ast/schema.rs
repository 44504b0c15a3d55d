//! Changes to the schema, and `COPY`.

use super::{Ident, Name};
use crate::types::Type;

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
