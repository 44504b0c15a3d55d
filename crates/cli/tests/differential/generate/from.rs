//! `FROM` clauses: tables, subqueries, and joins of them.

use super::Generator;
use super::expr::{Expr, Level, Scope};
use super::schema::Table;
use super::values::Kind;
use crate::statement::optional;

/// More relations than this in one statement could take too long.
const MOST_RELATIONS: usize = 4;

/// Something that `FROM` can name. The texts of its columns are their bare names.
#[derive(Clone)]
pub struct Relation {
    pub text: String,
    pub columns: Vec<Expr>,
}

pub struct From {
    pub text: String,
    pub scope: Scope,
    pub conditions: Vec<Expr>,
    /// The columns of each key and index.
    pub keys: Vec<Vec<Expr>>,
    /// If it is one table and no more: that table, and its alias.
    pub only: Option<(Table, String)>,
}

impl From {
    pub fn filter(&self) -> Option<Expr> {
        self.conditions
            .iter()
            .cloned()
            .reduce(|a, b| Expr::required(Level::And, "{} AND {}", &[a, b]))
    }

    pub fn clauses(&self) -> String {
        let filter = self.filter().map(|filter| optional(&format!(" WHERE {filter}")));
        format!(" FROM {}{}", self.text, filter.unwrap_or_default())
    }
}

impl Generator {
    pub fn has_room(&self) -> bool {
        !self.tables.is_empty() && self.draft.relations < MOST_RELATIONS
    }

    pub fn alias(&mut self) -> String {
        self.draft.relations += 1;
        format!("r{}", self.draft.relations)
    }

    /// Up to `most` relations, joined.
    pub fn from(&mut self, most: usize) -> From {
        let mut from = self.relation();
        // A join's condition sees only what came after the last comma.
        let mut visible = from.scope.clone();
        for _ in 1..most {
            if !self.has_room() || !self.chance(if most > 2 { 45 } else { 15 }) {
                break;
            }
            let mut next = self.relation();
            let both = visible.with(&next.scope);
            let link = if self.chance(90) { self.link(&visible, &next.scope) } else { None };
            let on = match link {
                Some(link) if self.chance(70) => link,
                Some(link) if self.chance(80) => link.and(self.condition(&both)),
                Some(link) => link.or(self.condition(&both)),
                None => self.condition(&both),
            };
            let tables = from.only.take().is_some() && next.only.is_some();
            visible = both;
            from.text += &match self.rng.u32(..100) {
                0..18 => {
                    self.note("join by comma");
                    from.conditions.push(on);
                    visible = next.scope.clone();
                    format!(", {}", next.text)
                }
                18..22 => {
                    self.note("cross join");
                    format!(" CROSS JOIN {}", next.text)
                }
                22..28 if tables => {
                    self.note("join with USING");
                    format!(" {} {} USING (id)", self.pick(&["JOIN", "LEFT JOIN"]), next.text)
                }
                22..55 => {
                    self.note("inner join");
                    format!(" {} {} ON {on}", self.pick(&["JOIN", "INNER JOIN"]), next.text)
                }
                _ => {
                    self.note("left join");
                    if self.chance(35) {
                        from.conditions.push(self.padding_test(&next.scope));
                    }
                    format!(
                        " {} {} ON {on}",
                        self.pick(&["LEFT JOIN", "LEFT OUTER JOIN"]),
                        next.text
                    )
                }
            };
            from.scope = from.scope.with(&next.scope);
            from.keys.append(&mut next.keys);
        }
        from
    }

    fn relation(&mut self) -> From {
        let relation = match self.rng.u32(..100) {
            0..60 if !self.draft.with.is_empty() => self.pick(&self.draft.with.clone()),
            60..72 if self.has_room() => {
                self.note("subquery in FROM");
                self.draft.relations += 1;
                let Relation { text, columns } = self.derived();
                Relation { text: format!("({text})"), columns }
            }
            72..74 => {
                self.note("generate_series");
                let alias = self.alias();
                let items = vec![Expr::atom(alias.clone(), Kind::Int.tame())];
                let text = format!("generate_series(0, {}) {alias}", self.rng.u32(..6));
                return Self::source(text, items);
            }
            _ => {
                let table = self.rng.usize(..self.tables.len());
                return self.table(table);
            }
        };
        let alias = self.alias();
        let mut items = relation.columns;
        items.iter_mut().for_each(|item| item.text = format!("{alias}.{item}"));
        Self::source(format!("{}{} {alias}", relation.text, self.pick(&["", " AS"])), items)
    }

    pub fn table(&mut self, table: usize) -> From {
        let (table, alias) = (self.tables[table].clone(), self.alias());
        let schema = if self.chance(5) { "public." } else { "" };
        let text = format!("{schema}{}{} {alias}", table.name, self.pick(&["", " AS"]));
        let keys =
            table.unique.iter().chain(&table.indexed).map(|key| table.items(&alias, key)).collect();
        let source = Self::source(text, table.scope(&alias).items);
        From { keys, only: Some((table, alias)), ..source }
    }

    fn source(text: String, items: Vec<Expr>) -> From {
        let scope = Scope { items, subqueries: true };
        From { text, scope, conditions: Vec::new(), keys: Vec::new(), only: None }
    }

    /// Adds a condition to the rows, in this percentage of cases.
    pub fn restrict(&mut self, from: &mut From, percent: u32) {
        if !self.chance(percent) {
            return;
        }
        let by_key = !from.keys.is_empty() && self.chance(50);
        if by_key {
            let key = self.pick(&from.keys);
            from.conditions.push(self.key_test(&key));
        }
        if !by_key || self.chance(12) {
            from.conditions.push(self.condition(&from.scope));
        }
    }
}
