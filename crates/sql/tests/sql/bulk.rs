//! Work that is too large for the event loop or for memory, and data that outlives the engine.

use futures_lite::future::block_on;
use quietline_sql::{Budget, Context, Engine};

use crate::client::{Client, engine_with};

#[test]
fn sorts_and_key_builds_spill_to_disk() {
    let mut client = Client::connect(&Context::new(&engine_with(16 << 20)));
    // 50 MB of rows. The multiplier is coprime to the modulus, so the ids are a permutation.
    let filler = "x".repeat(500);
    client.run(&format!(
        "CREATE TABLE t (id int, n int, filler text); \
         INSERT INTO t SELECT n * 7919 % 100000, n, '{filler}' FROM generate_series(0, 99999) n"
    ));
    let ascending: Vec<_> = (0..100_000).map(|id| format!("{id} 500")).collect();
    assert!(client.run("SELECT id, length(filler) FROM t ORDER BY id") == ascending);
    assert_eq!(
        client.run("SELECT id FROM t ORDER BY id DESC LIMIT 2 OFFSET 1000"),
        ["98999", "98998"]
    );
    client.run("ALTER TABLE t ADD PRIMARY KEY (id)");
    assert!(client.run("SELECT id, length(filler) FROM t") == ascending);
    assert_eq!(client.run("SELECT n FROM t WHERE id = 7919"), ["1"]);
    assert_eq!(
        client.run("UPDATE t SET id = -id WHERE id % 10 = 1; SELECT min(id), count(*) FROM t"),
        ["-99991 100000"]
    );
}

#[test]
fn long_lists_work_in_a_small_budget() {
    let mut client = Client::connect(&Context::new(&engine_with(128 << 20)));
    let list = |n, item: fn(i32) -> String, separator| {
        (0..n).map(item).collect::<Vec<_>>().join(separator)
    };
    client.run("CREATE TABLE t (id int PRIMARY KEY, body text)");
    client.run(&format!(
        "INSERT INTO t VALUES {}",
        list(50_000, |n| format!("({n}, 'row {n}')"), ",")
    ));
    // Comparing each row with each item would take half a billion steps.
    let count = |filter| format!("SELECT count(*) FROM t WHERE {filter}");
    let names = list(10_000, |n| format!("'row {}'", 10 * n), ",");
    assert_eq!(client.run(&count(format!("body IN ({names})"))), ["5000"]);
    assert_eq!(client.run(&count(format!("body NOT IN ({names}, NULL)"))), ["0"]);
    assert_eq!(
        client.run(&count(format!("id IN ({})", list(10_000, |n| (2 * n).to_string(), ",")))),
        ["10000"]
    );
    assert_eq!(client.run(&count(list(3000, |n| format!("id = {}", 20 * n), " OR "))), ["2500"]);
    let union = list(1000, |n| format!("SELECT {}", n / 2), " UNION ");
    assert_eq!(client.run(&format!("SELECT count(*) FROM ({union}) s")), ["500"]);
}

#[test]
fn tables_and_row_ids_survive_a_restart() {
    let folder = tempfile::tempdir().unwrap();
    for round in 1..=3 {
        let store = quietline::Options::new().open(folder.path().join("data")).unwrap();
        let engine = Engine::open(store, Budget::new(64 << 20).unwrap()).unwrap();
        let mut client = Client::connect(&Context::new(&engine));
        client.run(&format!(
            "CREATE TABLE IF NOT EXISTS log (n int); CREATE TABLE t{round} (k text PRIMARY KEY)"
        ));
        client.run(&format!(
            "INSERT INTO log VALUES ({round}); INSERT INTO t{round} VALUES ('kept')"
        ));
        assert_eq!(client.run("SELECT n FROM log").concat(), "123"[..round]);
        assert_eq!(client.run("SELECT k FROM t1 WHERE k = 'kept'"), ["kept"]);
        client.run("BEGIN; DELETE FROM log; DROP TABLE t1");
        block_on(client.session.close());
        engine.close().unwrap();
    }
}
