//! Statements, portals and the implicit transaction, as the wire protocol drives them.

use futures_lite::future::block_on;
use quietline_sql::{Context, Flow, Format, Session, TransactionStatus};

use crate::client::{Client, Output, code, engine};

fn with_table() -> Client {
    let mut client = Client::new();
    client.run("CREATE TABLE t (id int PRIMARY KEY, name varchar(5), tag char(3), at timestamp)");
    client
        .run("INSERT INTO t (id, name, tag) SELECT n, 'n' || n, 'x' FROM generate_series(1, 5) n");
    client
}

#[test]
fn parameter_types_are_declared_or_inferred() {
    let mut client = with_table();
    let mut infer = |sql, oids: &[u32]| {
        client.prepare("", sql, oids)?;
        Ok(block_on(client.session.describe_statement(""))?.parameter_oids().to_vec())
    };
    let select = "SELECT $5 FROM t WHERE id = $1 AND name = $2 AND tag = $3 LIMIT $4";
    assert_eq!(infer(select, &[]).unwrap(), [23, 25, 1042, 20, 25]);
    assert_eq!(infer(select, &[20, 0, 1043, 705]).unwrap(), [20, 25, 1043, 20, 25]);
    assert_eq!(
        infer("INSERT INTO t VALUES ($1, $2, $3, $4)", &[]).unwrap(),
        [23, 1043, 1042, 1114]
    );
    assert_eq!(infer("SELECT 1 FROM t WHERE id IN ($1, $2)", &[]).unwrap(), [23, 23]);
    assert_eq!(code(infer("SELECT $2::int", &[])), "42P18");
    assert_eq!(code(infer("SELECT $1 IS NULL", &[])), "42P18");
    assert_eq!(code(infer("SELECT $1 + $2", &[])), "42725");
    assert_eq!(code(infer("INSERT INTO t (id, name) VALUES ($1, $1)", &[])), "42P08");
    assert_eq!(code(infer("SELECT 1 FROM t WHERE id = $1", &[25])), "42883");
    assert_eq!(code(infer("SELECT $1", &[114])), "0A000");
    assert_eq!(code(infer("SELECT 1; SELECT 2", &[])), "42601");
}

#[test]
fn binary_values_go_in_and_out() {
    let mut client = Client::new();
    let values: [&[u8]; 6] =
        [&[1], &[0xff, 0xfe], &[0, 0, 1, 0], &[0x80; 8], "é".as_bytes(), &[0, 0, 0, 0, 0, 0, 0, 1]];
    client.prepare("", "SELECT $1, $2, $3, $4, $5, $6", &[16, 21, 23, 20, 25, 1184]).unwrap();
    let mut echo = |values: [&[u8]; 6], format| {
        let values = values.iter().map(|value| (Format::Binary, Some(*value)));
        block_on(client.session.bind("", "", values, &[format]))?;
        client.execute("", 0).map(|(_, output)| output)
    };
    let text = "t -2 256 -9187201950435737472 é \"2000-01-01·00:00:00.000001+00\"";
    assert_eq!(echo(values, Format::Text).unwrap().lines(), [text]);
    let fields = values.map(|value| [&(value.len() as u32).to_be_bytes(), value].concat());
    assert_eq!(
        echo(values, Format::Binary).unwrap().rows,
        [[vec![0, 6], fields.concat()].concat()]
    );
    let bad: [(usize, &[u8], _); 5] = [
        (2, &[0; 5], "22P03"),
        (2, &[0; 3], "08P01"),
        (4, &[0xff], "22021"),
        (4, &[0], "22021"),
        (5, &[0x80; 8], "22008"),
    ];
    for (index, value, expected) in bad {
        let mut values = values;
        values[index] = value;
        assert_eq!(code(echo(values, Format::Text)), expected);
    }
}

#[test]
fn a_portal_resumes_with_its_snapshot() {
    let mut client = with_table();
    client.run("BEGIN");
    client.prepare("all", "SELECT id FROM t ORDER BY id", &[]).unwrap();
    client.bind("p", "all", &[]).unwrap();
    client.run("DELETE FROM t");
    let mut fetch = |limit| {
        let (flow, output) = client.execute("p", limit).unwrap();
        (flow, output.lines().join(","), output.events.join(","))
    };
    assert_eq!(fetch(2), (Flow::Suspended, "1,2".into(), "".into()));
    assert_eq!(fetch(u64::MAX), (Flow::Done, "3,4,5".into(), "SELECT 3".into()));
    assert_eq!(fetch(0), (Flow::Done, "".into(), "SELECT 0".into()));
    client.bind("q", "all", &[]).unwrap();
    assert_eq!(client.fails("TRUNCATE t"), "55006");
    client.run("ROLLBACK");
    assert_eq!(code(client.execute("q", 0)), "34000");
}

#[test]
fn rows_stream_through_a_small_sink() {
    let mut output = Output { capacity: Some(10), ..Output::default() };
    block_on(Client::new().session.query("SELECT n FROM generate_series(1, 50005) n", &mut output))
        .unwrap();
    assert_eq!((output.flushed, output.rows.len()), (50_000, 5));
}

#[test]
fn messages_up_to_sync_are_one_transaction() {
    let mut client = with_table();
    client.prepare("add", "INSERT INTO t (id) VALUES ($1)", &[]).unwrap();
    for fault in ["duplicate", "protocol"] {
        client.bind("", "add", &["6"]).unwrap();
        assert_eq!(client.execute("", 0).unwrap().1.events, ["INSERT 0 1"]);
        match fault {
            "duplicate" => assert_eq!(code(client.call("add", &["1"])), "23505"),
            _ => block_on(client.session.abort()),
        }
        block_on(client.session.sync()).unwrap();
        assert_eq!(client.session.status(), TransactionStatus::Idle);
        assert_eq!(client.run("SELECT count(*) FROM t"), ["5"]);
    }
    client.run("BEGIN");
    assert_eq!(code(client.bind("", "add", &[])), "08P01");
    assert_eq!(client.session.status(), TransactionStatus::Failed);
    assert_eq!(code(client.bind("", "add", &["7"])), "25P02");
    assert_eq!(client.try_run("COMMIT").unwrap().events, ["ROLLBACK"]);
}

#[test]
fn names_of_statements_and_portals_are_checked() {
    let mut client = Client::new();
    client.prepare("s", "SELECT 1", &[]).unwrap();
    assert_eq!(code(client.prepare("s", "SELECT 1", &[])), "42P05");
    client.bind("p", "s", &[]).unwrap();
    assert_eq!(code(client.bind("p", "s", &[])), "42P03");
    client.run("DEALLOCATE s");
    assert_eq!(code(client.bind("", "s", &[])), "26000");
    client.prepare("", " -- nothing", &[]).unwrap();
    assert_eq!(client.call("", &[]).unwrap().events, ["empty"]);
}

#[test]
fn a_prepared_statement_follows_the_schema() {
    let context = Context::new(&engine());
    let [mut reader, mut writer] = [(); 2].map(|()| Client::connect(&context));
    writer.run("CREATE TABLE t (a int, b int); INSERT INTO t VALUES (1, 10)");
    reader.prepare("s", "SELECT b FROM t WHERE a = $1", &[]).unwrap();
    writer.run("ALTER TABLE t ADD PRIMARY KEY (a)");
    assert_eq!(reader.call("s", &["1"]).unwrap().lines(), ["10"]);
    reader.run("BEGIN; DROP TABLE t; CREATE TABLE t (b int, a int); INSERT INTO t VALUES (20, 1)");
    assert_eq!(reader.call("s", &["1"]).unwrap().lines(), ["20"]);
    reader.run("ROLLBACK");
    assert_eq!(reader.call("s", &["1"]).unwrap().lines(), ["10"]);
    writer.run("DROP TABLE t");
    assert_eq!(code(reader.call("s", &["1"])), "42P01");
    writer.run("CREATE TABLE t (a int, b text)");
    assert_eq!(code(reader.call("s", &["1"])), "0A000");
}

#[test]
fn a_regclass_parameter_is_looked_up() {
    let mut client = with_table();
    let sql = "SELECT relkind FROM pg_catalog.pg_class WHERE oid=$1::pg_catalog.regclass";
    client.prepare("", sql, &[]).unwrap();
    assert_eq!(client.call("", &["public.T"]).unwrap().lines(), ["r"]);
    assert_eq!(client.call("", &["t_pkey"]).unwrap().lines(), ["i"]);
    assert_eq!(code(client.call("", &["\"T\""])), "42P01");
}

#[test]
fn each_statement_has_its_tag_and_its_notices() {
    let mut client = with_table();
    let sql = "UPDATE t SET name = NULL WHERE id < 3; DELETE FROM t WHERE id = 9; TRUNCATE t; END; \
               DROP TABLE IF EXISTS u; START TRANSACTION; BEGIN; SAVEPOINT s; RELEASE s; SHOW jit; ABORT";
    let expected = "UPDATE 2, DELETE 0, TRUNCATE TABLE, WARNING 25P01, COMMIT, NOTICE 00000, DROP TABLE, \
                    START TRANSACTION, WARNING 25001, BEGIN, SAVEPOINT, RELEASE, SHOW, ROLLBACK";
    assert_eq!(client.try_run(sql).unwrap().events.join(", "), expected);
    let quiet = client.try_run("SET client_min_messages = warning; DROP TABLE IF EXISTS u");
    assert_eq!(quiet.unwrap().events, ["SET", "DROP TABLE"]);
    assert_eq!(client.try_run(" ; ;").unwrap().events, ["empty"]);
}

#[test]
fn errors_say_where_and_what() {
    let mut client = with_table();
    client.run("SELECT 'é', id FROM t WHERE id = '1'");
    for (sql, position) in [
        ("SELECT 'é', nope FROM t", 13),
        ("SELECT 1; SELECT * FROM nope", 25),
        ("SELECT id + name FROM t", 11),
        ("SELECT (1 + ) FROM t", 13),
        ("SELECT 'ééé', id FROM t WHERE id = 'x'", 36),
        ("UPDATE t SET", 13),
    ] {
        assert_eq!(client.try_run(sql).err().unwrap().position(), Some(position), "{sql}");
    }
    let error = client.try_run("INSERT INTO t VALUES (2)").err().unwrap();
    assert_eq!(
        (error.detail(), error.constraint()),
        (Some("Key (id)=(2) already exists."), Some("t_pkey"))
    );
}

#[test]
fn startup_parameters_are_applied_and_changes_reported() {
    let context = Context::new(&engine());
    let options = r"-c lock_timeout=2000 --default-transaction-isolation=repeatable\ read";
    let parameters = [("user", "ann"), ("application_name", "app"), ("options", options)];
    let mut client = Client { session: Session::new(&context, parameters).unwrap() };
    let reported = |client: &mut Client| {
        let mut all = Vec::new();
        client.session.report_parameters(|name, value| all.push(format!("{name}={value}")));
        all
    };
    let first = reported(&mut client).join(" ");
    assert!(first.contains("session_authorization=ann") && first.contains("server_version=18"));
    client.run("BEGIN; SET application_name = other; SET lock_timeout = 5");
    assert_eq!(reported(&mut client), ["application_name=other"]);
    client.run("ROLLBACK; SET lock_timeout = 7; RESET ALL");
    assert_eq!(reported(&mut client), ["application_name=app"]);
    assert_eq!(client.run("SHOW lock_timeout"), ["2s"]);
    assert_eq!(client.run("SHOW transaction_isolation"), ["\"repeatable·read\""]);
    assert_eq!(code(Session::new(&context, [("nope", "1")])), "42704");
    assert_eq!(code(Session::new(&context, [("TimeZone", "AAA3BBB")])), "0A000");
}

#[test]
fn describing_a_statement_notices_a_change_of_schema() {
    let mut client = Client::new();
    client.run("CREATE TABLE t (a int)");
    client.prepare("s", "SELECT * FROM t", &[]).unwrap();
    client.run("ALTER TABLE t ADD PRIMARY KEY (a)");
    assert!(block_on(client.session.describe_statement("s")).is_ok());
    client.run("DROP TABLE t");
    assert_eq!(code(block_on(client.session.describe_statement("s"))), "42P01");
    client.run("CREATE TABLE t (a text)");
    assert_eq!(code(block_on(client.session.describe_statement("s"))), "0A000");
}

#[test]
fn a_pipeline_is_a_block_after_its_first_statement() {
    let mut client = Client::new();
    let mut run = |sql| {
        client.prepare("", sql, &[])?;
        client.bind("", "", &[])?;
        client.execute("", 0).map(|(_, output)| output.events)
    };
    for sql in ["VACUUM", "VACUUM", "BEGIN", "COMMIT", "VACUUM", "SELECT 1"] {
        run(sql).unwrap();
    }
    assert_eq!(run("SET LOCAL lock_timeout = 5").unwrap(), ["SET"]);
    assert_eq!(code(run("VACUUM")), "25001");
    assert_eq!(run("VACUUM").unwrap(), ["VACUUM"]);
}

#[test]
fn only_the_first_63_bytes_of_a_name_count() {
    let mut client = Client::new();
    let [first, second] = ["a", "b"].map(|end| "n".repeat(63) + end);
    client.prepare(&first, "SELECT 1", &[]).unwrap();
    assert_eq!(code(client.prepare(&second, "SELECT 2", &[])), "42P05");
    client.bind(&first, &second, &[]).unwrap();
    assert_eq!(client.execute(&second, 0).unwrap().1.lines(), ["1"]);
    client.run(&format!("DEALLOCATE {first}"));
}

#[test]
fn show_is_suspended_at_a_limit_of_one_row() {
    let mut client = Client::new();
    client.prepare("", "SHOW jit", &[]).unwrap();
    client.bind("", "", &[]).unwrap();
    let [first, second] = [(); 2].map(|()| client.execute("", 1).unwrap());
    assert_eq!((first.0, first.1.rows.len(), first.1.events.len()), (Flow::Suspended, 1, 0));
    assert_eq!((second.0, second.1.rows.len()), (Flow::Done, 0));
    assert_eq!(second.1.events, ["SHOW"]);
}

#[test]
fn a_column_keeps_its_origin_through_a_cast_to_its_own_type() {
    let sql =
        "SELECT id, id::int, name::varchar(5), id::bigint, id::bigint::int, name::varchar FROM t";
    let columns = with_table().try_run(sql).unwrap().columns.unwrap();
    assert_eq!(columns.iter().map(|c| c.column_number()).collect::<Vec<_>>(), [1, 1, 2, 0, 0, 0]);
}
