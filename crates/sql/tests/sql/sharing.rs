//! Large work leaves the session's thread, which other sessions share.

use std::future::poll_fn;
use std::pin::pin;

use futures_lite::future::block_on;

use crate::client::Client;

/// Runs a text. Returns its rows, how often this thread was asked to work on it, and how many bytes
/// the thread allocated.
fn observe(client: &mut Client, sql: &str) -> (Vec<String>, usize, u64) {
    let (mut query, mut polls, mut lines) = (pin!(client.query(sql)), 0, Vec::new());
    let allocated = allocation_counter::measure(|| {
        let counted = poll_fn(|task| {
            polls += 1;
            query.as_mut().poll(task)
        });
        lines = block_on(counted).unwrap().lines();
    });
    (lines, polls, allocated.bytes_total)
}

/// Work that stayed on the thread would take one poll, or one for each of its hundreds of yields.
#[test]
fn an_update_of_every_row_and_its_rollback_run_elsewhere() {
    let mut client = Client::new();
    client.run("CREATE TABLE t (id int PRIMARY KEY, n int)");
    client.run("INSERT INTO t SELECT id, 0 FROM generate_series(1, 60000) id");
    for (begin, undo) in [("BEGIN", "ROLLBACK"), ("BEGIN; SAVEPOINT s", "ROLLBACK TO s")] {
        client.run(begin);
        for sql in ["UPDATE t SET n = n + 1", undo] {
            let (_, polls, _) = observe(&mut client, sql);
            assert!((2..100).contains(&polls), "{sql}: {polls} polls");
        }
        assert_eq!(client.run("SELECT sum(n) FROM t"), ["0"]);
    }
}

#[test]
fn large_values_are_made_and_copied_elsewhere() {
    let mut client = Client::new();
    client.run("CREATE TABLE t (id int PRIMARY KEY, padded char(9000000), body text)");
    let large = "'x'::char(9000000)";
    for (sql, expected) in [
        (format!("INSERT INTO t VALUES (1, 'a'), (2, {large})"), ""),
        (format!("INSERT INTO t VALUES (3, 'a', ''), (4, {large}, ''), (5, 'b', '')"), ""),
        (format!("SELECT {large} IS NULL"), "f"),
        ("SELECT length(padded) FROM t WHERE id = 4".into(), "1"),
        ("SELECT id, padded < 'b' FROM t".into(), "1 t,2 f,3 t,4 f,5 f"),
        ("SELECT id FROM t ORDER BY padded DESC, id".into(), "2,4,5,1,3"),
        ("SELECT max(padded) = 'x' FROM t".into(), "t"),
        ("UPDATE t SET body = padded WHERE id > 2".into(), ""),
        ("SELECT id, body FROM t WHERE id > 2".into(), "3 a,4 x,5 b"),
    ] {
        let (lines, _, allocated) = observe(&mut client, &sql);
        assert_eq!(lines.join(","), expected, "{sql}");
        assert!(allocated < 1 << 20, "{sql}: {allocated} bytes");
    }
}

#[test]
fn a_scan_that_meets_a_large_row_loses_none() {
    let mut client = Client::new();
    client.run("CREATE TABLE t (id int PRIMARY KEY, body text)");
    let large = "x".repeat(3_000_000);
    client.run(&format!("INSERT INTO t VALUES (1, 'a'), (2, '{large}'), (3, 'c'), (4, '{large}')"));
    client.run("UPDATE t SET body = body || id");
    let lengths = ["1 2", "2 3000001", "3 2", "4 3000001"];
    assert_eq!(client.run("SELECT id, length(body) FROM t"), lengths);
    assert!(client.run("SELECT id, length(body) FROM t ORDER BY id DESC").iter().rev().eq(lengths));
    assert_eq!(client.run("SELECT length(body) FROM t WHERE id = 2"), ["3000001"]);
}
