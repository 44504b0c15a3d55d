//! Makes a script from a seed, without looking at any answer.
//!
//! SQL leaves some things to the plan. No statement made here depends on them:
//!
//! | Left to the plan | What is done about it |
//! |---|---|
//! | The order of rows | Rows are compared as a bag, and in order on the columns that are sorted. A `LIMIT` comes only after a total order |
//! | Which of two equal values stands for both, as with `1.0` and `1.00` | Such a value is *settled* to one form after it is grouped, sorted or made distinct |
//! | The rounding of a sum of floats | Only multiples of a quarter are summed, which is exact |
//! | Whether an expression is evaluated | Expressions are total: arithmetic takes *tame* values, far from any limit. One that can fail stands alone, as an output or an assigned value, where it is evaluated once for each row |
//! | Which row's fault comes first | The statement comes with its [`Parts`]. Another SQLSTATE passes only if PostgreSQL gives it for one of them |
//! | The order of updates to a unique key | Such a column is set to a constant, in one row, or to values that no updated row has |
//! | Which row of a join updates its target | At most one matches |
//! | What a failed insert takes from a sequence | The sequence is set before each insert that draws on it |

mod alter;
mod expr;
mod filter;
mod from;
mod query;
mod schema;
mod values;
mod write;

use std::collections::BTreeSet;
use std::mem;

use fastrand::Rng;

use self::expr::Template;
use self::from::Relation;
use self::schema::Table;
pub use self::schema::clean_up;
pub use self::values::{Literal, constants};
use crate::statement::{Form, Parts, Role, Statement};

/// The queries and changes of a script.
const STEPS: usize = 120;

pub fn script(seed: u64) -> Vec<Statement> {
    let mut generator = Generator { rng: Rng::with_seed(seed), ..Generator::default() };
    generator.templates = Template::all();
    // One script in eight has no tables, and is all about types and functions.
    if seed % 8 == 7 {
        (0..2 * STEPS).for_each(|_| generator.calculation());
    } else {
        generator.schema();
        (0..STEPS).for_each(|_| generator.step());
    }
    generator.script
}

#[derive(Default)]
struct Generator {
    rng: Rng,
    templates: Vec<Template>,
    tables: Vec<Table>,
    script: Vec<Statement>,
    /// Runs of statements that are still sound under the present schema.
    repeatable: Vec<Vec<Statement>>,
    /// For the names of columns, indexes and constraints.
    names: usize,
    draft: Draft,
}

/// The statement that is being made.
#[derive(Default)]
struct Draft {
    literals: Vec<Literal>,
    features: BTreeSet<&'static str>,
    /// How many relations it reads, which bounds its cost and numbers their aliases.
    relations: usize,
    with: Vec<Relation>,
    sorted: usize,
    parts: Parts,
}

impl Generator {
    fn step(&mut self) {
        match self.rng.u32(..100) {
            0..3 => self.transaction(),
            3..6 => self.alter(),
            6..8 => self.change_indexes(),
            8..18 if !self.repeatable.is_empty() => self.repeat(),
            18..38 => self.remember(Self::write),
            38..44 => self.remember(Self::calculation),
            _ => self.remember(Self::query),
        }
    }

    fn remember(&mut self, make: fn(&mut Self)) {
        let start = self.script.len();
        make(self);
        self.repeatable.push(self.script[start..].to_vec());
    }

    /// An earlier statement with other literals, which finds its plan prepared or cached.
    fn repeat(&mut self) {
        for mut statement in self.repeatable[self.rng.usize(..self.repeatable.len())].clone() {
            statement.literals.iter_mut().for_each(|literal| literal.draw(&mut self.rng));
            statement.features.insert("plan used again");
            self.script.push(statement);
        }
    }

    fn transaction(&mut self) {
        let begin = self.pick(&["BEGIN", "BEGIN", "BEGIN ISOLATION LEVEL SERIALIZABLE"]);
        self.command("transaction", begin.to_owned());
        let at_begin = self.tables.clone();
        self.write();
        if self.chance(40) {
            self.command("savepoint", "SAVEPOINT a".to_owned());
            if begin == "BEGIN" && self.chance(50) {
                self.alter();
            }
            self.write();
            self.query();
            self.command("savepoint", "ROLLBACK TO a".to_owned());
            self.tables = at_begin;
        }
        self.write();
        self.query();
        let end = self.pick(&["COMMIT", "ROLLBACK"]);
        self.command("transaction", end.to_owned());
        (0..self.tables.len()).for_each(|table| self.audit(table));
    }

    /// Ends the draft as a statement in any form.
    fn emit(&mut self, role: Role, text: String) {
        let form = self.pick(&[Form::Plain, Form::Plain, Form::Prepared, Form::Binary]);
        self.emit_as(role, form, text);
    }

    fn emit_as(&mut self, role: Role, form: Form, text: String) {
        let Draft { literals, features, sorted, parts, .. } = mem::take(&mut self.draft);
        let name = format!("s{}", self.script.len());
        self.script.push(Statement { text, literals, role, form, name, sorted, parts, features });
    }

    /// A statement that takes no parameters.
    fn command(&mut self, feature: &'static str, text: String) {
        self.note(feature);
        self.emit_as(Role::Write, Form::Plain, text);
    }

    fn audit(&mut self, table: usize) {
        let text = format!("SELECT * FROM {}", self.tables[table].name);
        self.emit_as(Role::Chore, Form::Plain, text);
    }

    fn note(&mut self, feature: &'static str) {
        self.draft.features.insert(feature);
    }

    fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }

    fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.rng.usize(..items.len())].clone()
    }

    fn pick_where<T: Clone>(&mut self, items: &[T], fits: impl Fn(&T) -> bool) -> Option<T> {
        let fitting: Vec<&T> = items.iter().filter(|item| fits(item)).collect();
        self.rng.choice(fitting).cloned()
    }

    /// Between one and `most` different items, if there are any.
    fn some<T: Clone>(&mut self, items: &[T], most: usize) -> Vec<T> {
        let mut items = items.to_vec();
        self.rng.shuffle(&mut items);
        items.truncate(self.rng.usize(1..=most));
        items
    }

    fn fresh(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }
}

fn list<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
