//! Turns `sqlparser`'s queries into ours.
//!
//! Every structure is taken apart without `..`, so that a field added by a later version of the
//! parser cannot be ignored by accident.

use sqlparser::ast as theirs;

use super::ast::{Expr, ForUpdate, Ident, LockWait, OrderKey, Select, SelectItem, TableRef};
use super::cursor::{Cursor, qualified};
use super::grammar::index;
use super::lower_expr::is_session_keyword;
use super::{TokenKind, keywords};
use crate::error::{Result, error, unsupported};

/// Refuses the first of these features of PostgreSQL that is present.
fn refuse(features: &[(bool, &str)]) -> Result<()> {
    match features.iter().find(|(present, _)| *present) {
        Some((_, feature)) => Err(unsupported!("{feature}")),
        None => Ok(()),
    }
}

/// Rejects syntax that `sqlparser` takes from other dialects.
fn reject(place: &str, foreign: bool) -> Result<()> {
    if foreign { Err(error!(SYNTAX_ERROR, "syntax error in {place}")) } else { Ok(()) }
}

impl Cursor<'_> {
    pub fn lower_query(&mut self, query: theirs::Query) -> Result<Select> {
        let theirs::Query {
            with,
            body,
            order_by,
            limit_clause,
            fetch,
            locks,
            for_clause,
            settings,
            format_clause,
            pipe_operators,
        } = query;
        refuse(&[(with.is_some(), "WITH"), (locks.len() > 1, "several locking clauses")])?;
        let foreign = for_clause.is_some() || settings.is_some() || format_clause.is_some();
        reject("a query", foreign || !pipe_operators.is_empty())?;
        let mut select = match *body {
            theirs::SetExpr::Select(select) => self.lower_select(*select)?,
            theirs::SetExpr::Query(inner) => {
                let more = order_by.is_some() || limit_clause.is_some() || fetch.is_some();
                refuse(&[(more || !locks.is_empty(), "clauses after a query in parentheses")])?;
                return self.lower_query(*inner);
            }
            theirs::SetExpr::SetOperation { op, .. } => return Err(unsupported!("{op}")),
            theirs::SetExpr::Values(_) => return Err(unsupported!("VALUES as a query")),
            theirs::SetExpr::Table(_) => return Err(unsupported!("TABLE")),
            _ => return Err(error!(SYNTAX_ERROR, "syntax error in a query")),
        };
        if let Some(theirs::OrderBy { kind, interpolate }) = order_by {
            let (theirs::OrderByKind::Expressions(keys), None) = (kind, interpolate) else {
                return Err(error!(SYNTAX_ERROR, "syntax error in ORDER BY"));
            };
            select.order =
                keys.into_iter().map(|key| self.lower_order(key)).collect::<Result<_>>()?;
        }
        match limit_clause {
            None => {}
            Some(theirs::LimitClause::LimitOffset { limit, offset, limit_by }) => {
                reject("LIMIT", !limit_by.is_empty())?;
                select.limit = self.lower_optional(limit)?;
                select.offset = self.lower_optional(offset.map(|offset| offset.value))?;
            }
            Some(theirs::LimitClause::OffsetCommaLimit { .. }) => reject("LIMIT", true)?,
        }
        refuse(&[(fetch.is_some(), "FETCH FIRST")])?;
        select.lock = locks.into_iter().next().map(|lock| self.lower_lock(lock)).transpose()?;
        Ok(select)
    }

    fn lower_optional(&mut self, expr: Option<theirs::Expr>) -> Result<Option<Expr>> {
        expr.map(|expr| self.lower_expr(expr)).transpose()
    }

    fn lower_select(&mut self, select: theirs::Select) -> Result<Select> {
        let theirs::Select {
            select_token: _,
            optimizer_hints,
            distinct,
            select_modifiers,
            top,
            top_before_distinct: _,
            projection,
            exclude,
            into,
            mut from,
            lateral_views,
            prewhere,
            selection,
            connect_by,
            group_by,
            cluster_by,
            distribute_by,
            sort_by,
            having,
            named_window,
            qualify,
            window_before_qualify: _,
            value_table_mode,
            flavor,
        } = select;
        let foreign = [
            !optimizer_hints.is_empty() || select_modifiers.is_some() || top.is_some(),
            exclude.is_some() || !lateral_views.is_empty() || prewhere.is_some(),
            !connect_by.is_empty() || !cluster_by.is_empty() || !distribute_by.is_empty(),
            !sort_by.is_empty() || qualify.is_some() || value_table_mode.is_some(),
            flavor != theirs::SelectFlavor::Standard,
        ];
        reject("SELECT", foreign.contains(&true))?;
        refuse(&[
            (from.len() > 1 || from.iter().any(|table| !table.joins.is_empty()), "joins"),
            (!matches!(distinct, None | Some(theirs::Distinct::All)), "DISTINCT"),
            (into.is_some(), "SELECT INTO"),
            (group_by != theirs::GroupByExpr::Expressions(vec![], vec![]), "GROUP BY"),
            (having.is_some(), "HAVING"),
            (!named_window.is_empty(), "window functions"),
        ])?;
        Ok(Select {
            from: from.pop().map(|table| self.lower_table(table.relation)).transpose()?,
            items: projection
                .into_iter()
                .map(|item| self.lower_item(item))
                .collect::<Result<_>>()?,
            filter: self.lower_optional(selection)?,
            order: Vec::new(),
            limit: None,
            offset: None,
            lock: None,
        })
    }

    pub fn lower_name(&self, name: &theirs::ObjectName) -> Result<Vec<Ident>> {
        reject("a name", name.0.iter().any(|part| part.as_ident().is_none()))?;
        self.lower_parts(name.0.iter().filter_map(|part| part.as_ident()))
    }

    fn lower_item(&mut self, item: theirs::SelectItem) -> Result<SelectItem> {
        use theirs::{SelectItem as Item, SelectItemQualifiedWildcardKind as Qualifier};
        let (table, options) = match item {
            Item::UnnamedExpr(expr) => {
                return Ok(SelectItem::Expr { expr: self.lower_expr(expr)?, alias: None });
            }
            Item::ExprWithAlias { expr, alias } => {
                let (expr, at) = (self.lower_expr(expr)?, index(alias.span));
                let bare = self.kind(at) == Some(TokenKind::Word) && !self.follows(at, "as");
                if bare && !keywords::is_bare_label(&alias.value) {
                    let locks = ["for update", "for share", "for no key", "for key", "for read"];
                    let locks = locks.iter().any(|phrase| self.spells(at, phrase));
                    refuse(&[
                        (alias.value == "isnull", "ISNULL"),
                        (locks, "a locking clause with no FROM"),
                        (alias.value == "window" && self.spells(at + 2, "as"), "window functions"),
                    ])?;
                    return Err(self.unexpected_at(at));
                }
                let alias = Some(self.label_at(at)?.name);
                return Ok(SelectItem::Expr { expr, alias });
            }
            Item::Wildcard(options) => (None, options),
            Item::QualifiedWildcard(Qualifier::ObjectName(name), options) => {
                (Some(qualified(self.lower_name(&name)?)?), options)
            }
            Item::QualifiedWildcard(Qualifier::Expr(_), _) => {
                return Err(unsupported!("composite values"));
            }
            Item::ExprWithAliases { .. } => {
                return Err(error!(SYNTAX_ERROR, "syntax error in SELECT"));
            }
        };
        // The comparison leaves the token out.
        reject("SELECT", options != theirs::WildcardAdditionalOptions::default())?;
        let star = index(options.wildcard_token.0.span);
        if self.follows(star, "(") {
            return Err(self.unexpected_at(star));
        }
        Ok(SelectItem::All { table, at: self.offset(star) })
    }

    fn lower_table(&mut self, table: theirs::TableFactor) -> Result<TableRef> {
        let theirs::TableFactor::Table {
            name,
            alias,
            args,
            with_hints,
            version,
            with_ordinality,
            partitions,
            json_path,
            sample,
            index_directives,
            // No table has children, so `ONLY` and `*` both mean the table alone.
            inheritance: _,
        } = table
        else {
            return Err(match table {
                theirs::TableFactor::Derived { .. } => unsupported!("subqueries"),
                theirs::TableFactor::NestedJoin { .. } => unsupported!("joins"),
                theirs::TableFactor::Function { .. } => unsupported!("LATERAL"),
                _ => unsupported!("this kind of table function"),
            });
        };
        refuse(&[(with_ordinality, "WITH ORDINALITY"), (sample.is_some(), "TABLESAMPLE")])?;
        let foreign = !with_hints.is_empty() || version.is_some() || !partitions.is_empty();
        reject("FROM", foreign || json_path.is_some() || !index_directives.is_empty())?;
        let first = name.0.first().and_then(|part| part.as_ident());
        let keyword =
            first.is_some_and(|w| w.quote_style.is_none() && is_session_keyword(&w.value));
        refuse(&[(keyword, "this kind of table function")])?;
        let name = qualified(self.lower_name(&name)?)?;
        let mut table = TableRef { name, arguments: None, alias: None, column_aliases: Vec::new() };
        match args {
            Some(theirs::TableFunctionArgs { args, settings }) => {
                table.arguments = self.lower_arguments(args)?;
                reject("FROM", settings.is_some() || table.arguments.is_none())?;
            }
            None => self.relations.push(table.name.clone()),
        }
        if let Some(theirs::TableAlias { explicit: _, name, columns, at }) = alias {
            reject("FROM", at.is_some())?;
            table.alias = Some(self.ident_at(index(name.span))?.name);
            for theirs::TableAliasColumnDef { name, data_type } in columns {
                refuse(&[(
                    data_type.is_some() && table.arguments.is_some(),
                    "column definition lists",
                )])?;
                reject("FROM", data_type.is_some())?;
                table.column_aliases.push(self.ident_at(index(name.span))?.name);
            }
        }
        Ok(table)
    }

    fn lower_order(&mut self, key: theirs::OrderByExpr) -> Result<OrderKey> {
        let theirs::OrderByExpr { expr, options, with_fill } = key;
        let theirs::OrderByOptions { sort, nulls_first } = options;
        reject("ORDER BY", with_fill.is_some())?;
        let descending = match sort {
            None | Some(theirs::OrderBySort::Asc) => false,
            Some(theirs::OrderBySort::Desc) => true,
            Some(theirs::OrderBySort::Using(_)) => return Err(unsupported!("ORDER BY ... USING")),
        };
        let nulls_first = nulls_first.unwrap_or(descending);
        Ok(OrderKey { expr: self.lower_expr(expr)?, descending, nulls_first })
    }

    fn lower_lock(&self, lock: theirs::LockClause) -> Result<ForUpdate> {
        let theirs::LockClause { lock_type, of, nonblock } = lock;
        refuse(&[(lock_type != theirs::LockType::Update, "FOR SHARE")])?;
        let mut of = of.map(|name| self.lower_name(&name)).transpose()?.unwrap_or_default();
        reject("FOR UPDATE: the relation's name must be unqualified", of.len() > 1)?;
        let wait = match nonblock {
            None => LockWait::Wait,
            Some(theirs::NonBlock::Nowait) => LockWait::NoWait,
            Some(theirs::NonBlock::SkipLocked) => LockWait::SkipLocked,
        };
        Ok(ForUpdate { of: of.pop(), wait })
    }
}
