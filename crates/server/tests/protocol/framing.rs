//! Messages that come in pieces, and messages that are wrong.

use std::io::Write;

use crate::client::*;
use crate::fixture::Fixture;

fn conversation() -> Vec<u8> {
    let select = parse("", "SELECT name FROM t WHERE id = $1", &[23]);
    [
        select,
        bind_with("", "", &[0], &[Some(b"2")], &[0]),
        describe('P', ""),
        execute("", 0),
        sync(),
    ]
    .concat()
}

#[test]
fn messages_may_arrive_a_byte_at_a_time() {
    let server = Fixture::start();
    let mut other = server.connect();
    for mut client in [server.dial(), Client::tcp(server.port)] {
        for byte in [login(), conversation()].concat() {
            client.send(&[vec![byte]]);
            // The loop sees each byte on its own, and is free in between.
            assert_eq!(other.rows("SELECT 1"), "1");
        }
        assert!(client.until_ready().ends_with("K Z(I)"));
        assert_eq!(client.until_ready(), "1 2 T(name:25) D(two) C(SELECT 1) Z(I)");
    }
}

#[test]
fn a_broken_frame_ends_only_its_own_connection_and_rolls_it_back() {
    let server = Fixture::start();
    let mut other = server.connect();
    let frames: [&[u8]; 7] = [
        b"?\0\0\0\x04",
        b"p\0\0\0\x05\0",
        b"Q\0\0\0\x03",
        b"Q\xff\xff\xff\xff",
        b"B\x7f\xff\xff\xff",
        b"S\0\x01\0\0",
        &login(),
    ];
    for frame in frames {
        let mut client = server.connect();
        client.run("BEGIN; DELETE FROM t");
        assert_eq!(
            client.ask(&[frame.to_vec()]),
            "FATAL(08P01) closed",
            "{}",
            frame.escape_ascii()
        );
        assert_eq!(other.rows("SELECT count(*) FROM t"), "3");
    }
}

#[test]
fn a_frame_that_stops_halfway_is_never_run() {
    let server = Fixture::start();
    for mut client in server.transports() {
        let mut delete = query("DELETE FROM t WHERE id = 1");
        delete.truncate(5 + "DELETE FROM t".len());
        client.send(&[query("SELECT 1 AS a"), delete]);
        client.stop_sending();
        assert_eq!(client.until_ready(), "T(a:23) D(1) C(SELECT 1) Z(I)");
        assert_eq!(client.next(), "closed");
    }
    assert_eq!(server.connect().rows("SELECT count(*) FROM t"), "3");
}

#[test]
fn a_bad_body_in_a_sound_frame_is_an_error_and_no_more() {
    let server = Fixture::start();
    let mut client = server.connect();
    client.ask(&[parse("s", "SELECT id FROM t WHERE name = $1", &[]), sync()]);
    let value = Some(&b"one"[..]);
    for (bad, code) in [
        (message(b'P', b"\0SELECT 1"), "08P01"),
        (message(b'P', b"\0SELECT 1\0\xff\xff"), "08P01"),
        (message(b'P', b"\0SELECT 1\0\0\0extra"), "08P01"),
        (message(b'P', b"\0SELECT '\xc3('\0\0\0"), "22021"),
        (message(b'B', b"\0s\0\0\0\0\x01\x7f\xff\xff\xff\0\0"), "08P01"),
        (message(b'B', b"\0s\0\0\0\0\x01\xff\xff\xff\xfe\0\0"), "08P01"),
        (bind_with("", "s", &[], &[], &[]), "08P01"),
        (bind_with("", "s", &[0, 0], &[value], &[]), "08P01"),
        (bind_with("", "s", &[], &[value], &[0, 0]), "08P01"),
        (bind_with("", "s", &[2], &[value], &[]), "22023"),
        (bind_with("", "s", &[], &[Some(b"\xff")], &[]), "22021"),
        (bind_with("", "s", &[], &[Some(b"a\0b")], &[]), "22021"),
        (describe('X', "s"), "08P01"),
        (message(b'E', b"\0"), "08P01"),
    ] {
        let answer = client.ask(&[bad.clone(), statement("SELECT 1"), sync()]);
        assert_eq!(answer, format!("ERROR({code}) Z(I)"), "{}", bad.escape_ascii());
    }
    assert_eq!(client.ask(&[message(b'Q', b"SELECT 1")]), "ERROR(08P01) Z(I)");
    let sync_with_a_body = [statement("DELETE FROM t"), message(b'S', b"x")];
    assert_eq!(client.ask(&sync_with_a_body), "1 2 C(DELETE 3) ERROR(08P01) Z(I)");
    assert_eq!(client.rows("SELECT count(*) FROM t"), "3");
    client.run("BEGIN");
    assert_eq!(client.ask(&[message(b'Q', b"SELECT '\xe2\x28\xa1'\0")]), "ERROR(22021) Z(E)");
    assert_eq!(
        client.field(b'M'),
        Some("invalid byte sequence for encoding \"UTF8\": 0xe2 0x28 0xa1")
    );
}

#[test]
fn the_function_call_protocol_is_refused_by_name() {
    let server = Fixture::start();
    assert_eq!(server.connect().ask(&[message(b'F', &[0; 10])]), "ERROR(0A000) Z(I)");
}

#[test]
fn no_damage_to_a_conversation_makes_the_server_panic_or_hang() {
    let server = Fixture::start();
    let whole = [login(), conversation(), query("SELECT 1")].concat();
    for place in 0..whole.len() {
        for byte in [0, 1, 0x7f, 0x80, 0xff] {
            let mut damaged = whole.clone();
            damaged[place] = byte;
            let mut client = server.dial();
            client.stream().write_all(&damaged).unwrap();
            // The server may have hung up already.
            let _ = client.stream().shutdown(std::net::Shutdown::Write);
            let mut answer = String::new();
            while !answer.ends_with("closed") {
                answer = client.until_ready();
                assert!(!answer.contains("XX000"), "byte {place} as {byte}: {answer}");
            }
        }
    }
    assert_eq!(server.connect().rows("SELECT count(*) FROM t"), "3");
}
