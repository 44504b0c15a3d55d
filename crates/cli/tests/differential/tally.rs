//! What a run has covered.

use std::collections::BTreeMap;
use std::fmt;

use crate::rig::Agreement;
use crate::statement::{Form, Role, Statement};

#[derive(Default)]
pub struct Tally {
    features: BTreeMap<&'static str, Count>,
    queries: Count,
    changes: Count,
    errors: BTreeMap<String, usize>,
    prepared: usize,
    /// The statements that only fill the tables, or read them back after a change.
    chores: usize,
    witnessed: usize,
}

#[derive(Default)]
struct Count {
    statements: usize,
    /// Those that returned or changed a row.
    with_rows: usize,
    failed: usize,
}

impl Tally {
    pub fn record(&mut self, statement: &Statement, agreement: &Agreement) {
        let answer = &agreement.answer;
        let rows = answer.tag.rsplit(' ').next().and_then(|count| count.parse::<u64>().ok());
        let add = |count: &mut Count| {
            count.statements += 1;
            count.with_rows += usize::from(answer.error.is_none() && rows > Some(0));
            count.failed += usize::from(answer.error.is_some());
        };
        match statement.role {
            Role::Chore => return self.chores += 1,
            Role::Read => add(&mut self.queries),
            Role::Write | Role::Index => add(&mut self.changes),
        }
        for feature in &statement.features {
            add(self.features.entry(feature).or_default());
        }
        if let Some(code) = answer.code() {
            *self.errors.entry(code.to_owned()).or_default() += 1;
        }
        self.prepared += usize::from(statement.form != Form::Plain);
        self.witnessed += usize::from(agreement.witnessed);
    }

    /// Agreement on errors and on empty results proves little.
    pub fn check(&self) {
        let Count { statements, with_rows, .. } = self.queries;
        assert!(with_rows * 3 > statements * 2, "{with_rows} of {statements} queries had rows");
        for (feature, count) in &self.features {
            let succeeded = count.failed < count.statements;
            assert!(succeeded || feature.starts_with("mistake"), "{feature} never succeeded");
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{:28}{:>11}{:>11}{:>11}", "feature", "statements", "with rows", "errors")?;
        let totals = [(&"all queries", &self.queries), (&"all changes", &self.changes)];
        for (name, Count { statements, with_rows, failed }) in self.features.iter().chain(totals) {
            writeln!(f, "{name:28}{statements:11}{with_rows:11}{failed:11}")?;
        }
        writeln!(f, "SQLSTATEs: {:?}", self.errors)?;
        write!(
            f,
            "{} statements agreed, {} of them prepared, and {} more that load or check tables. \
             In {}, another row's fault came first.",
            self.queries.statements + self.changes.statements,
            self.prepared,
            self.chores,
            self.witnessed
        )
    }
}
