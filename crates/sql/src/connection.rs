//! SQL from within a program, with no server and no async runtime.

use std::borrow::Cow;
use std::fmt::Write;
use std::path::Path;

use futures_lite::future::block_on;

use crate::error::{Notice, Result, error, unsupported};
use crate::output::{Column, Flow, Format, Row, Sink, Tag};
use crate::types::{self, Kind, Style};
use crate::{Budget, Context, Engine, Session};

/// The budget of [`Connection::open`].
const DEFAULT_MEMORY: usize = 256 << 20;

/// A session whose calls block. It stays on the thread that made it.
///
/// ```
/// # let directory = tempfile::tempdir().unwrap();
/// let mut db = quietline_sql::Connection::open(&directory)?;
/// db.execute("CREATE TABLE pets (name text PRIMARY KEY, legs int)", &[])?;
/// db.execute("INSERT INTO pets VALUES ($1, $2)", &[&"Rex", &4])?;
///
/// let rows = db.query("SELECT name, legs FROM pets WHERE legs > $1", &[&2])?;
/// assert_eq!((rows[0].get::<String>(0)?, rows[0].get::<i32>(1)?), ("Rex".into(), 4));
/// # Ok::<(), quietline_sql::Error>(())
/// ```
///
/// Each call is a transaction, unless `BEGIN` has opened one. Dropping the connection rolls that back.
pub struct Connection {
    session: Session,
    engine: Engine,
}

impl Connection {
    /// Opens the database in a directory, with a budget of 256 MiB. Creates it if the directory is
    /// absent or empty. For other options, open an [`Engine`] and call [`new`](Self::new).
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let budget = Budget::new(DEFAULT_MEMORY)?;
        Self::new(&Engine::open(
            quietline::Options::new().memory(budget.store()).open(path)?,
            budget,
        )?)
    }

    /// Connects to an engine that is open.
    pub fn new(engine: &Engine) -> Result<Self> {
        let session = Session::new(&Context::new(engine), [("user", "quietline")])?;
        Ok(Self { session, engine: engine.clone() })
    }

    /// The engine, from a clone of which other threads make their own connections.
    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// Runs a statement, and returns how many rows it changed or found. A text with no parameters
    /// may hold several statements, and the count is then the last one's.
    pub fn execute(&mut self, sql: &str, parameters: &[&dyn ToSql]) -> Result<u64> {
        self.for_each(sql, parameters, drop)
    }

    /// Runs a statement, and collects its rows. They do not count against the budget.
    pub fn query(&mut self, sql: &str, parameters: &[&dyn ToSql]) -> Result<Vec<Record>> {
        let mut rows = Vec::new();
        self.for_each(sql, parameters, |row| rows.push(row)).map(|_| rows)
    }

    /// As [`execute`](Self::execute), and hands over each row as it is made. A statement can still
    /// fail after some of its rows.
    pub fn for_each(
        &mut self,
        sql: &str,
        parameters: &[&dyn ToSql],
        each: impl FnMut(Record),
    ) -> Result<u64> {
        let (session, mut sink) = (&mut self.session, Records { each, count: 0 });
        block_on(async {
            let flow = if parameters.is_empty() {
                session.query(sql, &mut sink).await?
            } else {
                let texts: Vec<_> = parameters.iter().map(|parameter| parameter.to_sql()).collect();
                let values =
                    texts.iter().map(|text| (Format::Text, text.as_deref().map(str::as_bytes)));
                session.prepare("", sql, &[]).await?;
                session.bind("", "", values, &[]).await?;
                session.execute("", None, &mut sink).await?
            };
            if flow != Flow::Done {
                session.abort().await;
                return Err(unsupported!("COPY FROM STDIN in this API; use a Session"));
            }
            session.sync().await.map(|()| sink.count)
        })
    }
}

struct Records<F> {
    each: F,
    count: u64,
}

impl<F: FnMut(Record)> Sink for Records<F> {
    fn row(&mut self, row: Row<'_>) {
        let text = |bytes: Cow<'_, [u8]>| String::from_utf8_lossy(&bytes).into_owned();
        (self.each)(Record(row.fields().map(|field| field.map(text)).collect()));
    }

    fn complete(&mut self, tag: Tag) {
        self.count = tag.rows().unwrap_or(0);
    }

    fn columns(&mut self, _: &[Column]) {}
    fn empty(&mut self) {}
    fn notice(&mut self, _: &Notice) {}

    fn is_full(&self) -> bool {
        false
    }

    async fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// A row of a result, with each value in its text form.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record(Vec<Option<String>>);

impl Record {
    /// Reads a column, counted from 0. Every type can be read as a `String`, and NULL only as an `Option`.
    ///
    /// # Errors
    /// `42703` if there is no such column, `22004` for a NULL, and `22P02` if the value is not a `T`.
    pub fn get<T: FromSql>(&self, column: usize) -> Result<T> {
        let count = self.0.len();
        let value = self.0.get(column).ok_or_else(|| {
            error!(UNDEFINED_COLUMN, "there is no column {column} in a row of {count}")
        })?;
        let wanted = std::any::type_name::<T>();
        match value {
            None => T::null().ok_or_else(|| {
                error!(
                    NULL_VALUE_NOT_ALLOWED,
                    "column {column} is NULL, which {wanted} cannot hold"
                )
            }),
            Some(text) => T::from_sql(text).ok_or_else(|| {
                error!(INVALID_TEXT, "column {column} cannot be read as {wanted}: \"{text}\"")
            }),
        }
    }
}

/// A parameter. It takes the type that its place in the statement calls for, as a quoted literal does.
pub trait ToSql {
    /// Its text form, or `None` for NULL.
    fn to_sql(&self) -> Option<Cow<'_, str>>;
}

/// What a column can be read as.
pub trait FromSql: Sized {
    /// Reads a value's text form.
    fn from_sql(text: &str) -> Option<Self>;

    /// What stands for NULL, if anything does.
    fn null() -> Option<Self> {
        None
    }
}

macro_rules! numbers {
    ($($number:ty),+) => {$(
        impl ToSql for $number {
            fn to_sql(&self) -> Option<Cow<'_, str>> {
                Some(self.to_string().into())
            }
        }

        impl FromSql for $number {
            fn from_sql(text: &str) -> Option<Self> {
                text.parse().ok()
            }
        }
    )+};
}

numbers!(i16, i32, i64, u32, u64, f32, f64);

impl ToSql for bool {
    fn to_sql(&self) -> Option<Cow<'_, str>> {
        Some(if *self { "true" } else { "false" }.into())
    }
}

impl FromSql for bool {
    fn from_sql(text: &str) -> Option<Self> {
        matches!(text, "t" | "f").then(|| text == "t")
    }
}

impl ToSql for str {
    fn to_sql(&self) -> Option<Cow<'_, str>> {
        Some(self.into())
    }
}

impl ToSql for String {
    fn to_sql(&self) -> Option<Cow<'_, str>> {
        Some(self.into())
    }
}

impl FromSql for String {
    fn from_sql(text: &str) -> Option<Self> {
        Some(text.into())
    }
}

/// For `bytea`.
impl ToSql for [u8] {
    fn to_sql(&self) -> Option<Cow<'_, str>> {
        let mut text = String::from("\\x");
        self.iter().for_each(|byte| _ = write!(text, "{byte:02x}"));
        Some(text.into())
    }
}

impl ToSql for Vec<u8> {
    fn to_sql(&self) -> Option<Cow<'_, str>> {
        self[..].to_sql()
    }
}

impl FromSql for Vec<u8> {
    fn from_sql(text: &str) -> Option<Self> {
        Some(types::parse(Kind::Bytea, text, &Style::DEFAULT).ok()?.as_bytes().into())
    }
}

impl<T: ToSql + ?Sized> ToSql for &T {
    fn to_sql(&self) -> Option<Cow<'_, str>> {
        T::to_sql(self)
    }
}

impl<T: ToSql> ToSql for Option<T> {
    fn to_sql(&self) -> Option<Cow<'_, str>> {
        self.as_ref()?.to_sql()
    }
}

impl<T: FromSql> FromSql for Option<T> {
    fn from_sql(text: &str) -> Option<Self> {
        T::from_sql(text).map(Some)
    }

    fn null() -> Option<Self> {
        Some(None)
    }
}
