//! Runs each script in `anomalies/` at each isolation level.
//!
//! The table `t (id, n)` starts with the rows (1, 10) and (2, 20). A line is `session: SQL`, and a
//! session begins its transaction at its first line. After `=>` comes the outcome: one for all
//! levels, or those of read committed, repeatable read and serializable, between bars. With no
//! `=>`, the statement must succeed. An outcome is rows, `none`, `changed N`, `ok`, an SQLSTATE, or
//! `waits`; the statement `...` collects the outcome of one that waited.
//!
//! PostgreSQL must agree at the two lower levels. At serializable it may fail at another step.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::Path;
use std::pin::Pin;
use std::thread::JoinHandle;
use std::time::Duration;

use futures_lite::future::{block_on, poll_once};
use quietline_sql::Context;

use crate::client::{Client, engine};
use crate::postgresql::{self, Scratch};

const LEVELS: [&str; 3] = ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"];

/// A statement's rows if it has any, and its count; or its SQLSTATE.
type Answer = Result<(Option<Vec<String>>, u64), String>;

/// A session that runs one statement at a time.
trait Party {
    fn send(&mut self, sql: String);
    /// Whether the statement is waiting for a lock.
    fn waits(&mut self) -> bool;
    fn finish(&mut self) -> Answer;

    fn must(&mut self, sql: String) {
        self.send(sql);
        self.finish().unwrap();
    }
}

/// A statement in progress, which gives the client back with its answer.
type Running = Pin<Box<dyn Future<Output = (Client, Answer)>>>;

struct Quietline(Option<Client>, Option<Running>);

impl Party for Quietline {
    fn send(&mut self, sql: String) {
        let mut client = self.0.take().expect("the session is still waiting");
        self.1 = Some(Box::pin(async move {
            let answer = match client.query(&sql).await {
                Ok(output) => Ok((
                    output.columns.is_some().then(|| output.lines()),
                    output.count.unwrap_or(0),
                )),
                Err(error) => Err(error.code().to_string()),
            };
            (client, answer)
        }));
    }

    fn waits(&mut self) -> bool {
        block_on(poll_once(self.1.as_mut().unwrap())).is_none()
    }

    fn finish(&mut self) -> Answer {
        let (client, answer) = block_on(self.1.take().unwrap());
        self.0 = Some(client);
        answer
    }
}

struct Postgres<'a> {
    database: &'a RefCell<Scratch>,
    process: i32,
    client: Option<postgres::Client>,
    running: Option<JoinHandle<(postgres::Client, Answer)>>,
}

impl Party for Postgres<'_> {
    fn send(&mut self, sql: String) {
        let mut client = self.client.take().expect("the session is still waiting");
        self.running = Some(std::thread::spawn(move || {
            let answer =
                postgresql::run(&mut client, &sql).map_err(|e| e.code().unwrap().code().into());
            (client, answer)
        }));
    }

    fn waits(&mut self) -> bool {
        let (admin, sql) =
            (&mut self.database.borrow_mut().admin, "SELECT pg_blocking_pids($1) <> '{}'");
        while !self.running.as_ref().unwrap().is_finished() {
            if admin.query_one(sql, &[&self.process]).unwrap().get(0) {
                return true;
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        false
    }

    fn finish(&mut self) -> Answer {
        let (client, answer) = self.running.take().unwrap().join().unwrap();
        self.client = Some(client);
        answer
    }
}

fn describe(sql: &str, answer: Answer) -> String {
    match answer {
        Err(code) => code,
        Ok((Some(rows), _)) if rows.is_empty() => "none".into(),
        Ok((Some(rows), _)) => rows.join(", "),
        Ok(_) if matches!(sql, "COMMIT" | "ROLLBACK") => "ok".into(),
        Ok((None, count)) => format!("changed {count}"),
    }
}

fn run_script<P: Party>(path: &Path, level: usize, connect: &impl Fn() -> P) {
    let table = "DROP TABLE IF EXISTS t; CREATE TABLE t (id int PRIMARY KEY, n int)";
    connect().must(format!("{table}; INSERT INTO t VALUES (1, 10), (2, 20)"));
    let script = std::fs::read_to_string(path).unwrap();
    let mut parties = BTreeMap::new();
    for line in script.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let place = format!("{} at {}: {line}", path.display(), LEVELS[level]);
        let (name, step) = line.split_once(": ").expect(&place);
        let (sql, outcomes) =
            step.split_once("=>").map_or((step, None), |(sql, rest)| (sql.trim(), Some(rest)));
        let expected = outcomes.map(|all| all.split('|').nth(level).unwrap_or(all).trim());
        let party = parties.entry(name).or_insert_with(|| {
            let mut party = connect();
            // A wait that the script does not expect then fails the test, rather than hang it.
            party
                .must(format!("SET lock_timeout = '30s'; BEGIN ISOLATION LEVEL {}", LEVELS[level]));
            party
        });
        if sql != "..." {
            party.send(sql.into());
        }
        match expected {
            Some("waits") => assert!(party.waits(), "{place}"),
            Some(expected) => assert_eq!(describe(sql, party.finish()), expected, "{place}"),
            None => drop(party.finish().expect(&place)),
        }
    }
    parties.values_mut().for_each(|party| party.must("ROLLBACK".into()));
}

fn run_all<P: Party>(levels: usize, connect: impl Fn() -> P) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/sql/anomalies");
    let paths: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!paths.is_empty());
    for path in paths {
        (0..levels).for_each(|level| run_script(&path, level, &connect));
    }
}

#[test]
fn each_level_prevents_what_it_should() {
    let context = Context::new(&engine());
    run_all(3, || Quietline(Some(Client::connect(&context)), None));
}

#[test]
#[ignore = "needs the URL of a PostgreSQL 18 server in QUIETLINE_TEST_POSTGRES"]
fn on_postgresql() {
    let database = RefCell::new(Scratch::new("quietline_anomalies"));
    run_all(2, || {
        let mut client = database.borrow().connect();
        let process = client.query_one("SELECT pg_backend_pid()", &[]).unwrap().get(0);
        Postgres { database: &database, process, client: Some(client), running: None }
    });
}
