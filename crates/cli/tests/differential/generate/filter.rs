//! Conditions: those that an index can serve, those on subqueries, and any others.

use super::expr::{Expr, Level, Scope};
use super::values::{Kind, Sort, Style, TEXT};
use super::{Generator, list};

const ORDERINGS: [&str; 4] = ["<", "<=", ">", ">="];

impl Generator {
    pub fn condition(&mut self, scope: &Scope) -> Expr {
        match self.rng.u32(..100) {
            0..22 if scope.subqueries && self.has_room() => self.subquery_test(scope),
            0..50 if !scope.items.is_empty() => self.simple_test(scope),
            50..58 => self.condition(scope).and(self.condition(scope)),
            58..74 => self.condition(scope).or(self.condition(scope)),
            _ => self.expr(scope, Kind::Bool.tame(), 2),
        }
    }

    pub fn simple_test(&mut self, scope: &Scope) -> Expr {
        let item = self.pick(&scope.items);
        self.range(&item)
    }

    /// A test of the optional side of an outer join, which its rows of NULLs may pass.
    pub fn padding_test(&mut self, scope: &Scope) -> Expr {
        self.note("test of a left join's NULLs");
        let item = self.pick(&scope.items);
        let is_null = Expr::test(Level::Is, "{} IS NULL", std::slice::from_ref(&item));
        match self.rng.u32(..6) {
            0..3 => is_null,
            3 => self.simple_test(scope).or(is_null),
            4 => Expr::test(Level::Is, "{} IS NOT TRUE", &[self.simple_test(scope)]),
            _ => {
                Expr::test(Level::Is, "{} IS DISTINCT FROM {}", &[item.clone(), self.bound(&item)])
            }
        }
    }

    /// Equality on the first columns of a key and a range on the next, or a page's worth after a row.
    pub fn key_test(&mut self, key: &[Expr]) -> Expr {
        if key.len() > 1 && self.chance(25) {
            self.note("row comparison");
            let bounds: Vec<_> = key.iter().map(|column| self.bound(column)).collect();
            let rows =
                [list(key), list(bounds)].map(|row| Expr::atom(format!("({row})"), key[0].sort));
            return Expr::test(
                Level::Compare,
                &format!("{{}} {} {{}}", self.pick(&ORDERINGS)),
                &rows,
            );
        }
        self.note("key range");
        let prefix = self.rng.usize(..key.len());
        let mut test = self.range(&key[prefix]);
        for column in key[..prefix].iter().rev() {
            let point = match self.chance(50) {
                true => self.comparison(column, "="),
                false => self.in_list(column, "IN"),
            };
            test = point.and(test);
        }
        if self.chance(25) {
            self.note("OR of ranges");
            test = test.or(self.key_test(key));
        }
        test
    }

    fn range(&mut self, item: &Expr) -> Expr {
        match self.rng.u32(..100) {
            0..12 => self.comparison(item, "="),
            12..18 => self.comparison(item, "<>"),
            18..32 => {
                let operator = self.pick(&["IN", "IN", "NOT IN"]);
                self.in_list(item, operator)
            }
            32..42 => {
                self.note("BETWEEN");
                let form = self.pick(&["{} BETWEEN {} AND {}", "{} NOT BETWEEN {} AND {}"]);
                Expr::test(Level::Like, form, &[item.clone(), self.bound(item), self.bound(item)])
            }
            42..50 => {
                let (above, below) = (self.pick(&[">", ">="]), self.pick(&ORDERINGS));
                self.comparison(item, above).and(self.comparison(item, below))
            }
            50..60 => {
                self.note("IS");
                let form = self.pick(&["{} IS NULL", "{} IS NOT NULL", "{} IS NOT NULL"]);
                Expr::test(Level::Is, form, std::slice::from_ref(item))
            }
            60..75 if matches!(item.sort.kind, Kind::Text | Kind::Char) => {
                self.note("LIKE, ILIKE");
                let pattern =
                    self.literal_from(&TEXT, "a%;ab%;a_%;%;é%;a;b%;a %", Style::Natural, 0);
                Expr::test(Level::Like, "{} LIKE {}", &[item.clone(), pattern])
            }
            _ => {
                let operator = self.pick(&ORDERINGS);
                self.comparison(item, operator)
            }
        }
    }

    pub fn comparison(&mut self, item: &Expr, operator: &str) -> Expr {
        self.note("comparison");
        let mut operands = [item.clone(), self.bound(item)];
        if self.chance(15) {
            operands.reverse();
        }
        Expr::test(Level::Compare, &format!("{{}} {operator} {{}}"), &operands)
    }

    fn in_list(&mut self, item: &Expr, operator: &str) -> Expr {
        self.note("IN list");
        let values: Vec<_> = (0..self.rng.u32(1..7)).map(|_| self.bound_like(item)).collect();
        let values = Expr::atom(list(values), item.sort);
        Expr::test(Level::Like, &format!("{{}} {operator} ({{}})"), &[item.clone(), values])
    }

    /// A literal to compare with, at times of another type that the column cannot hold.
    fn bound(&mut self, item: &Expr) -> Expr {
        if self.chance(75) {
            return self.bound_like(item);
        }
        self.note("mixed comparison");
        let kind = self.pick(item.sort.kind.family());
        let (of, style) = (self.type_of(kind), self.typed_style());
        self.literal(of, true, style)
    }

    fn bound_like(&mut self, item: &Expr) -> Expr {
        let (of, style) = match item.column {
            Some(of) if self.chance(40) => {
                self.note("untyped literal");
                (of, Style::Untyped)
            }
            Some(of) => (of, self.typed_style()),
            None => (self.type_of(item.sort.kind), self.typed_style()),
        };
        self.literal(of, item.sort.wild, style)
    }

    /// Equality of two items, one from each scope, if any can be compared.
    pub fn link(&mut self, left: &Scope, right: &Scope) -> Option<Expr> {
        let mixed = self.chance(15);
        let matches = |a: &Expr, b: &Expr| match mixed {
            true => a.sort.kind.family().contains(&b.sort.kind),
            false => a.sort.kind == b.sort.kind,
        };
        let a = self.pick_where(&left.items, |a| right.items.iter().any(|b| matches(a, b)))?;
        let b = self.pick_where(&right.items, |b| matches(&a, b))?;
        let form = self.pick(&["{} = {}", "{} = {}", "{} = {}", "{} = {}", "{} < {}", "{} >= {}"]);
        Some(Expr::test(Level::Compare, form, &[a, b]))
    }

    /// `FROM` and `WHERE` of a subquery, and its own columns.
    pub fn inner_rows(&mut self, outer: &Scope) -> (String, Scope) {
        // What is not a plain name may be an aggregate, or an expression that is grouped on.
        let mut outer = outer.clone();
        outer.items.retain(|item| !item.text.contains([' ', '(', ':']));
        let mut from = self.from(2);
        if self.chance(60)
            && let Some(link) = self.link(&from.scope, &outer)
        {
            self.note("correlated subquery");
            from.conditions.push(link);
        }
        if self.chance(40) {
            let condition = self.condition(&from.scope.with(&outer));
            from.conditions.push(condition);
        }
        (from.clauses(), from.scope)
    }

    fn subquery_test(&mut self, scope: &Scope) -> Expr {
        let (rows, inner) = self.inner_rows(scope);
        if self.chance(45) {
            self.note("EXISTS");
            let output = self.pick(&["1", "*"]);
            let exists = Expr::atom(format!("EXISTS (SELECT {output}{rows})"), Kind::Bool.tame());
            let form = self.pick(&[(Level::Atom, "{}"), (Level::Not, "NOT {}")]);
            return Expr::test(form.0, form.1, &[exists]);
        }
        self.note("IN subquery");
        let (sort, depth) = (self.sort(&inner), u32::from(self.chance(25)));
        let query = Expr::atom(format!("SELECT {}{rows}", self.expr(&inner, sort, depth)), sort);
        let form = self.pick(&["{} IN ({})", "{} NOT IN ({})"]);
        Expr::test(Level::Like, form, &[self.expr(scope, sort, depth), query])
    }

    /// A subquery that has at most one row.
    pub fn scalar_subquery(&mut self, scope: &Scope, sort: Sort) -> Expr {
        self.note("scalar subquery");
        let (rows, inner) = self.inner_rows(scope);
        let aggregate = if self.chance(65) { self.aggregate(&inner, sort) } else { None };
        let text = match aggregate {
            Some(aggregate) => format!("(SELECT {aggregate}{rows})"),
            None => {
                let output = self.expr(&inner, sort, 1).settled();
                format!("(SELECT {output}{rows} ORDER BY 1{} LIMIT 1)", self.direction())
            }
        };
        Expr::atom(text, sort).marked()
    }
}
