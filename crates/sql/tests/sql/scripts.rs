//! Runs the `sqllogictest` files in `scripts/`.
//!
//! The first line of a result names each column and its type. A value with white space in it is
//! quoted, with `·` for a space. Records marked `onlyif quietline` differ from PostgreSQL on purpose.

#![allow(
    clippy::disallowed_types,
    clippy::disallowed_methods,
    reason = "a channel only drives a test"
)]

use std::path::PathBuf;
use std::sync::mpsc;

use quietline_sql::{Context, Engine};
use sqllogictest::{DB, DBOutput, DefaultColumnType, Runner};

use crate::client::{Client, engine};
use crate::postgresql::{self, Scratch};

type Answer = Result<DBOutput<DefaultColumnType>, Failure>;

#[derive(Debug)]
struct Failure {
    code: String,
    message: String,
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {}", self.code, self.message)
    }
}

impl std::error::Error for Failure {}

struct Connection {
    name: &'static str,
    run: Box<dyn FnMut(&str) -> Answer + Send>,
}

impl DB for Connection {
    type Error = Failure;
    type ColumnType = DefaultColumnType;

    fn run(&mut self, sql: &str) -> Answer {
        (self.run)(sql)
    }

    fn engine_name(&self) -> &str {
        self.name
    }

    fn error_sql_state(error: &Failure) -> Option<String> {
        Some(error.code.clone())
    }
}

/// `columns` has each column's name, type oid and type modifier.
fn rows(columns: Vec<(&str, u32, i32)>, lines: Vec<String>) -> Answer {
    let describe = |(name, oid, modifier): &(&str, u32, i32)| {
        let ty = postgres::types::Type::from_oid(*oid).unwrap();
        match (ty.name(), modifier) {
            (ty, -1) => format!("{name}:{ty}"),
            (ty @ ("varchar" | "bpchar"), _) => format!("{name}:{ty}({})", modifier - 4),
            (ty @ "numeric", _) => {
                format!("{name}:{ty}({},{})", modifier >> 16, (modifier - 4) << 21 >> 21)
            }
            (ty, _) => format!("{name}:{ty}({modifier})"),
        }
    };
    let header = columns.iter().map(describe).collect::<Vec<_>>().join(" ");
    let rows = [header].into_iter().chain(lines).map(|line| vec![line]).collect();
    Ok(DBOutput::Rows { types: vec![DefaultColumnType::Text], rows })
}

/// A session cannot leave its thread, and the runner wants a connection that can.
fn quietline(engine: Engine, extended: bool) -> Connection {
    let (ask, questions) = mpsc::channel::<String>();
    let (reply, answers) = mpsc::channel();
    std::thread::spawn(move || {
        let mut client = Client::connect(&Context::new(&engine));
        for sql in questions {
            let result = match extended && !sql.contains([';', '$']) {
                true => client.prepare("", &sql, &[]).and_then(|()| client.call("", &[])),
                false => client.try_run(&sql),
            };
            let answer = match result {
                Err(e) => Err(Failure { code: e.code().to_string(), message: e.message().into() }),
                Ok(output) => match &output.columns {
                    None => Ok(DBOutput::StatementComplete(output.count.unwrap_or(0))),
                    Some(columns) => rows(
                        columns
                            .iter()
                            .map(|c| (c.name(), c.type_oid(), c.type_modifier()))
                            .collect(),
                        output.lines(),
                    ),
                },
            };
            reply.send(answer).unwrap();
        }
    });
    let run = move |sql: &str| ask.send(sql.into()).map(|()| answers.recv().unwrap()).unwrap();
    Connection { name: "quietline", run: Box::new(run) }
}

fn postgres(mut client: postgres::Client) -> Connection {
    let run = move |sql: &str| {
        let (lines, count) = postgresql::run(&mut client, sql).map_err(|error| Failure {
            code: error.code().unwrap().code().into(),
            message: error.as_db_error().unwrap().message().into(),
        })?;
        let Some(lines) = lines else { return Ok(DBOutput::StatementComplete(count)) };
        // This client shows the types only of a prepared statement.
        let statement = client.prepare(sql).unwrap();
        rows(
            statement
                .columns()
                .iter()
                .map(|c| (c.name(), c.type_().oid(), c.type_modifier()))
                .collect(),
            lines,
        )
    };
    Connection { name: "postgres", run: Box::new(run) }
}

/// `database` makes an empty one for each file, and returns how to connect to it.
fn run_all<F: Fn() -> Connection>(mut database: impl FnMut() -> F) {
    let folder = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/sql/scripts");
    let files: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!files.is_empty());
    let mut failures = Vec::new();
    for file in files {
        let connect = database();
        let mut runner = Runner::new(|| std::future::ready(Ok(connect())));
        for record in sqllogictest::parse_file(file).unwrap() {
            failures.extend(runner.run(record).err().map(|error| error.display(false).to_string()));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn as_plain_text() {
    run_all(|| {
        let engine = engine();
        move || quietline(engine.clone(), false)
    });
}

#[test]
fn as_prepared_statements() {
    run_all(|| {
        let engine = engine();
        move || quietline(engine.clone(), true)
    });
}

#[test]
#[ignore = "needs the URL of a PostgreSQL 18 server in QUIETLINE_TEST_POSTGRES"]
fn on_postgresql() {
    run_all(|| {
        let database = Scratch::new("quietline_scripts");
        move || postgres(database.connect())
    });
}
