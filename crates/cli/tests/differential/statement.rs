//! A generated statement: text with marks in it, and the literals that the marks stand for.
//!
//! A literal is written out or sent as a parameter. A *node* brackets a part that can be made
//! simpler without making the answer depend on the plan, and begins with a tag for its type.

use std::collections::BTreeSet;

use crate::generate::Literal;

pub const OPEN: char = '⟦';
pub const CLOSE: char = '⟧';
/// The tag of a node that can be left out.
pub const OPTIONAL: char = '?';
/// On either side of a literal's index.
const LITERAL: char = '§';

/// Where a [`Parts::Rows`] text takes a row's `ctid`.
pub const ROW: &str = "¤";

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Read,
    Write,
    /// Makes or drops an index that is not unique. One server never sees it.
    Index,
    /// Compared like the others, but not counted: it loads a table, or reads one back.
    Chore,
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Form {
    Plain,
    Prepared,
    /// Prepared, with its results and its typed parameters in binary.
    Binary,
}

/// How to do a statement's work one row at a time, which shows every fault that it could meet first.
#[derive(Clone, Default)]
pub enum Parts {
    #[default]
    Whole,
    Each(Vec<String>),
    Rows {
        table: String,
        text: String,
    },
}

#[derive(Clone)]
pub struct Statement {
    pub text: String,
    pub literals: Vec<Literal>,
    pub role: Role,
    pub form: Form,
    /// Statements with one name differ only in their literals, and are prepared once.
    pub name: String,
    /// How many columns, from the first, must come in the same order.
    pub sorted: usize,
    pub parts: Parts,
    pub features: BTreeSet<&'static str>,
}

pub fn literal_mark(index: usize) -> String {
    format!("{LITERAL}{index}{LITERAL}")
}

pub fn node(tag: char, text: &str) -> String {
    format!("{OPEN}{tag}{text}{CLOSE}")
}

pub fn optional(text: &str) -> String {
    node(OPTIONAL, text)
}

impl Statement {
    /// The text, or that of one of its parts, with the literals written out.
    pub fn plain(&self, text: &str) -> String {
        render(text, |index| self.literals[index].sql())
    }

    /// The text with parameters, and their values.
    pub fn prepared(&self) -> (String, Vec<&Literal>) {
        let mut used = Vec::new();
        let sql = render(&self.text, |index| {
            if !used.contains(&index) {
                used.push(index);
            }
            format!("${}", used.iter().take_while(|other| **other != index).count() + 1)
        });
        (sql, used.into_iter().map(|index| &self.literals[index]).collect())
    }
}

fn render(text: &str, mut literal: impl FnMut(usize) -> String) -> String {
    let mut sql = String::new();
    let mut chars = text.chars();
    while let Some(char) = chars.next() {
        match char {
            OPEN => drop(chars.next()),
            CLOSE => {}
            LITERAL => {
                let index: String = chars.by_ref().take_while(|char| *char != LITERAL).collect();
                sql += &literal(index.parse().unwrap());
            }
            _ => sql.push(char),
        }
    }
    sql
}
