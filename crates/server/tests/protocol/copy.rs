//! `COPY FROM STDIN`.

use crate::client::*;
use crate::fixture::Fixture;

const COPY: &str = "COPY t FROM STDIN";

#[test]
fn rows_may_be_cut_anywhere_and_the_query_goes_on_afterwards() {
    let server = Fixture::start();
    let mut client = server.connect();
    client.send(&[query("COPY t FROM STDIN; SELECT count(*) FROM t")]);
    assert_eq!(client.next(), "G(2)");
    let pieces = [
        copy_data("4\tfo"),
        copy_data(""),
        flush(),
        sync(),
        copy_data("ur\n5\t\\N\n"),
        copy_done(),
    ];
    assert_eq!(client.ask(&pieces), "C(COPY 2) T(count:20) D(5) C(SELECT 1) Z(I)");
    assert_eq!(client.rows("SELECT * FROM t WHERE id > 3 ORDER BY id"), "4, four; 5, NULL");
}

#[test]
fn the_extended_protocol_ends_a_copy_at_the_sync_after_it() {
    let server = Fixture::start();
    let mut client = server.connect();
    client.send(&[statement(COPY), sync()]);
    assert_eq!(client.take(3), "1 2 G(2)");
    assert_eq!(client.ask(&[copy_data("4\tfour\n"), copy_done(), sync()]), "C(COPY 1) Z(I)");

    let failed =
        [statement(COPY), sync(), copy_data("x\ty\n"), copy_done(), statement("SELECT 1"), sync()];
    assert_eq!(client.ask(&failed), "1 2 G(2) ERROR(22P02) Z(I)");
    assert_eq!(client.rows("SELECT count(*) FROM t"), "4");
}

#[test]
fn a_failed_copy_loads_nothing_and_its_remaining_rows_are_dropped() {
    let server = Fixture::start();
    let mut client = server.connect();
    let bad_row = [query(COPY), copy_data("4\tfour\nx\ty\n"), copy_data("5\tfive\n"), copy_done()];
    assert_eq!(client.ask(&bad_row), "G(2) ERROR(22P02) Z(I)");
    let given_up = [query(COPY), copy_data("4\tfour\n"), message(b'f', b"no more\0")];
    assert_eq!(client.ask(&given_up), "G(2) ERROR(57014) Z(I)");
    assert_eq!(client.rows("SELECT count(*) FROM t"), "3");
}

#[test]
fn a_query_in_the_middle_of_a_copy_ends_the_connection() {
    let server = Fixture::start();
    let answer = server.connect().ask(&[query(COPY), copy_data("4\tfour\n"), query("SELECT 1")]);
    assert_eq!(answer, "G(2) FATAL(08P01) closed");
    assert_eq!(server.connect().rows("SELECT count(*) FROM t"), "3");
}

#[test]
fn a_long_copy_of_small_messages_loads_every_row() {
    let server = Fixture::start();
    let mut client = server.connect();
    let mut messages = vec![query("TRUNCATE t; COPY t FROM STDIN")];
    messages.extend((1..=100_000).map(|id| copy_data(&format!("{id}\trow\n"))));
    messages.push(copy_done());
    assert_eq!(client.ask(&messages), "C(TRUNCATE TABLE) G(2) C(COPY 100000) Z(I)");
    assert_eq!(client.rows("SELECT count(*), sum(id) FROM t"), "100000, 5000050000");
}
