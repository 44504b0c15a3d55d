//! Parses `COPY`, from after its first word.

use super::TokenKind;
use super::ast::{CopyFrom, Ident};
use super::cursor::Cursor;
use crate::error::{Result, error, unsupported};
use crate::types::parse_bool;

type CopyOption = (Ident, Option<String>);

impl Cursor<'_> {
    pub fn copy(&mut self) -> Result<CopyFrom> {
        self.refuse("COPY", &["binary"])?;
        if self.sees("(") {
            return Err(self.missing("COPY of a query"));
        }
        let (table, columns) = (self.name()?, self.column_list()?);
        self.refuse("COPY", &["to"])?;
        self.expect("from")?;
        if self.sees("program") || self.kind(self.next) == Some(TokenKind::String) {
            return Err(self.missing("COPY from a file or a program; use COPY FROM STDIN"));
        }
        self.expect("stdin")?;
        self.refuse("COPY ...", &["using", "delimiters"])?;
        self.eat("with");
        let options = match self.sees("(") {
            true => self.parenthesized(Self::copy_option)?,
            false => self.bare_copy_options()?,
        };
        self.refuse("COPY ...", &["where"])?;

        let mut copy =
            CopyFrom { table, columns, delimiter: b'\t', null: "\\N".into(), freeze: false };
        for (nth, (option, value)) in options.iter().enumerate() {
            if options[..nth].iter().any(|(earlier, _)| earlier.name == option.name) {
                return Err(error!(SYNTAX_ERROR, "conflicting or redundant options").at(option.at));
            }
            apply(&mut copy, &option.name, value.as_deref())
                .map_err(|error| error.at(option.at))?;
        }
        let problem = match copy.delimiter {
            b'\n' | b'\r' | b'\\' | b'.' | b'a'..=b'z' | b'0'..=b'9' => {
                "COPY delimiter cannot be that character"
            }
            _ if copy.null.contains(['\n', '\r']) => {
                "COPY null representation cannot hold a line break"
            }
            byte if copy.null.as_bytes().contains(&byte) => {
                "COPY delimiter must not appear in the NULL specification"
            }
            _ => return Ok(copy),
        };
        Err(error!(INVALID_PARAMETER_VALUE, "{problem}"))
    }

    fn copy_option(&mut self) -> Result<CopyOption> {
        self.refuse("COPY option", &["force_quote", "force_not_null", "force_null"])?;
        let name = self.label()?;
        Ok((name, (!self.sees_any(&[",", ")"])).then(|| self.option_value()).transpose()?))
    }

    /// The older syntax, with no parentheses.
    fn bare_copy_options(&mut self) -> Result<Vec<CopyOption>> {
        let mut options = Vec::new();
        loop {
            self.refuse(
                "COPY option",
                &["binary", "csv", "header", "quote", "escape", "force", "encoding"],
            )?;
            if self.sees("freeze") {
                options.push((self.label()?, None));
            } else if self.sees_any(&["delimiter", "null"]) {
                let name = self.label()?;
                self.eat("as");
                options.push((name, Some(self.string()?)));
            } else {
                return Ok(options);
            }
        }
    }
}

fn apply(copy: &mut CopyFrom, option: &str, value: Option<&str>) -> Result<()> {
    match (option, value) {
        ("format", Some("text")) => {}
        ("format", Some(format @ ("csv" | "binary"))) => {
            return Err(unsupported!("COPY format {format}"));
        }
        ("format", Some(format)) => {
            return Err(error!(INVALID_PARAMETER_VALUE, "COPY format \"{format}\" not recognized"));
        }
        ("freeze", _) => {
            copy.freeze = value
                .map_or(Some(true), parse_bool)
                .ok_or_else(|| error!(SYNTAX_ERROR, "freeze requires a Boolean value"))?;
        }
        ("delimiter", Some(delimiter)) if delimiter.len() == 1 => {
            copy.delimiter = delimiter.as_bytes()[0]
        }
        ("delimiter", Some(_)) => {
            return Err(unsupported!("a COPY delimiter that is not one byte"));
        }
        ("null", Some(null)) => copy.null = null.into(),
        ("format" | "delimiter" | "null", None) => {
            return Err(error!(SYNTAX_ERROR, "{option} requires a parameter"));
        }
        (
            "header" | "quote" | "escape" | "default" | "encoding" | "on_error" | "reject_limit"
            | "log_verbosity",
            _,
        ) => return Err(unsupported!("COPY option {}", option.to_uppercase())),
        _ => return Err(error!(SYNTAX_ERROR, "option \"{option}\" not recognized")),
    }
    Ok(())
}
