//! The simple and extended query protocols.

use crate::client::*;
use crate::fixture::Fixture;

const BY_ID: &str = "SELECT name FROM t WHERE id = $1";

#[test]
fn a_query_answers_each_of_its_statements() {
    let server = Fixture::start();
    for mut client in server.transports() {
        assert_eq!(
            client.query("SELECT * FROM t WHERE id = 3; SELECT id FROM t WHERE id = 9"),
            "T(id:23, name:25) D(3, NULL) C(SELECT 1) T(id:23) C(SELECT 0) Z(I)"
        );
        assert_eq!(client.query(" ; "), "I Z(I)");
        assert_eq!(client.ask(&[statement(""), sync()]), "1 2 I Z(I)");
    }
}

#[test]
fn an_error_has_its_fields_and_the_connection_goes_on() {
    let server = Fixture::start();
    let mut client = server.connect();
    assert_eq!(client.query("SELECT * FROM nowhere"), "ERROR(42P01) Z(I)");
    assert_eq!(client.field(b'M'), Some("relation \"nowhere\" does not exist"));
    assert_eq!(client.query("SELEC 1"), "ERROR(42601) Z(I)");
    assert_eq!(client.field(b'P'), Some("1"));
    assert_eq!(client.query("INSERT INTO t VALUES (1, 'again')"), "ERROR(23505) Z(I)");
    assert_eq!((client.field(b't'), client.field(b'n')), (Some("t"), Some("t_pkey")));
    assert_eq!(client.query("COMMIT"), "WARNING(25P01) C(COMMIT) Z(I)");
}

#[test]
fn ready_for_query_carries_the_true_status() {
    let server = Fixture::start();
    let mut client = server.connect();
    assert_eq!(client.query("BEGIN"), "C(BEGIN) Z(T)");
    assert_eq!(client.ask(&[statement("DELETE FROM t"), sync()]), "1 2 C(DELETE 3) Z(T)");
    assert_eq!(client.ask(&[describe('S', "missing"), sync()]), "ERROR(26000) Z(E)");
    assert_eq!(client.query("SELECT 1"), "ERROR(25P02) Z(E)");
    assert_eq!(client.query("COMMIT"), "C(ROLLBACK) Z(I)");
    assert_eq!(client.rows("SELECT count(*) FROM t"), "3");
}

#[test]
fn a_changed_setting_is_reported() {
    let server = Fixture::start();
    assert_eq!(
        server.connect().query("SET application_name = 'new'"),
        "C(SET) S(application_name=new) Z(I)"
    );
}

#[test]
fn the_statements_of_one_query_are_one_transaction() {
    let server = Fixture::start();
    let mut client = server.connect();
    let answer = client
        .query("INSERT INTO t VALUES (4); INSERT INTO t VALUES (1); INSERT INTO t VALUES (5)");
    assert_eq!(answer, "C(INSERT 0 1) ERROR(23505) Z(I)");
    assert_eq!(client.rows("SELECT count(*) FROM t"), "3");
}

#[test]
fn the_messages_up_to_sync_are_one_transaction_and_an_error_skips_to_it() {
    let server = Fixture::start();
    let mut client = server.connect();
    let insert = |id| statement(&format!("INSERT INTO t VALUES ({id})"));
    client.send(&[
        insert(4),
        insert(1),
        insert(5),
        query("DELETE FROM t"),
        sync(),
        insert(6),
        sync(),
    ]);
    assert_eq!(client.until_ready(), "1 2 C(INSERT 0 1) 1 2 ERROR(23505) Z(I)");
    assert_eq!(client.until_ready(), "1 2 C(INSERT 0 1) Z(I)");
    assert_eq!(client.rows("SELECT id FROM t ORDER BY id"), "1; 2; 3; 6");
}

#[test]
fn describe_gives_types_before_anything_runs() {
    let server = Fixture::start();
    let mut client = server.connect();
    for (oids, described) in
        [(&[][..], "t(23)"), (&[0], "t(23)"), (&[20], "t(20)"), (&[21], "t(21)")]
    {
        let answer = client.ask(&[parse("", BY_ID, oids), describe('S', ""), sync()]);
        assert_eq!(answer, format!("1 {described} T(name:25) Z(I)"));
    }
    let delete = [
        parse("", "DELETE FROM t", &[]),
        describe('S', ""),
        bind("", "", &[]),
        describe('P', ""),
        sync(),
    ];
    assert_eq!(client.ask(&delete), "1 t() n 2 n Z(I)");
    assert_eq!(client.rows("SELECT count(*) FROM t"), "3");
}

#[test]
fn values_travel_in_text_or_binary_as_each_is_asked_for() {
    let server = Fixture::start();
    let mut client = server.connect();
    let seven = 7_i32.to_be_bytes();
    client.send(&[parse("put", "INSERT INTO t VALUES ($1, $2)", &[])]);
    client.send(&[
        bind_with("", "put", &[1, 0], &[Some(&seven), Some("é".as_bytes())], &[]),
        execute("", 0),
    ]);
    client.send(&[bind_with("", "put", &[], &[Some(b"8"), None], &[]), execute("", 0), sync()]);
    assert_eq!(client.until_ready(), "1 2 C(INSERT 0 1) 2 C(INSERT 0 1) Z(I)");
    assert_eq!(client.rows("SELECT * FROM t WHERE id = 8"), "8, NULL");

    client.ask(&[parse("get", "SELECT id, id, name FROM t WHERE id = $1", &[]), sync()]);
    for (formats, expected) in [
        (&[1][..], r"T(id:23b, id:23b, name:25b) D(\x00\x00\x00\x07, \x00\x00\x00\x07, \xc3\xa9)"),
        (&[0, 1, 0], r"T(id:23, id:23b, name:25) D(7, \x00\x00\x00\x07, \xc3\xa9)"),
    ] {
        let bind = bind_with("", "get", &[1], &[Some(&seven)], formats);
        let answer = client.ask(&[bind, describe('P', ""), execute("", 0), sync()]);
        assert_eq!(answer, format!("2 {expected} C(SELECT 1) Z(I)"));
    }
}

#[test]
fn a_row_limit_suspends_the_portal() {
    let server = Fixture::start();
    let mut client = server.connect();
    client.send(&[
        parse("", "SELECT id FROM t ORDER BY id", &[]),
        bind("a", "", &[]),
        bind("b", "", &[]),
    ]);
    client.send(&[execute("a", 2), execute("b", 1), flush()]);
    assert_eq!(client.take(8), "1 2 2 D(1) D(2) s D(1) s");
    assert_eq!(client.ask(&[execute("a", 2), sync()]), "D(3) C(SELECT 1) Z(I)");
    // The portals ended with their transaction.
    assert_eq!(client.ask(&[execute("b", 1), sync()]), "ERROR(34000) Z(I)");
    for limit in [-1, i32::MIN, i32::MAX] {
        let answer = client.ask(&[bind("", "", &[]), execute("", limit), sync()]);
        assert_eq!(answer, "2 D(1) D(2) D(3) C(SELECT 3) Z(I)");
    }
}

#[test]
fn a_statement_lives_until_it_is_closed() {
    let server = Fixture::start();
    let mut client = server.connect();
    assert_eq!(client.ask(&[parse("s", BY_ID, &[]), sync()]), "1 Z(I)");
    assert_eq!(client.ask(&[parse("s", BY_ID, &[]), sync()]), "ERROR(42P05) Z(I)");
    assert_eq!(
        client.ask(&[bind("p", "s", &["1"]), close('P', "p"), execute("p", 0), sync()]),
        "2 3 ERROR(34000) Z(I)"
    );
    assert_eq!(
        client.ask(&[close('S', "s"), close('S', "s"), bind("", "s", &["1"]), sync()]),
        "3 3 ERROR(26000) Z(I)"
    );
}

#[test]
fn a_pipeline_larger_than_every_buffer_is_answered_in_order() {
    const REQUESTS: usize = 30_000;
    let server = Fixture::start();
    for mut client in server.transports() {
        client.ask(&[parse("s", BY_ID, &[]), sync()]);
        let request =
            |index: usize| [bind("", "s", &[["1", "2"][index % 2]]), execute("", 0), sync()];
        let requests = (0..REQUESTS).flat_map(request).collect::<Vec<_>>().concat();
        let mut stream = client.stream().try_clone().unwrap();
        let writer = std::thread::spawn(move || std::io::Write::write_all(&mut stream, &requests));
        for index in 0..REQUESTS {
            assert_eq!(
                client.until_ready(),
                format!("2 D({}) C(SELECT 1) Z(I)", ["one", "two"][index % 2])
            );
        }
        writer.join().unwrap().unwrap();
    }
}

#[test]
fn a_value_of_megabytes_goes_in_and_comes_out() {
    let server = Fixture::start();
    let mut client = server.connect();
    let value = "0123456789".repeat(500_000);
    let insert = [
        parse("", "INSERT INTO t VALUES (4, $1)", &[]),
        bind("", "", &[&value]),
        execute("", 0),
        sync(),
    ];
    assert_eq!(client.ask(&insert), "1 2 C(INSERT 0 1) Z(I)");
    assert!(client.rows("SELECT name FROM t WHERE id = 4") == value);
}
