//! `COPY`'s text format: a row a line, a delimiter between fields, and backslash escapes.

use std::ops::Range;

use memchr::memchr3;

use crate::catalog::TableDef;
use crate::error::{Result, error};
use crate::memory::Meter;
use crate::storage::row;
use crate::syntax::literal::byte_escape;
use crate::types::{self, Coercion, Style, Type, Value};

/// Escapes can make a line longer than the row that it stands for.
const MAX_LINE_LEN: usize = 2 * quietline::MAX_VALUE_LEN;

/// Splits data into lines, wherever its batches happen to end.
#[derive(Default)]
pub(super) struct Lines {
    /// The first line decides how all of them end.
    ending: Option<&'static [u8]>,
    /// How much of an unfinished line has been searched.
    searched: usize,
    /// Set by the line `\.`, after which all data is dropped.
    ended: bool,
}

impl Lines {
    /// Takes the next line, without its ending. Unless `input` is the `last`, it must be whole.
    #[inline]
    pub fn next<'a>(&mut self, input: &mut &'a [u8], last: bool) -> Result<Option<&'a [u8]>> {
        if self.ended {
            *input = &[];
        }
        let mut at = std::mem::take(&mut self.searched);
        let ending: &'static [u8] = loop {
            at += memchr3(b'\n', b'\r', b'\\', &input[at..]).unwrap_or(input.len() - at);
            match input[at..] {
                [] | [b'\r' | b'\\'] | [b'\\', b'.'] if !last => return self.wait(at),
                [] if at == 0 => return Ok(None),
                [] => break b"",
                [b'\\', b'.', b'\r'] if !last => return self.wait(at),
                [b'\\', b'.', b'\n' | b'\r', ..] if at == 0 => {
                    if !input[2..].starts_with(self.ending.unwrap_or_default()) {
                        return Err(error!(
                            BAD_COPY_FORMAT,
                            "end-of-copy marker does not match previous newline style"
                        ));
                    }
                    (self.ended, *input) = (true, &[]);
                    return Ok(None);
                }
                [b'\\', b'.', ..] => {
                    return Err(error!(
                        BAD_COPY_FORMAT,
                        "end-of-copy marker is not alone on its line"
                    ));
                }
                [b'\\', ..] => at = input.len().min(at + 2),
                [b'\r', b'\n', ..] if self.ending != Some(b"\r") => break b"\r\n",
                [b'\r', ..] => break b"\r",
                _ => break b"\n",
            }
        };
        if !ending.is_empty() && *self.ending.get_or_insert(ending) != ending {
            let (name, escape) =
                if ending == b"\n" { ("newline", 'n') } else { ("carriage return", 'r') };
            return Err(error!(BAD_COPY_FORMAT, "literal {name} found in data")
                .with_hint(format!("Write it as \"\\{escape}\".")));
        }
        let line = &input[..at];
        *input = &input[at + ending.len()..];
        Ok(Some(line))
    }

    fn wait<T>(&mut self, searched: usize) -> Result<Option<T>> {
        if searched > MAX_LINE_LEN {
            return Err(error!(LIMIT_EXCEEDED, "a line is longer than {MAX_LINE_LEN} bytes"));
        }
        self.searched = searched;
        Ok(None)
    }
}

/// Turns lines into encoded rows.
pub(super) struct Decoder {
    pub style: Style,
    /// The column that each field is for.
    positions: Vec<usize>,
    /// Whether those are all the columns, in order.
    in_order: bool,
    delimiter: u8,
    null: String,
    unescaped: Vec<u8>,
    /// The encoded fields in the line's order, and where each column's is.
    fields: Vec<u8>,
    spans: Vec<Range<usize>>,
    row: Vec<u8>,
}

impl Decoder {
    pub fn new(def: &TableDef, positions: Vec<usize>, delimiter: u8, null: &str) -> Self {
        let in_order = positions.iter().copied().eq(0..def.columns.len());
        let (spans, null) = (vec![0..0; def.columns.len()], null.into());
        let (unescaped, fields, row) = Default::default();
        Self {
            style: Style::DEFAULT,
            positions,
            in_order,
            delimiter,
            null,
            unescaped,
            fields,
            spans,
            row,
        }
    }

    /// An error's context, if it has one, is what follows the line's number.
    #[inline]
    pub fn decode(&mut self, def: &TableDef, line: &[u8], meter: &Meter) -> Result<&[u8]> {
        let text = types::utf8(line)?;
        // No field grows by more than an interval does from `0`, but for a `numeric` with an exponent.
        let most = line.len() + 20 * def.columns.len();
        self.fields.clear();
        meter.room(&mut self.fields, most)?;
        // Where the next field starts. Past the end of the line, there is none.
        let mut start = usize::from(self.positions.is_empty() && line.is_empty());
        for &position in &self.positions {
            let column = &def.columns[position];
            if start > line.len() {
                return Err(error!(BAD_COPY_FORMAT, "missing data for column \"{}\"", column.name));
            }
            let (mut end, mut escaped) = (start, false);
            while let Some(&byte) = line.get(end).filter(|&&byte| byte != self.delimiter) {
                escaped |= byte == b'\\';
                end += 1 + usize::from(byte == b'\\');
            }
            let field = &text[start..end.min(line.len())];
            start += field.len() + 1;

            let from = self.fields.len();
            let encoded = if field == self.null {
                row::put_value(&Value::Null, &mut self.fields);
                Ok(())
            } else if escaped {
                self.unescaped.clear();
                meter.room(&mut self.unescaped, field.len())?;
                unescape(field.as_bytes(), &mut self.unescaped).and_then(|field| {
                    encode(field, column.ty, &self.style, meter, &mut self.fields)
                })
            } else {
                encode(field, column.ty, &self.style, meter, &mut self.fields)
            };
            encoded.map_err(|error| {
                let shown = &field[..field.floor_char_boundary(100)];
                error.with_context(format!(", column {}: \"{shown}\"", column.name))
            })?;
            self.spans[position] = from..self.fields.len();
        }
        if start <= line.len() {
            return Err(error!(BAD_COPY_FORMAT, "extra data after last expected column"));
        } else if self.in_order {
            return Ok(&self.fields);
        }
        self.row.clear();
        meter.room(&mut self.row, self.fields.len() + self.spans.len())?;
        for span in &self.spans {
            match span.is_empty() {
                true => row::put_value(&Value::Null, &mut self.row),
                false => self.row.extend_from_slice(&self.fields[span.clone()]),
            }
        }
        Ok(&self.row)
    }
}

#[inline]
fn encode(text: &str, ty: Type, style: &Style, meter: &Meter, out: &mut Vec<u8>) -> Result<()> {
    let value = types::fit(types::parse(ty, text, style)?, ty, Coercion::Assignment)?;
    if let Value::Numeric(wide) = &value {
        meter.room(out, wide.len() + 20)?;
    }
    row::put(&value, ty, out);
    Ok(())
}

fn unescape<'a>(mut field: &[u8], out: &'a mut Vec<u8>) -> Result<&'a str> {
    while let Some(&byte) = field.split_off_first() {
        match byte {
            b'\\' => field = byte_escape(field, out),
            _ => out.push(byte),
        }
    }
    types::utf8(out)
}
