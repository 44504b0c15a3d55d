//! The blocking API.

use quietline_sql::Connection;

use crate::client::{code, engine};

#[test]
fn values_come_back_as_they_went_in() {
    let mut db = Connection::new(&engine()).unwrap();
    db.execute("CREATE TABLE t (i bigint, f float8, b bool, s text, y bytea, n int)", &[]).unwrap();
    let (text, bytes) = ("é'); DROP TABLE t; --", vec![0u8, 92, 255]);
    for float in [0.1, f64::MIN_POSITIVE, f64::NEG_INFINITY] {
        let insert = "INSERT INTO t VALUES ($1, $2, $3, $4, $5, $6) RETURNING *";
        let row =
            &db.query(insert, &[&i64::MIN, &float, &true, &text, &bytes, &None::<i32>]).unwrap()[0];
        assert_eq!(
            (row.get(0).ok(), row.get(1).ok(), row.get(2).ok()),
            (Some(i64::MIN), Some(float), Some(true))
        );
        assert_eq!(
            (row.get::<String>(3).unwrap(), row.get(4).ok()),
            (text.into(), Some(bytes.clone()))
        );
        assert_eq!(row.get::<Option<i32>>(5).unwrap(), None);
        let codes = [0, 5, 6].map(|column| code(row.get::<i32>(column)));
        assert_eq!(codes, ["22P02", "22004", "42703"]);
    }
    assert_eq!(db.execute("UPDATE t SET n = $1 WHERE f > 0", &[&1]).unwrap(), 2);
}

#[test]
fn an_error_leaves_the_connection_usable_and_only_commits_last() {
    let directory = tempfile::tempdir().unwrap();
    let mut db = Connection::open(&directory).unwrap();
    db.execute("CREATE TABLE t (id int PRIMARY KEY)", &[]).unwrap();
    let insert = "INSERT INTO t VALUES ($1)";
    db.execute(insert, &[&1]).unwrap();
    assert_eq!(code(db.execute(insert, &[&1])), "23505");
    assert_eq!(code(db.execute(insert, &[&"one"])), "22P02");
    assert_eq!(code(db.execute(insert, &[&2, &3])), "08P01");
    assert_eq!(code(db.execute("COPY t FROM STDIN", &[])), "0A000");
    db.execute("BEGIN", &[]).unwrap();
    db.execute(insert, &[&2]).unwrap();
    drop(db);
    let rows = Connection::open(&directory).unwrap().query("SELECT sum(id) FROM t", &[]).unwrap();
    assert_eq!(rows[0].get::<i64>(0).unwrap(), 1);
}
