//! Inserts, updates and deletes. Each is followed by a look at the tables that it can change.

use super::expr::{Expr, Level, Scope};
use super::from::From;
use super::schema::{Column, Table};
use super::values::{ID, Kind, Style};
use super::{Generator, list};
use crate::statement::{Form, Parts, Role, optional};

impl Generator {
    pub fn write(&mut self) {
        let table = self.rng.usize(..self.tables.len());
        let text = match self.rng.u32(..100) {
            0..35 => self.insert(table),
            35..45 => self.insert_select(table),
            45..85 => self.update(table),
            _ => self.delete(table),
        };
        self.emit(Role::Write, text);
        let mut changed = vec![table];
        for (child, Table { parent, .. }) in self.tables.iter().enumerate().skip(table + 1) {
            if parent.is_some_and(|parent| changed.contains(&parent)) {
                changed.push(child);
            }
        }
        changed.into_iter().for_each(|table| self.audit(table));
    }

    /// The columns that an insert names. If it draws on a sequence, that is set first.
    fn targets(&mut self, table: &Table) -> Vec<Column> {
        let mut columns = table.columns.clone();
        columns.retain(|column| column.not_null || self.chance(75));
        if let Some(sequence) = &table.sequence
            && columns.len() > 1
            && self.chance(60)
        {
            let text = format!("SELECT setval('{sequence}', {})", self.rng.u32(10..60));
            self.emit_as(Role::Chore, Form::Plain, text);
            self.note("serial, identity");
            columns.remove(0);
        }
        self.rng.shuffle(&mut columns);
        columns
    }

    fn insert(&mut self, table: usize) -> String {
        let table = self.tables[table].clone();
        let columns = self.targets(&table);
        self.note("INSERT");
        let conflict = self.on_conflict(&table);
        let rows: Vec<String> = (0..self.pick(&[1, 1, 2, 4]))
            .map(|_| self.row(&columns, conflict.is_empty()))
            .collect();
        let head = insert_into(&table, &columns);
        let tail = conflict + &self.returning(&table.scope("target"));
        self.draft.parts =
            Parts::Each(rows.iter().map(|row| format!("{head} VALUES {row}{tail}")).collect());
        format!("{head} VALUES {}{tail}", list(rows))
    }

    /// At most one of its values does not fit its column.
    fn row(&mut self, columns: &[Column], may_not_fit: bool) -> String {
        let unfit = (may_not_fit && self.chance(10)).then(|| self.rng.usize(..columns.len()));
        let values = columns.iter().enumerate().map(|(at, column)| match column.name.as_str() {
            _ if unfit == Some(at) && !column.of.unfit.is_empty() => {
                self.note("mistaken value");
                self.literal_from(column.of, column.of.unfit, Style::Untyped, 0).text
            }
            "id" if self.chance(50) => {
                self.literal_from(&ID, "18;19;20;22;23;24;26;27;28", Style::Natural, 0).text
            }
            "parent" => self.literal_from(&ID, "1;2;3;4;5;6;29", Style::Natural, 25).text,
            _ if !column.fixed && !column.not_null && self.chance(8) => "DEFAULT".to_owned(),
            _ => self.value(column, if column.not_null { 2 } else { 15 }).text,
        });
        format!("({})", list(values))
    }

    fn insert_select(&mut self, table: usize) -> String {
        let table = self.tables[table].clone();
        let columns = self.targets(&table);
        self.note("INSERT … SELECT");
        let mut from = self.from(2);
        self.restrict(&mut from, 50);
        // The rows come in a total order, which decides what conflicts and what a sequence gives.
        let outputs =
            list(columns.iter().map(|column| self.fitting(column, &from.scope).settled()));
        let order = list(1..=columns.len());
        let head = format!(
            "{} SELECT {outputs}{} ORDER BY {order}",
            insert_into(&table, &columns),
            from.clauses()
        );
        let tail = self.on_conflict(&table) + &self.returning(&table.scope("target"));
        let rows = self.rng.u32(1..4);
        self.draft.parts = Parts::Each(
            (0..rows).map(|row| format!("{head} LIMIT 1 OFFSET {row}{tail}")).collect(),
        );
        format!("{head} LIMIT {rows}{tail}")
    }

    fn on_conflict(&mut self, table: &Table) -> String {
        if table.unique.is_empty() || self.chance(45) {
            return String::new();
        }
        let key = list(self.pick(&table.unique));
        let column = self.pick_where(&table.columns, |column| !table.is_unique(column));
        let Some(column) = column.filter(|_| self.chance(65)) else {
            self.note("ON CONFLICT DO NOTHING");
            return format!(
                " ON CONFLICT{} DO NOTHING",
                self.pick(&[String::new(), format!(" ({key})")])
            );
        };
        self.note("ON CONFLICT DO UPDATE");
        let scope = table.scope("target").with(&table.scope("excluded")).without_subqueries();
        let value =
            if self.chance(40) { column.item("excluded") } else { self.fitting(&column, &scope) };
        let filter = if self.chance(30) {
            format!(" WHERE {}", self.condition(&scope))
        } else {
            String::new()
        };
        format!(" ON CONFLICT ({key}) DO UPDATE SET {} = {value}{filter}", column.name)
    }

    fn returning(&mut self, scope: &Scope) -> String {
        if self.chance(60) {
            return String::new();
        }
        self.note("RETURNING");
        let sort = self.sort(scope);
        let output = self.expr(&scope.without_subqueries(), sort, 2);
        optional(&format!(" RETURNING {}, {output}", list(self.some(&scope.items, 3))))
    }

    /// A value that a column can hold, and that keeps a tame column tame however often it is assigned.
    fn fitting(&mut self, column: &Column, scope: &Scope) -> Expr {
        let tame = column.sort.kind.tame();
        let (level, form) = match (column.sort.kind, column.of.name) {
            (Kind::Int, _) => (Level::Multiply, "{} % 30"),
            (Kind::Num, _) => (Level::Multiply, "{} % 100"),
            (Kind::Text, "text") => (Level::Atom, "left({}, 10)"),
            (Kind::Text, _) => (Level::Atom, "left({}, 5)"),
            (Kind::Char, _) => (Level::Cast, "{}::char(3)"),
            (Kind::Bytes, _) => (Level::Atom, "substr({}, 1, 8)"),
            (Kind::Bool | Kind::Uuid, _) => return self.expr(scope, tame, 2),
            _ => return self.leaf(scope, tame),
        };
        Expr::apply(level, form, &[self.expr(scope, tame, 2)], tame)
    }

    fn update(&mut self, table: usize) -> String {
        self.note("UPDATE");
        let mut from = self.table(table);
        let (table, alias) = from.only.clone().unwrap();
        let mut scope = from.scope.clone();
        let mut source = String::new();
        let mut assignments = Vec::new();
        let mut free = table.columns.clone();
        match self.rng.u32(..100) {
            0..8 => {
                // Those that move end above all that start.
                self.note("update of a key");
                let id = free.remove(0).item(&alias);
                from.conditions.push(Expr::required(Level::Like, "{} BETWEEN 0 AND 29", &[id]));
                free.retain(|column| !table.is_unique(column));
                assignments.push(format!("id = {alias}.id + 30"));
            }
            8..30 => source = self.update_source(&mut from, &mut scope),
            _ => {}
        }
        let percent = if from.conditions.is_empty() { 90 } else { 40 };
        self.restrict(&mut from, percent);

        let mut may_fail = self.chance(25);
        for column in self.some(&free, 2) {
            let own = self.pick_where(&from.scope.items, |item| {
                item.sort.kind.family().contains(&column.sort.kind)
                    && (column.sort.wild || !column.sort.kind.any().wild)
            });
            let value = match own {
                _ if table.is_unique(&column) => {
                    self.note("update of a key");
                    self.value(&column, 5).text
                }
                _ if !column.fixed && self.chance(5) => "DEFAULT".to_owned(),
                Some(item) if may_fail => {
                    self.note("assignment cast");
                    may_fail = false;
                    item.text
                }
                _ if self.chance(30) => self.value(&column, 10).text,
                _ => self.fitting(&column, &scope).text,
            };
            assignments.push(format!("{} = {value}", column.name));
        }
        let head = format!("UPDATE {} SET {}{source}", from.text, list(assignments));
        self.finish_change(&from, &scope, &head)
    }

    /// A `FROM` that has at most one row for each of the target's.
    fn update_source(&mut self, from: &mut From, scope: &mut Scope) -> String {
        self.note("UPDATE … FROM");
        let other = self.rng.usize(..self.tables.len());
        let other = self.table(other);
        let (table, alias) = other.only.as_ref().unwrap();
        let own = self.pick_where(&from.scope.items, |item| item.sort.kind == Kind::Int).unwrap();
        let (text, items) = if table.keyed && table.unique[0].len() == 1 && self.chance(70) {
            (other.text.clone(), other.scope.items.clone())
        } else {
            let key =
                self.pick_where(&other.scope.items, |item| item.sort.kind == Kind::Int).unwrap();
            let text = format!(
                "(SELECT {key} AS id, count(*) AS n FROM {} GROUP BY 1) {alias}",
                other.text
            );
            let column = |name, sort| Expr::atom(format!("{alias}.{name}"), sort);
            (text, vec![column("id", key.sort), column("n", Kind::Int.tame())])
        };
        from.conditions.push(Expr::required(Level::Compare, "{} = {}", &[own, items[0].clone()]));
        scope.items.extend(items);
        format!(" FROM {text}")
    }

    fn delete(&mut self, table: usize) -> String {
        self.note("DELETE");
        let mut from = self.table(table);
        // Few rows go, so that later queries have some.
        let id = from.scope.items[0].clone();
        let few = match self.chance(50) {
            true => self.comparison(&id, "="),
            false => {
                Expr::test(Level::Compare, &format!("{{}} % 4 = {}", self.rng.u32(..4)), &[id])
            }
        };
        from.conditions.push(few);
        self.restrict(&mut from, 60);
        self.finish_change(&from, &from.scope, &format!("DELETE FROM {}", from.text))
    }

    fn finish_change(&mut self, from: &From, scope: &Scope, head: &str) -> String {
        let tail = self.returning(scope);
        self.by_rows(from, head, &tail);
        let filter = from.filter().map(|filter| format!(" WHERE {filter}"));
        format!("{head}{}{tail}", filter.unwrap_or_default())
    }
}

fn insert_into(table: &Table, columns: &[Column]) -> String {
    let names = list(columns.iter().map(|column| &column.name));
    format!("INSERT INTO {} AS target ({names})", table.name)
}
