//! Parses the statements that change the schema, each from after its first word.

use super::ast::{ColumnSpec, Ident, KeySpec, SchemaChange};
use super::cursor::Cursor;
use crate::error::{Error, Result, error, unsupported};

/// What else can follow `CREATE`, `ALTER` or `DROP`.
const OTHER_OBJECTS: &[&str] = &[
    "access method",
    "aggregate",
    "cast",
    "collation",
    "constraint trigger",
    "conversion",
    "database",
    "default",
    "domain",
    "event trigger",
    "extension",
    "foreign",
    "function",
    "global",
    "group",
    "index",
    "language",
    "large object",
    "local",
    "materialized view",
    "operator",
    "or replace",
    "owned",
    "policy",
    "procedural",
    "procedure",
    "publication",
    "recursive view",
    "role",
    "routine",
    "rule",
    "schema",
    "sequence",
    "server",
    "statistics",
    "subscription",
    "system",
    "tablespace",
    "temp",
    "temporary",
    "text search",
    "transform",
    "trigger",
    "trusted",
    "type",
    "unique index",
    "unlogged",
    "user",
    "view",
];

impl Cursor<'_> {
    pub fn create(&mut self) -> Result<SchemaChange> {
        self.refuse("CREATE", OTHER_OBJECTS)?;
        self.expect("table")?;
        let if_not_exists = self.eat("if not exists");
        let name = self.name()?;
        self.refuse(
            "CREATE TABLE ...",
            &["as", "of", "partition of", "with", "using", "tablespace"],
        )?;
        if self.follows_column_names() {
            return Err(self.missing("CREATE TABLE ... AS"));
        }
        let (mut columns, mut keys) = (Vec::new(), Vec::new());
        if !self.eat("( )") {
            self.parenthesized(|this| {
                this.refuse("CREATE TABLE ...", &["like"])?;
                match this.at_table_constraint() {
                    true => keys.push(this.table_constraint()?),
                    false => columns.push(this.column(&mut keys)?),
                }
                Ok(())
            })?;
        }
        self.refuse("CREATE TABLE ...", &["inherits", "partition by", "using"])?;
        if !self.eat("without oids") {
            self.storage_hints()?;
        }
        self.refuse("CREATE TABLE ...", &["on commit", "tablespace"])?;
        if keys.len() > 1 {
            return Err(second_primary_key(&name.name));
        }
        Ok(SchemaChange::CreateTable { name, if_not_exists, columns, key: keys.pop() })
    }

    /// Whether a list of columns with no types comes next.
    fn follows_column_names(&self) -> bool {
        let close = (self.next..self.tokens.len()).find(|&at| self.spelling(at) == ")");
        matches!(self.spelling(self.next + 2), "," | ")")
            && close.is_some_and(|close| self.spells(close + 1, "as"))
    }

    fn column(&mut self, keys: &mut Vec<KeySpec>) -> Result<ColumnSpec> {
        let column = self.ident()?;
        let ty = self.type_name()?;
        if !ty.kind.is_storable() {
            return Err(unsupported!("columns of type {}", ty.kind.sql_name()).at(column.at));
        }
        let (mut not_null, mut null) = (false, false);
        loop {
            let name = self.constraint_name()?;
            let others = ["default", "check", "unique", "references", "generated", "collate"];
            self.refuse("column option", &others)?;
            self.refuse("column option", &["storage", "compression", "no inherit", "options"])?;
            if self.eat("primary key") {
                keys.push(self.key_options(name, vec![column.clone()])?);
                not_null = true;
            } else if name.is_some() {
                self.refuse("a name for", &["not null", "null"])?;
                return Err(self.unexpected());
            } else if self.eat("not null") {
                not_null = true;
            } else if self.eat("null") {
                null = true;
            } else {
                break;
            }
        }
        if null && not_null {
            let name = column.name;
            return Err(error!(
                SYNTAX_ERROR,
                "conflicting NULL/NOT NULL declarations for column \"{name}\""
            )
            .at(column.at));
        }
        Ok(ColumnSpec { name: column.name, ty, not_null })
    }

    fn at_table_constraint(&self) -> bool {
        self.sees_any(&["constraint", "primary", "unique", "check", "foreign", "not null"])
            || self.sees_any(&["exclude (", "exclude using"])
    }

    fn constraint_name(&mut self) -> Result<Option<String>> {
        self.eat("constraint").then(|| Ok(self.ident()?.name)).transpose()
    }

    fn table_constraint(&mut self) -> Result<KeySpec> {
        let name = self.constraint_name()?;
        self.refuse("constraint", &["unique", "check", "foreign key", "exclude", "not null"])?;
        self.expect("primary key")?;
        self.refuse("PRIMARY KEY", &["using index"])?;
        let columns = self.parenthesized(|this| {
            let column = this.ident()?;
            this.refuse("", &["without overlaps"]).map(|()| column)
        })?;
        self.refuse("PRIMARY KEY ...", &["include"])?;
        self.key_options(name, columns)
    }

    fn key_options(&mut self, name: Option<String>, columns: Vec<Ident>) -> Result<KeySpec> {
        self.storage_hints()?;
        while self.eat_any(&["not deferrable", "initially immediate"]) {}
        self.refuse("PRIMARY KEY ...", &["using index", "deferrable", "initially deferred"])?;
        Ok(KeySpec { name, columns })
    }

    /// `WITH (fillfactor = n)` is checked, and has no effect.
    fn storage_hints(&mut self) -> Result<()> {
        if !self.eat("with") {
            return Ok(());
        }
        let hints = self.parenthesized(|this| {
            let name = this.label()?;
            if name.name != "fillfactor" {
                return Err(unsupported!("storage parameter {}", name.name).at(name.at));
            }
            match this.eat("=").then(|| this.option_value()).transpose()?.map(|n| n.parse()) {
                Some(Ok(10..=100)) => Ok(()),
                _ => Err(error!(INVALID_PARAMETER_VALUE, "fillfactor must be between 10 and 100")),
            }
        })?;
        if hints.len() > 1 {
            return Err(error!(
                INVALID_PARAMETER_VALUE,
                "parameter \"fillfactor\" specified more than once"
            ));
        }
        Ok(())
    }

    pub fn alter(&mut self) -> Result<SchemaChange> {
        self.refuse("ALTER", OTHER_OBJECTS)?;
        self.expect("table")?;
        self.refuse("ALTER TABLE", &["all in"])?;
        let if_exists = self.eat("if exists");
        let table = self.table_name()?;
        let actions = [
            "alter", "attach", "cluster", "detach", "disable", "drop", "enable", "force",
            "inherit", "no", "not of", "of", "options", "owner", "rename", "replica", "reset",
            "set", "validate",
        ];
        self.refuse("ALTER TABLE ...", &actions)?;
        self.expect("add")?;
        if !self.at_table_constraint() && !self.at_end() {
            return Err(self.missing("ALTER TABLE ... ADD COLUMN"));
        }
        let key = self.table_constraint()?;
        if self.sees(",") {
            return Err(self.missing("several actions in one ALTER TABLE"));
        }
        Ok(SchemaChange::AddPrimaryKey { table, if_exists, key })
    }

    // Nothing can depend on a table, and none owns a sequence, so the options that end these two
    // statements all come to the same.

    pub fn drop_tables(&mut self) -> Result<SchemaChange> {
        self.refuse("DROP", OTHER_OBJECTS)?;
        self.expect("table")?;
        let if_exists = self.eat("if exists");
        let names = self.list(Self::name)?;
        self.eat_any(&["cascade", "restrict"]);
        Ok(SchemaChange::DropTables { names, if_exists })
    }

    pub fn truncate(&mut self) -> Result<SchemaChange> {
        self.eat("table");
        let names = self.list(Self::table_name)?;
        self.eat_any(&["restart identity", "continue identity"]);
        self.eat_any(&["cascade", "restrict"]);
        Ok(SchemaChange::Truncate(names))
    }
}

pub(crate) fn second_primary_key(table: &str) -> Error {
    error!(INVALID_TABLE_DEFINITION, "multiple primary keys for table \"{table}\" are not allowed")
}
