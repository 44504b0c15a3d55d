//! Makes a script that shows a difference as small as it can, and writes it out.

use std::fmt::Write;
use std::time::Instant;

use crate::generate;
use crate::rig::{Difference, Rig};
use crate::statement::{CLOSE, Form, OPEN, OPTIONAL, Role, Statement, node};

/// Describes a difference in the last statement of a script. Stops reducing at the deadline.
pub fn report(
    rig: &mut Rig,
    script: &[Statement],
    difference: Box<Difference>,
    deadline: Instant,
) -> String {
    let (last, before) = script.split_last().unwrap();
    let mut case = Case { rig, before: before.to_vec(), last: last.clone(), difference, deadline };
    let changes = before.iter().filter(|statement| !is_query(statement)).cloned().collect();
    if !case.try_before(Vec::new()) {
        case.try_before(changes);
    }
    case.simplify_last();
    case.drop_statements();
    case.simplify_last();
    case.describe()
}

fn is_query(statement: &Statement) -> bool {
    statement.role == Role::Read || statement.text.starts_with("SELECT * FROM")
}

struct Case<'a> {
    rig: &'a mut Rig,
    before: Vec<Statement>,
    last: Statement,
    difference: Box<Difference>,
    deadline: Instant,
}

impl Case<'_> {
    fn has_time(&self) -> bool {
        Instant::now() < self.deadline
    }

    /// Starts afresh, and returns whether the servers still hold the same after the statements.
    fn replay(rig: &mut Rig, statements: &[Statement]) -> bool {
        rig.reset();
        statements.iter().all(|statement| {
            rig.compare(statement).is_ok() || matches!(statement.role, Role::Read | Role::Index)
        })
    }

    /// Takes `last` as the last statement if it shows the same difference.
    fn try_last(&mut self, last: Statement) -> bool {
        match self.rig.compare(&last) {
            Err(difference) if difference.summary == self.difference.summary => {
                (self.last, self.difference) = (last, difference);
                true
            }
            _ => false,
        }
    }

    fn try_before(&mut self, before: Vec<Statement>) -> bool {
        let shows =
            self.has_time() && Self::replay(self.rig, &before) && self.try_last(self.last.clone());
        if shows {
            self.before = before;
        }
        shows
    }

    /// Leaves out runs of statements, of half the length each time.
    fn drop_statements(&mut self) {
        let mut length = self.before.len();
        while length > 1 {
            length = length.div_ceil(2);
            let mut end = self.before.len();
            while end > 0 && self.has_time() {
                let start = end.saturating_sub(length);
                self.try_before([&self.before[..start], &self.before[end..]].concat());
                end = start;
            }
        }
    }

    fn simplify_last(&mut self) {
        // With two errors, a simpler statement would no longer be the sum of its parts.
        let Difference { expected, found, .. } = &*self.difference;
        if expected.error.is_some() && found.error.is_some() && found.code() != Some("0A000") {
            return;
        }
        // A query leaves the servers as they were, unless it ends one.
        let repeatable = self.last.role == Role::Read && !found.is_lost();
        let mut ready = false;
        let mut attempt = |case: &mut Self, last: Statement| {
            let shows = case.has_time()
                && (ready || Self::replay(case.rig, &case.before))
                && case.try_last(Statement { name: String::new(), ..last });
            ready = repeatable;
            shows
        };
        if self.last.form != Form::Plain {
            let plain = Statement { form: Form::Plain, ..self.last.clone() };
            attempt(self, plain);
        }
        let mut next = 0;
        while let Some(text) = simpler(&self.last.text).into_iter().nth(next) {
            let last = Statement { text, ..self.last.clone() };
            if !attempt(self, last) {
                next += 1;
            }
            if !self.has_time() {
                break;
            }
        }
    }

    fn describe(&self) -> String {
        let Difference { summary, side, expected, found, log } = &*self.difference;
        let mut text = format!("{summary}, {side}\n");
        if self.before.iter().any(|statement| statement.text.starts_with("BEGIN")) {
            text += "\\set ON_ERROR_ROLLBACK on\n";
        }
        if self.has_time() || self.before.len() < 30 {
            for statement in &self.before {
                writeln!(text, "{};", statement.plain(&statement.text)).unwrap();
            }
        } else {
            text += "-- Run this seed alone for the statements that lead up to it.\n";
        }
        writeln!(text, "{};", self.last.plain(&self.last.text)).unwrap();
        if self.last.form != Form::Plain {
            let (sql, literals) = self.last.prepared();
            let oids: Vec<_> = literals.iter().map(|literal| literal.oid()).collect();
            writeln!(text, "-- {:?}, with types {oids:?}, as: {sql}", self.last.form).unwrap();
        }
        for (who, answer, other) in [("expected", expected, found), ("found", found, expected)] {
            writeln!(text, "-- {who}: {answer}").unwrap();
            if answer.error.is_some() || other.error.is_some() {
                continue;
            }
            if (&answer.parameters, &answer.columns) != (&other.parameters, &other.columns) {
                writeln!(text, "--   from {:?} to {:?}", answer.parameters, answer.columns)
                    .unwrap();
            } else if let Some(row) =
                answer.rows.iter().skip(8).find(|row| !other.rows.contains(row))
            {
                writeln!(text, "--   and it alone has {}", answer.show(row)).unwrap();
            }
        }
        text + log
    }
}

/// The nodes of a text with their marks, each before those inside it.
fn nodes(text: &str) -> Vec<&str> {
    let (mut open, mut spans) = (Vec::new(), Vec::new());
    for (at, char) in text.char_indices() {
        match char {
            OPEN => open.push(at),
            CLOSE => spans.push((open.pop().unwrap(), at + CLOSE.len_utf8())),
            _ => {}
        }
    }
    spans.sort_unstable();
    spans.into_iter().map(|(start, end)| &text[start..end]).collect()
}

/// The texts that have one node left out, or replaced by a constant or by a node from inside it.
/// Copies change together, so that an output still matches its place in `GROUP BY` or `ORDER BY`.
fn simpler(text: &str) -> Vec<String> {
    let tag = |node: &str| node.chars().nth(1).unwrap();
    let mut texts = Vec::new();
    for outer in nodes(text) {
        let inside = &nodes(outer)[1..];
        if tag(outer) == OPTIONAL {
            texts.push(text.replace(outer, ""));
        } else if !inside.is_empty() {
            let constants = generate::constants(tag(outer));
            texts.extend(constants.iter().map(|sql| text.replace(outer, &node(tag(outer), sql))));
            for inner in inside.iter().filter(|inner| tag(inner) == tag(outer)) {
                texts.push(text.replace(outer, &format!("({inner})")));
            }
        }
    }
    texts
}
