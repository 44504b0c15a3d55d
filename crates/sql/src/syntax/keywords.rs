//! PostgreSQL's keywords, by where they can be used as names.

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
    /// Never a name, except after `AS` or a dot.
    Reserved,
    /// The name of a function or a type, but not of a column or a table.
    FunctionName,
    /// The name of a column or a table, but not of a function or a type.
    ColumnName,
    /// Any name. Only those that have a meaning in queries are listed.
    Unreserved,
}

const RESERVED: &str = "all analyse analyze and any array as asc asymmetric both case cast check \
    collate column constraint create current_catalog current_date current_role current_time \
    current_timestamp current_user default deferrable desc distinct do else end except false \
    fetch for foreign from grant group having in initially intersect into lateral leading limit \
    localtime localtimestamp not null offset on only or order placing primary references \
    returning select session_user some symmetric system_user table then to trailing true union \
    unique user using variadic when where window with";

const FUNCTION_NAME: &str = "authorization binary collation concurrently cross current_schema \
    freeze full ilike inner is isnull join left like natural notnull outer overlaps right similar \
    tablesample verbose";

const COLUMN_NAME: &str = "between bigint bit boolean char character coalesce dec decimal exists \
    extract float greatest grouping inout int integer interval json json_array json_arrayagg \
    json_exists json_object json_objectagg json_query json_scalar json_serialize json_table \
    json_value least merge_action national nchar none normalize nullif numeric out overlay \
    position precision real row setof smallint substring time timestamp treat trim values varchar \
    xmlattributes xmlconcat xmlelement xmlexists xmlforest xmlnamespaces xmlparse xmlpi xmlroot \
    xmlserialize xmltable";

const UNRESERVED: &str = "at by cube current day double escape filter first following groups hour \
    last locked materialized minute month next nowait nulls of operator ordinality over partition \
    preceding range recursive rollup rows second sets share skip ties unbounded unknown update \
    varying within without year zone";

/// Looks up a word in lower case.
pub(super) fn class(word: &str) -> Option<Class> {
    thread_local! {
        static CLASSES: foldhash::HashMap<&'static str, Class> = [
            (RESERVED, Class::Reserved),
            (FUNCTION_NAME, Class::FunctionName),
            (COLUMN_NAME, Class::ColumnName),
            (UNRESERVED, Class::Unreserved),
        ]
        .into_iter()
        .flat_map(|(words, class)| words.split(' ').map(move |word| (word, class)))
        .collect();
    }
    CLASSES.with(|classes| classes.get(word).copied())
}

/// Whether a word without quotes can name a column or a table.
pub(super) fn can_name_column(word: &str) -> bool {
    !matches!(class(word), Some(Class::Reserved | Class::FunctionName))
}

/// Whether a word can label a result column with no `AS` before it.
pub(super) fn is_bare_label(word: &str) -> bool {
    !"array as char character create day except fetch filter for from grant group having hour \
      intersect into isnull limit minute month notnull offset on order over overlaps precision \
      returning second to union varying where window with within without year"
        .split(' ')
        .any(|keyword| keyword == word)
}

/// Writes a name so that it reads back the same.
pub(crate) fn quote(name: &str) -> String {
    let plain = name.starts_with(|c| matches!(c, 'a'..='z' | '_'))
        && name.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '_'))
        && matches!(class(name), None | Some(Class::Unreserved));
    if plain { name.into() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
}
