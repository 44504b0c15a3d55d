//! The options of a sequence.

use crate::error::{Result, error};
use crate::syntax::TokenKind;
use crate::syntax::ast::SequenceOptions;
use crate::syntax::cursor::Cursor;
use crate::types::{self, Kind, Style};

impl Cursor<'_> {
    pub(super) fn sequence_options(&mut self, identity: bool) -> Result<Box<SequenceOptions>> {
        let mut options = Box::default();
        while self.sequence_option(&mut options, identity)? {}
        Ok(options)
    }

    /// Returns whether there was one.
    pub(super) fn sequence_option(
        &mut self,
        options: &mut SequenceOptions,
        identity: bool,
    ) -> Result<bool> {
        self.refuse("sequence option", &["logged", "unlogged"])?;
        let at = self.offset(self.next);
        let repeated = if self.eat("as") {
            options.kind.replace(self.type_name()?.kind).is_some() || identity
        } else if self.eat_any(&["increment by", "increment"]) {
            options.increment.replace(self.signed_integer()?).is_some()
        } else if self.eat("minvalue") {
            options.min.replace(Some(self.signed_integer()?)).is_some()
        } else if self.eat("maxvalue") {
            options.max.replace(Some(self.signed_integer()?)).is_some()
        } else if self.eat("no minvalue") {
            options.min.replace(None).is_some()
        } else if self.eat("no maxvalue") {
            options.max.replace(None).is_some()
        } else if self.eat_any(&["start with", "start"]) {
            options.start.replace(self.signed_integer()?).is_some()
        } else if self.eat("restart") {
            let given = self.eat("with") || self.at_number();
            options.restart.replace(given.then(|| self.signed_integer()).transpose()?).is_some()
        } else if self.eat("cache") {
            options.cache.replace(self.signed_integer()?).is_some()
        } else if self.eat("cycle") {
            options.cycles.replace(true).is_some()
        } else if self.eat("no cycle") {
            options.cycles.replace(false).is_some()
        } else if !identity && self.eat("owned by") {
            let parts = Some(self.dotted()?).filter(|parts| parts[..] != ["none"]);
            options.owner.replace(parts).is_some()
        } else if identity && self.eat("sequence name") {
            options.name.replace(self.dotted()?).is_some()
        } else {
            return Ok(false);
        };
        if repeated {
            return Err(error!(SYNTAX_ERROR, "conflicting or redundant options").at(at));
        }
        Ok(true)
    }

    fn at_number(&self) -> bool {
        let at = self.next + usize::from(self.sees_any(&["+", "-"]));
        matches!(self.kind(at), Some(TokenKind::Int4 | TokenKind::Int8 | TokenKind::Number))
    }

    fn signed_integer(&mut self) -> Result<i64> {
        if !self.at_number() {
            return Err(self.unexpected());
        }
        let text = self.option_value()?;
        Ok(types::parse(Kind::Int8, &text, &Style::DEFAULT)?.as_int().unwrap_or_default())
    }

    fn dotted(&mut self) -> Result<Vec<String>> {
        let mut parts = vec![self.word()?];
        while self.eat(".") {
            parts.push(self.label()?.name);
        }
        Ok(parts)
    }
}
