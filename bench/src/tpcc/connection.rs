//! A client that sends prepared statements in batches, with values as text.
//!
//! It shares the cores with the server, so it does little: a write and a read for each batch.

use std::fmt::{self, Display, Write as _};
use std::io::{Read, Write};
use std::net::Shutdown;
use std::ops::Range;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Result, anyhow, ensure};
use bytes::BytesMut;
use fallible_iterator::FallibleIterator;
use postgres_protocol::IsNull;
use postgres_protocol::message::backend::{DataRowBody, ErrorResponseBody, Message};
use postgres_protocol::message::frontend;

/// An error from the server.
#[derive(Debug)]
pub(super) struct Refusal {
    code: String,
    message: String,
}

impl Refusal {
    fn read(body: &ErrorResponseBody) -> Result<Self> {
        let field = |name: u8| -> Result<String> {
            let field = body.fields().find(|field| Ok(field.type_() == name))?;
            Ok(String::from_utf8_lossy(field.context("an error lacks a field")?.value_bytes())
                .into())
        };
        Ok(Self { code: field(b'C')?, message: field(b'M')? })
    }

    /// Whether the transaction lost to another, and can be tried again.
    pub fn is_conflict(&self) -> bool {
        matches!(self.code.as_str(), "40001" | "40P01")
    }
}

impl Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.code, self.message)
    }
}

impl std::error::Error for Refusal {}

pub(super) struct Row(DataRowBody);

impl Row {
    fn range(&self, column: usize) -> Result<Option<Range<usize>>> {
        self.0.ranges().nth(column)?.context("a row lacks a column")
    }

    pub fn is_null(&self, column: usize) -> Result<bool> {
        Ok(self.range(column)?.is_none())
    }

    pub fn text(&self, column: usize) -> Result<&str> {
        Ok(str::from_utf8(&self.0.buffer()[self.range(column)?.context("a value is NULL")?])?)
    }

    pub fn get<T: FromStr>(&self, column: usize) -> Result<T> {
        let text = self.text(column)?;
        text.parse().map_err(|_| anyhow!("cannot read the value {text:?}"))
    }
}

/// What one statement of a batch gave.
pub(super) struct Reply {
    pub rows: Vec<Row>,
    /// The rows that it returned or changed.
    pub count: u64,
}

impl Reply {
    pub fn row(&self) -> Result<&Row> {
        ensure!(self.rows.len() == 1, "{} rows came in place of one", self.rows.len());
        Ok(&self.rows[0])
    }
}

pub(super) struct Connection {
    stream: UnixStream,
    input: BytesMut,
    output: BytesMut,
    chunk: Box<[u8]>,
}

impl Connection {
    pub fn open(socket: &Path) -> Result<Self> {
        let mut connection = Self {
            stream: UnixStream::connect(socket)?,
            input: BytesMut::new(),
            output: BytesMut::new(),
            chunk: vec![0; 64 << 10].into(),
        };
        frontend::startup_message([("user", "postgres")], &mut connection.output)?;
        connection.replies().map(|_| connection)
    }

    /// Runs a text as a simple query.
    pub fn run(&mut self, sql: &str) -> Result<Vec<Reply>> {
        frontend::query(sql, &mut self.output)?;
        self.replies().with_context(|| sql.lines().next().unwrap_or_default().to_owned())
    }

    pub fn prepare(&mut self, name: &str, sql: &str) -> Result<()> {
        frontend::parse(name, sql, [], &mut self.output)?;
        self.send().map(drop).with_context(|| format!("cannot prepare {name}"))
    }

    /// Adds a prepared statement to the batch.
    pub fn queue(&mut self, name: &str, values: &[&dyn Display]) -> Result<()> {
        let write = |value: &&dyn Display, buffer: &mut BytesMut| {
            write!(buffer, "{value}")?;
            Ok(IsNull::No)
        };
        frontend::bind("", name, [], values, write, [], &mut self.output)
            .map_err(|_| anyhow!("cannot write the values of {name}"))?;
        Ok(frontend::execute("", 0, &mut self.output)?)
    }

    /// Sends the batch, and returns a reply for each of its statements.
    pub fn send(&mut self) -> Result<Vec<Reply>> {
        frontend::sync(&mut self.output);
        self.replies()
    }

    /// Loads a table. `rows` hands each line of `COPY`'s text to the function that it is given.
    pub fn copy(
        &mut self,
        table: &str,
        rows: impl FnOnce(&mut dyn FnMut(fmt::Arguments) -> Result<()>) -> Result<()>,
    ) -> Result<()> {
        frontend::query(
            &format!("COPY {table} FROM STDIN WITH (FREEZE ON, DELIMITER '|')"),
            &mut self.output,
        )?;
        let mut text = String::new();
        rows(&mut |row| {
            writeln!(text, "{row}")?;
            if text.len() > 60_000 {
                frontend::CopyData::new(text.as_bytes())?.write(&mut self.output);
                text.clear();
                self.flush()?;
            }
            Ok(())
        })?;
        frontend::CopyData::new(text.as_bytes())?.write(&mut self.output);
        frontend::copy_done(&mut self.output);
        self.replies().map(drop).with_context(|| format!("cannot load {table}"))
    }

    pub fn hang_up(&self) {
        let _ = self.stream.shutdown(Shutdown::Both);
    }

    fn flush(&mut self) -> Result<()> {
        self.stream.write_all(&self.output)?;
        self.output.clear();
        Ok(())
    }

    fn replies(&mut self) -> Result<Vec<Reply>> {
        self.flush()?;
        let (mut replies, mut rows, mut refusal) = (Vec::new(), Vec::new(), None);
        loop {
            match Message::parse(&mut self.input)? {
                Some(Message::DataRow(row)) => rows.push(Row(row)),
                Some(Message::CommandComplete(body)) => {
                    let count = body.tag()?.rsplit(' ').next().and_then(|count| count.parse().ok());
                    replies
                        .push(Reply { rows: std::mem::take(&mut rows), count: count.unwrap_or(0) });
                }
                Some(Message::ErrorResponse(body)) => refusal = Some(Refusal::read(&body)?),
                Some(Message::ReadyForQuery(_)) => {
                    return refusal.map_or(Ok(replies), |e| Err(e.into()));
                }
                Some(_) => {}
                None => {
                    let length = self.stream.read(&mut self.chunk)?;
                    if length == 0 {
                        return Err(refusal.map_or(anyhow!("the server hung up"), Into::into));
                    }
                    self.input.extend_from_slice(&self.chunk[..length]);
                }
            }
        }
    }
}
