//! Parses an expression on its own, and finds the sequences that a text names in strings.

use super::ast::{Expr, Name};
use super::cursor::Cursor;
use super::{Token, TokenKind, literal, tokenize, tree_bytes};
use crate::error::Result;
use crate::memory::Meter;

/// A default or a check.
pub(crate) struct Expression {
    pub expr: Expr,
    pub tokens: Vec<Token>,
    /// The sequences that it names.
    pub relations: Vec<Name>,
    /// What has been claimed for it.
    pub bytes: usize,
}

pub(crate) fn parse_expression(text: &str, meter: &Meter) -> Result<Expression> {
    let (before, mut tokens) = (meter.counted(), Vec::new());
    tokenize(text, &mut tokens, |tokens| meter.room(tokens, 1))?;
    meter.claim(tokens.iter().map(tree_bytes).sum())?;
    let mut cursor = Cursor::new(text, &tokens, meter);
    let expr = cursor.expr()?;
    if !cursor.at_end() {
        return Err(cursor.unexpected());
    }
    cursor.note_quoted_relations();
    let relations = cursor.relations;
    Ok(Expression { expr, tokens, relations, bytes: meter.counted() - before })
}

impl Cursor<'_> {
    /// Lists the relations in calls such as `nextval('s')`, to be looked up with the others.
    pub fn note_quoted_relations(&mut self) {
        for at in (0..self.tokens.len()).filter(|&at| self.tokens[at].kind == TokenKind::String) {
            let opens = |&before: &usize| self.spells(before, "(") || self.spells(before, "cast");
            let Some(callee) = (0..at).rev().find(|before| !opens(before)).filter(|&c| c + 1 < at)
            else {
                continue;
            };
            let is =
                |function| self.spelling(callee).trim_matches('"').eq_ignore_ascii_case(function);
            let owns = is("pg_get_serial_sequence");
            if (owns || ["nextval", "currval", "setval"].into_iter().any(is))
                && let Ok(text) = literal::string(self.spelling(at))
                && let Ok(name) = literal::relation_name(&text, self.offset(at))
            {
                self.targets.extend(owns.then_some((name.at, false)));
                self.relations.push(name);
            }
        }
    }
}
