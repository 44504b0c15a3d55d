//! The names that PostgreSQL 18 has built in.
//!
//! They tell a feature that is missing here (`0A000`) from a mistake in the statement. Only error
//! paths look at them. Each list is a column of one of PostgreSQL's catalogs. To rewrite them, run
//! `generate.sh` in this folder with `psql`'s arguments for a new database.

fn listed(list: &str, name: &str) -> bool {
    list.split_ascii_whitespace().any(|entry| entry == name)
}

/// `pg_proc.proname`, less the functions that only implement operators and types.
pub(crate) fn is_function(name: &str) -> bool {
    listed(include_str!("functions.txt"), name)
}

/// `pg_operator.oprname`.
pub(crate) fn is_operator(name: &str) -> bool {
    listed(include_str!("operators.txt"), name)
}

/// `pg_class.relname`, for the tables and views of `pg_catalog`.
pub(crate) fn is_relation(name: &str) -> bool {
    name.starts_with("pg_") && listed(include_str!("relations.txt"), name)
}

/// `pg_settings.name`, in lower case.
pub(crate) fn is_setting(name: &str) -> bool {
    listed(include_str!("settings.txt"), name)
}

/// `pg_type.typname`. An array type is its element's name after an underscore.
pub(crate) fn is_type(name: &str) -> bool {
    listed(include_str!("types.txt"), name.strip_prefix('_').unwrap_or(name))
}

/// The columns that every PostgreSQL table has.
pub(crate) fn is_system_column(name: &str) -> bool {
    listed("cmax cmin ctid tableoid xmax xmin", name)
}
