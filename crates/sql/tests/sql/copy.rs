//! `COPY FROM STDIN`.

use futures_lite::future::block_on;

use crate::client::{Client, Output, code};

fn with_table() -> Client {
    let mut client = Client::new();
    client.run("CREATE TABLE t (id int PRIMARY KEY, body varchar(5))");
    client
}

#[test]
fn escapes_nulls_and_line_endings() {
    let mut client = with_table();
    for ending in ["\n", "\r\n", "\r"] {
        let lines =
            ["1\t\\N", "2\t", "3\ta\\tb\\\\", "4\t\\101\\x42\\\té", "5\t\\\\N", "\\.", "dropped"];
        let output = client.copy(
            "TRUNCATE t; COPY t FROM STDIN; SELECT * FROM t",
            lines.join(ending).as_bytes(),
            1,
        );
        let output = output.unwrap();
        assert_eq!(output.events, ["TRUNCATE TABLE", "COPY 5", "SELECT 5"]);
        assert_eq!(output.lines(), ["1 NULL", "2 \"\"", r#"3 "a\tb\\""#, r#"4 "AB\té""#, r"5 \N"]);
    }
    client.copy("COPY t (body, id) FROM STDIN (DELIMITER '|', NULL '')", b"x|6\n|7", 3).unwrap();
    client.copy("COPY t (id) FROM STDIN", b"8\n", 3).unwrap();
    assert_eq!(client.run("SELECT * FROM t WHERE id > 5"), ["6 x", "7 NULL", "8 NULL"]);
}

#[test]
fn a_batch_may_end_at_any_byte() {
    let mut client = Client::new();
    client.run("CREATE TABLE t (body text)");
    let tail = "\r\né\\\\\\\nx\r\n\\.\r\nnot data";
    for cut in 0..tail.len() {
        let data = "a".repeat((1 << 20) - cut) + tail;
        client.copy("TRUNCATE t; COPY t FROM STDIN", data.as_bytes(), 4096).unwrap();
        assert_eq!(
            client.run("SELECT length(body) FROM t"),
            [((1 << 20) - cut).to_string(), "4".into()]
        );
    }
}

#[test]
fn a_bad_line_is_named_and_nothing_loads() {
    let mut client = with_table();
    for (line, expected, column) in [
        (&b"x\ta"[..], "22P02", ", column id: \"x\""),
        (b"2\ttoo long", "22001", ", column body: \"too long\""),
        (b"2", "22P04", ""),
        (b"2\ta\tb", "22P04", ""),
        (b"2\ta\rb\n", "22P04", ""),
        (b"2\ta\\.\n", "22P04", ""),
        (b"\\.\r\n", "22P04", ""),
        (b"2\t\xff", "22021", ""),
        (b"\\N\ta", "23502", ""),
        (b"1\ta", "23505", ""),
    ] {
        for sql in ["COPY t FROM STDIN", "TRUNCATE t; COPY t FROM STDIN (FREEZE)"] {
            let error = client.copy(sql, &[b"1\ta\n", line].concat(), 100).err().unwrap();
            assert_eq!(error.code().as_str(), expected, "{error}");
            assert_eq!(error.context().unwrap(), format!("COPY t, line 2{column}"));
            assert_eq!(client.run("SELECT count(*) FROM t"), ["0"]);
        }
    }
    assert_eq!(code(client.try_run("COPY t FROM STDIN (FREEZE)")), "55000");
}

#[test]
fn a_failed_copy_goes_back_to_its_savepoint() {
    let mut client = with_table();
    client.run("BEGIN; INSERT INTO t VALUES (1); SAVEPOINT s");
    let data: String = (2..200_000).map(|id| format!("{id}\tx\n")).collect();
    block_on(async {
        client.session.query("COPY t FROM STDIN", &mut Output::default()).await.unwrap();
        client.session.copy_data(data.as_bytes()).await.unwrap();
        assert_eq!(client.session.copy_fail("changed my mind").await.code().as_str(), "57014");
    });
    assert_eq!(client.run("ROLLBACK TO s; COMMIT; SELECT id FROM t"), ["1"]);
}

#[test]
fn a_fresh_table_takes_rows_in_any_order_and_more_than_once() {
    let mut client = with_table();
    client.copy("BEGIN; TRUNCATE t; COPY t (id) FROM STDIN", b"2\n4\n1\n5\n", 100).unwrap();
    client.copy("COPY t (id) FROM STDIN", b"3\n", 100).unwrap();
    assert_eq!(client.run("COMMIT; SELECT id FROM t"), ["1", "2", "3", "4", "5"]);
}
