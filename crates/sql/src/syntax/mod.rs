//! From text to [`ast`].
//!
//! One lexer serves the plan cache and the parser. The outline of each statement is read by a
//! cursor over its tokens, which hands queries, expressions and type names to `sqlparser` and
//! lowers what comes back.

pub(crate) mod ast;
mod copy;
mod cursor;
mod grammar;
mod keywords;
mod lexer;
pub(crate) mod literal;
mod lower_expr;
mod lower_query;
mod modify;
mod schema;
mod utility;

pub(crate) use keywords::quote;
pub(crate) use lexer::{Token, TokenKind, tokenize};
pub(crate) use schema::second_primary_key;

use crate::error::{Result, SqlState};
use cursor::Cursor;

/// A statement, and what must be looked up before it can be bound.
pub(crate) struct Parsed {
    pub statement: ast::Statement,
    /// The relations that a data statement names.
    pub relations: Vec<ast::Name>,
    /// The highest `$n`.
    pub parameters: usize,
    pub tokens: usize,
}

/// Parses every statement of a text.
///
/// A syntax error anywhere fails the whole text. Any other error belongs to its statement, and
/// ends the list, since nothing after it will run.
pub(crate) fn parse(text: &str) -> Result<Vec<Result<Parsed>>> {
    let mut tokens = Vec::new();
    tokenize(text, &mut tokens).map_err(|error| error.locate(text))?;
    let mut statements = Vec::new();
    for tokens in tokens.split(|token| token.text(text) == ";").filter(|part| !part.is_empty()) {
        match Cursor::new(text, tokens).parse().map_err(|error| error.locate(text)) {
            Err(error) if error.code() == SqlState::SYNTAX_ERROR => return Err(error),
            _ if matches!(statements.last(), Some(Err(_))) => {}
            result => statements.push(result),
        }
    }
    Ok(statements)
}
