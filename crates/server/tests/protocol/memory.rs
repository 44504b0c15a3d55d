//! Messages and rows that are larger than the memory budget.

use std::io::Read;

use crate::client::*;
use crate::fixture::{BUDGET, Fixture};

/// A row of 200 MB, which is one value twenty times.
fn wide_select(client: &mut Client) -> String {
    client.run("CREATE TABLE wide (a char(10000000)); INSERT INTO wide VALUES ('start')");
    format!("SELECT a{} FROM wide", ", a".repeat(19))
}

#[test]
fn a_message_that_does_not_fit_fails_only_its_request() {
    let server = Fixture::start();
    let mut client = server.connect();
    let huge = " ".repeat(BUDGET / 3);
    assert_eq!(client.query(&format!("SELECT 1{huge}")), "ERROR(53200) Z(I)");
    client.run("BEGIN");
    let echo = |value| {
        [parse("", "SELECT length($1)", &[]), bind("", "", &[value]), execute("", 0), sync()]
    };
    assert_eq!(client.ask(&echo(&huge)), "1 ERROR(53200) Z(E)");
    client.run("ROLLBACK");
    for _ in 0..5 {
        assert_eq!(client.ask(&echo(&huge[..4_000_000])), "1 2 D(4000000) C(SELECT 1) Z(I)");
    }
}

#[test]
fn one_message_of_copy_data_may_be_larger_than_the_budget() {
    let server = Fixture::start();
    let mut client = server.connect();
    let filler = "x".repeat(1000);
    let rows = BUDGET / 3000;
    let data: String = (0..rows).map(|id| format!("{id}\t{filler}\n")).collect();
    let copy = |data| [query("TRUNCATE t; COPY t FROM STDIN"), copy_data(data), copy_done()];
    assert_eq!(client.ask(&copy(&data)), format!("C(TRUNCATE TABLE) G(2) C(COPY {rows}) Z(I)"));
    let bad = format!("bad\n{data}");
    assert_eq!(client.ask(&copy(&bad)), "C(TRUNCATE TABLE) G(2) ERROR(22P02) Z(I)");
    assert_eq!(client.rows("SELECT count(*) FROM t"), rows.to_string());
}

#[test]
fn a_wide_row_is_the_same_in_pieces() {
    let server = Fixture::start();
    let long: String = (0..30_000).map(|n| n.to_string()).collect();
    let select = parse("", "SELECT 7, $1, NULL, '', true, $1", &[]);
    for (format, seven, yes) in [(0, "7", "t"), (1, r"\x00\x00\x00\x07", r"\x01")] {
        let bind = bind_with("", "", &[], &[Some(long.as_bytes())], &[format]);
        let answer = server.connect().ask(&[select.clone(), bind, execute("", 0), sync()]);
        assert!(
            answer == format!("1 2 D({seven}, {long}, NULL, , {yes}, {long}) C(SELECT 1) Z(I)")
        );
    }
}

#[test]
fn others_are_served_in_the_middle_of_a_row_and_a_shutdown_puts_nothing_into_it() {
    let mut server = Fixture::start();
    let [mut wide, mut other] = server.transports();
    let select = wide_select(&mut wide);
    wide.send(&[query(&select)]);
    assert!(wide.next().starts_with("T(a:1042"));
    let head: Vec<u8> = (0..16).map(|_| wide.byte().unwrap()).collect();
    assert_eq!(head, b"D\x0b\xeb\xc2\x56\0\x14\0\x98\x96\x80start");
    assert_eq!(other.rows("SELECT name FROM t WHERE id = 2"), "two");

    let mut rest = Vec::new();
    std::thread::scope(|scope| {
        scope.spawn(|| server.stop());
        assert_eq!(other.until_ready(), "FATAL(57P01) closed");
        wide.stream().read_to_end(&mut rest).unwrap();
    });
    assert!(rest.iter().all(|&byte| byte == b' '));
}
