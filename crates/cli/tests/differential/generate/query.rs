//! Queries.

use super::expr::{Expr, Level, Scope};
use super::from::{From, Relation};
use super::values::{BIGINT, Kind, Sort, Style};
use super::{Generator, list};
use crate::statement::{Parts, ROW, Role, optional};

struct Query {
    text: String,
    outputs: Vec<Expr>,
    /// How many outputs, from the first, come in a known order.
    sorted: usize,
}

/// What a query is made for.
#[derive(Clone, Copy)]
enum Use<'a> {
    Client,
    /// Its outputs are named `o1`, `o2`, and so on.
    Derived,
    /// An arm of a union, whose outputs have these sorts and may have to be settled.
    Arm(&'a [Sort], bool),
}

impl Generator {
    pub fn query(&mut self) {
        let text = match self.rng.u32(..100) {
            0..9 => self.fallible_query(),
            9..11 => self.mistake(),
            11..23 => self.walk(),
            _ => {
                let with = self.with();
                let query = self.select_or_union(Use::Client);
                self.draft.sorted = query.sorted;
                with + &query.text
            }
        };
        self.emit(Role::Read, text);
    }

    /// A query with no table.
    pub fn calculation(&mut self) {
        let scope = Scope::default();
        let outputs = match self.chance(55) {
            true => self.fallible(&scope).unwrap().text,
            false => {
                let outputs = self.outputs(&scope, 3, 100);
                output_list(outputs.iter().map(Expr::to_string).collect())
            }
        };
        self.emit(Role::Read, format!("SELECT {outputs}"));
    }

    fn with(&mut self) -> String {
        let mut queries = Vec::new();
        while self.has_room() && self.chance(10) {
            self.note("WITH");
            let (Relation { text, columns }, name) = (self.derived(), self.fresh("w"));
            queries.push(format!("{name} AS ({text})"));
            self.draft.with.push(Relation { text: name, columns });
        }
        if queries.is_empty() { String::new() } else { format!("WITH {} ", list(queries)) }
    }

    pub fn derived(&mut self) -> Relation {
        let Query { text, outputs, .. } = self.select_or_union(Use::Derived);
        let columns = outputs.into_iter().zip(1..).map(|(output, number)| {
            let mut column = Expr::atom(format!("o{number}"), output.sort);
            column.column = output.column;
            column
        });
        Relation { text, columns: columns.collect() }
    }

    fn select_or_union(&mut self, purpose: Use) -> Query {
        if !self.has_room() || !self.chance(10) {
            return self.select(purpose);
        }
        let table = self.pick(&self.tables.clone()).scope("");
        let sorts: Vec<Sort> = (0..self.rng.u32(1..3)).map(|_| self.sort(&table)).collect();
        let (only_all, ordered) = (self.chance(40), self.chance(35));
        let settle = ordered || !only_all;
        let mut text = self.select(Use::Arm(&sorts, settle)).text;
        for _ in 0..self.pick(&[1, 1, 2]) {
            let operator = if only_all || self.chance(25) { "UNION ALL" } else { "UNION" };
            self.note(operator);
            // Integers in a later arm take the type of the first.
            let narrow = |sort: &Sort| if sort.kind == Kind::Num { Kind::Int.any() } else { *sort };
            let sorts =
                if self.chance(30) { sorts.iter().map(narrow).collect() } else { sorts.clone() };
            text += &format!(" {operator} {}", self.select(Use::Arm(&sorts, settle)).text);
        }
        if ordered {
            self.note("ORDER BY");
            let keys: Vec<_> =
                (1..=sorts.len()).map(|at| format!("{at}{}", self.direction())).collect();
            text += &format!(" ORDER BY {}", list(keys));
            if self.chance(50) {
                text += &self.limit();
            }
        }
        let sorted = if ordered { sorts.len() } else { 0 };
        let outputs = sorts.into_iter().map(|sort| Expr::atom(String::new(), sort)).collect();
        Query { text, outputs, sorted }
    }

    fn select(&mut self, purpose: Use) -> Query {
        let mut from = self.from(3);
        let percent = if from.only.is_some() { 65 } else { 40 };
        self.restrict(&mut from, percent);
        let grouped = self.chance(25);
        let (scope, grouping) =
            if grouped { self.group(&from) } else { (from.scope.clone(), String::new()) };
        let raw = match purpose {
            Use::Arm(sorts, _) => sorts.iter().map(|sort| self.expr(&scope, *sort, 1)).collect(),
            Use::Derived => self.outputs(&scope, 1, 35),
            Use::Client => self.outputs(&scope, 2, 45),
        };

        let distinct = self.chance(12);
        let ordered = !matches!(purpose, Use::Arm(..)) && self.chance(35);
        let limited = ordered && self.chance(55);
        let sorted = match (ordered, limited) {
            (false, _) => 0,
            (true, false) => self.rng.usize(1..=raw.len()),
            (true, true) => raw.len(),
        };
        let settle = |(at, output): (usize, &Expr)| match purpose {
            Use::Arm(_, true) => output.clone().settled_anywhere(),
            _ if distinct || at < sorted => output.clone().settled(),
            _ => output.clone(),
        };
        let outputs: Vec<Expr> = raw.iter().enumerate().map(settle).collect();
        let named = !matches!(purpose, Use::Client) || self.chance(30);
        let label = |(output, number): (&Expr, usize)| match named {
            true => format!("{output}{} o{number}", if number % 2 == 0 { "" } else { " AS" }),
            false => output.to_string(),
        };
        let labelled: Vec<String> = outputs.iter().zip(1..).map(label).collect();
        let plain = matches!(purpose, Use::Client) && !distinct && !ordered;
        let mut text = format!(
            "SELECT {}{}{}{grouping}",
            if distinct { "DISTINCT " } else { "" },
            match plain {
                true if !grouped && self.chance(8) => "*".to_owned(),
                true => output_list(labelled),
                false => list(labelled),
            },
            from.clauses()
        );
        if distinct {
            self.note("DISTINCT");
        }
        if ordered {
            self.note("ORDER BY");
            let mut keys = Vec::new();
            if sorted == raw.len() && !distinct && self.chance(30) {
                keys.push(format!("{}{}", self.pick(&scope.items), self.direction()));
            }
            for (at, output) in raw[..sorted].iter().enumerate() {
                let key = match self.chance(50) {
                    true if output.column.is_some() && !distinct => output.to_string(),
                    true if named => format!("o{}", at + 1),
                    _ => (at + 1).to_string(),
                };
                keys.push(key + self.direction());
            }
            text += &format!(" ORDER BY {}", list(keys));
        }
        if limited {
            text += &self.limit();
        }
        if matches!(purpose, Use::Client) && from.only.is_some() && !grouped && !distinct {
            text += self.locking();
        }
        Query { text, outputs, sorted }
    }

    fn outputs(&mut self, scope: &Scope, depth: u32, percent_computed: u32) -> Vec<Expr> {
        let output = |this: &mut Self| match this.chance(percent_computed) {
            true => {
                let sort = if this.chance(20) { Kind::Bool.tame() } else { this.sort(scope) };
                let sort = if this.chance(40) { sort.kind.tame() } else { sort };
                this.expr(scope, sort, depth)
            }
            false => this.pick(&scope.items),
        };
        (0..self.rng.u32(1..5)).map(|_| output(self)).collect()
    }

    /// What the outputs of a grouped query can refer to, and its `GROUP BY` and `HAVING`.
    fn group(&mut self, from: &From) -> (Scope, String) {
        let mut scope = Scope { items: Vec::new(), subqueries: true };
        let mut keys = Vec::new();
        match &from.only {
            Some((table, alias)) if table.keyed && self.chance(10) => {
                self.note("GROUP BY primary key");
                keys = table.items(alias, &table.unique[0]);
                scope.items.clone_from(&from.scope.items);
            }
            _ if self.chance(30) => {}
            _ => {
                for item in self.some(&from.scope.items, 2) {
                    let key = match item.sort.kind {
                        Kind::Int if self.chance(40) => {
                            let divisor = self.literal_from(&BIGINT, "2;3", Style::Natural, 0);
                            Expr::apply(
                                Level::Multiply,
                                "{} % {}",
                                &[item, divisor],
                                Kind::Int.tame(),
                            )
                        }
                        Kind::Text if self.chance(30) => {
                            Expr::apply(Level::Atom, "lower({})", &[item], Kind::Text.tame())
                        }
                        _ => item,
                    };
                    scope.items.push(key.clone().settled());
                    keys.push(key);
                }
            }
        }
        let wanted = scope.items.len() + self.rng.usize(1..4);
        while scope.items.len() < wanted {
            let sort = if self.chance(35) {
                self.pick(&[Kind::Int, Kind::Num]).any()
            } else {
                self.sort(&from.scope)
            };
            scope.items.extend(self.aggregate(&from.scope, sort));
        }
        let mut text = String::new();
        if !keys.is_empty() {
            self.note("GROUP BY");
            text += &format!(" GROUP BY {}", list(keys));
        }
        if self.chance(25) {
            self.note("HAVING");
            text += &format!(" HAVING {}", self.condition(&scope));
        }
        (scope, text)
    }

    pub fn direction(&mut self) -> &'static str {
        self.pick(&["", "", " ASC", " DESC", " DESC", " NULLS FIRST", " DESC NULLS LAST"])
    }

    fn limit(&mut self) -> String {
        let mut text = String::new();
        for (clause, pool, percent) in
            [("LIMIT", "1;1;2;3;5;8;100;0", 90), ("OFFSET", "0;1;1;2;4", 30)]
        {
            if self.chance(percent) {
                self.note("LIMIT, OFFSET");
                text +=
                    &format!(" {clause} {}", self.literal_from(&BIGINT, pool, Style::Natural, 3));
            }
        }
        text
    }

    fn locking(&mut self) -> &'static str {
        if !self.chance(10) {
            return "";
        }
        self.note("FOR UPDATE");
        " FOR UPDATE"
    }

    fn any_table(&mut self) -> From {
        let table = self.rng.usize(..self.tables.len());
        self.table(table)
    }

    /// A query that a key or an index can answer in order, or from one of its ends.
    fn walk(&mut self) -> String {
        let mut from = self.any_table();
        let key = if from.keys.is_empty() {
            self.some(&from.scope.items, 2)
        } else {
            self.pick(&from.keys)
        };
        let mut rest = &key[..];
        if key.len() > 1 && self.chance(30) {
            from.conditions.push(self.comparison(&key[0], "="));
            rest = &key[1..];
        }
        if self.chance(60) {
            from.conditions.push(self.key_test(rest));
        }
        if self.chance(25) {
            self.note("min, max of a key");
            let ends = self.some(&["min({})", "max({})"], 2).into_iter().map(|form| {
                let end = Expr::apply(Level::Atom, form, &rest[..1], rest[0].sort);
                if rest[0].column.is_some_and(|of| of.settled) { end } else { end.settled() }
            });
            if !matches!(rest[0].sort.kind, Kind::Bool | Kind::Uuid) {
                return format!("SELECT {}{}", list(ends), from.clauses());
            }
        }
        self.note("order of a key");
        let rest = &rest[..self.rng.usize(1..=rest.len())];
        let shared = self.pick(&[Some(""), Some(" DESC"), None]);
        let keys =
            rest.iter().map(|key| format!("{key}{}", shared.unwrap_or_else(|| self.direction())));
        let order = list(keys);
        let outputs = list(rest.iter().cloned().map(Expr::settled));
        let (others, limit) =
            if self.chance(60) { ("", self.limit()) } else { (", *", String::new()) };
        self.draft.sorted = rest.len();
        format!(
            "SELECT {outputs}{others}{} ORDER BY {order}{limit}{}",
            from.clauses(),
            self.locking()
        )
    }

    /// One output that can fail, for each row of one table that passes a test.
    fn fallible_query(&mut self) -> String {
        let mut from = self.any_table();
        self.restrict(&mut from, 60);
        let mut output = loop {
            if self.chance(3) {
                self.note("scalar subquery");
                let (rows, inner) = self.inner_rows(&from.scope);
                break format!("(SELECT {}{rows})", self.pick(&inner.items));
            }
            if let Some(output) = self.fallible(&from.scope.without_subqueries()) {
                break output.text;
            }
        };
        if self.chance(25) {
            self.note("CASE");
            output = format!("CASE WHEN {} THEN {output} END", self.simple_test(&from.scope));
        }
        self.by_rows(&from, &format!("SELECT {output} FROM {}", from.text), "");
        format!("SELECT {output}{}", from.clauses())
    }

    /// Says that the draft is `head`, a `WHERE` and `tail`, and can be done row by row of its table.
    pub fn by_rows(&mut self, from: &From, head: &str, tail: &str) {
        let (table, alias) = from.only.as_ref().unwrap();
        let filter = from.filter().map_or("true".to_owned(), |filter| filter.text);
        let text = format!("{head} WHERE ({filter}) AND {alias}.ctid = {ROW}{tail}");
        self.draft.parts = Parts::Rows { table: table.name.clone(), text };
    }

    /// A query with one mistake in it.
    fn mistake(&mut self) -> String {
        self.note("mistaken query");
        let (from, other) = (self.any_table(), self.any_table());
        let (a, b) = (self.pick(&from.scope.items), self.pick(&other.scope.items));
        let (t, u) = (from.text, other.text);
        self.pick(&[
            format!("SELECT nothing_here FROM {t}"),
            format!("SELECT {b} FROM {t}"),
            format!("SELECT id FROM {t}, {u}"),
            format!("SELECT 1 FROM {t}, {t}"),
            format!("SELECT {a}, count(*) FROM {t}"),
            format!("SELECT {b} FROM {t}, {u} GROUP BY {a}"),
            format!("SELECT 1 FROM {t} WHERE count(*) > 0"),
            format!("SELECT max(count(*)) FROM {t}"),
            format!("SELECT {a} FROM {t} ORDER BY 2"),
            format!("SELECT DISTINCT {a} FROM {t}, {u} ORDER BY {b}"),
            format!("SELECT {a} FROM {t} UNION SELECT {b}, 1 FROM {u}"),
            format!("SELECT 1 FROM {t} WHERE {a} IN (SELECT {b}, 1 FROM {u})"),
            format!("SELECT 1 FROM {t} JOIN {u} ON 1"),
            format!("SELECT 1 FROM {t}, (SELECT {a}) s"),
            format!("SELECT 1 FROM {t} WHERE 1 < 2 < 3"),
            format!("SELECT 1 FROM {t} LIMIT -1"),
        ])
    }
}

/// A list of outputs, any of which but the first a reproduction can do without.
fn output_list(outputs: Vec<String>) -> String {
    let rest: String = outputs[1..].iter().map(|output| optional(&format!(", {output}"))).collect();
    format!("{}{rest}", outputs[0])
}
