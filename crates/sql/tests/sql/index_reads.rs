//! Reading through an index gives what a scan gives, under any snapshot.

use quietline_sql::Context;

use crate::client::{Client, engine};

const COLUMNS: [(&str, &[&str]); 3] = [
    ("a", &["NULL", "-32768", "0", "255", "32767", "-32769", "5000000000"]),
    ("b", &["NULL", "''", "'a'", "'ab'", "'é'", "'a '", "'b'"]),
    ("c", &["NULL", "-1.5", "0", "1.00", "'NaN'", "1", "1e30"]),
];
const ORDERS: [&str; 4] = ["", " DESC", " NULLS FIRST", " DESC NULLS LAST"];

fn condition(random: &mut fastrand::Rng, depth: u8) -> String {
    let (name, values) = COLUMNS[random.usize(..3).min(random.usize(..3))];
    let [x, y] = [(); 2].map(|()| *random.choice(values).unwrap());
    match random.u8(..if depth == 0 { 7 } else { 10 }) {
        0 => format!("{name} IS {}NULL", random.choice(["", "NOT "]).unwrap()),
        1 => format!("{name} IN ({x}, {y})"),
        2 => format!("{name} BETWEEN {x} AND {y}"),
        3 => format!("({name}, id) >= ({x}, 50)"),
        4 => format!("{name} = {x}"),
        5 | 6 => format!("{name} {} {x}", random.choice(["<", "<=", ">", ">="]).unwrap()),
        7 => format!("({} OR {})", condition(random, depth - 1), condition(random, depth - 1)),
        _ => format!("{} AND {}", condition(random, depth - 1), condition(random, depth - 1)),
    }
}

#[test]
fn random_conditions_and_orders_agree_with_a_table_that_has_no_index() {
    let (mut client, mut random, mut indexed) = (Client::new(), fastrand::Rng::with_seed(11), 0);
    let column = |index: usize| {
        format!("(VALUES (NULL), ({})) v{index}", COLUMNS[index].1[1..5].join("), ("))
    };
    client.run(&format!(
        "CREATE TABLE plain (id serial, a smallint, b char(3), c numeric);
         INSERT INTO plain (a, b, c) SELECT * FROM {}, {}, {};
         CREATE TABLE t (id int PRIMARY KEY, a smallint, b char(3), c numeric);
         INSERT INTO t TABLE plain",
        column(0),
        column(1),
        column(2)
    ));
    for round in 0..12 {
        let [a, b, c] = [(); 3].map(|()| random.choice(ORDERS).unwrap());
        let unique = if round % 2 == 0 { "UNIQUE" } else { "" };
        client.run(&format!(
            "CREATE {unique} INDEX i ON t (a{a}, b{b}, c{c}); CREATE INDEX j ON t (b{c})"
        ));
        for _ in 0..100 {
            let [x, y] = [a, b]
                .map(|same| if random.bool() { same } else { random.choice(ORDERS).unwrap() });
            let filter = condition(&mut random, 2);
            let (list, tail) = match random.u8(..4) {
                0 => ("min(a), max(a)", String::new()),
                1 => ("b, id", format!("ORDER BY b{y}, id DESC LIMIT 30")),
                2 => ("a, b", format!("ORDER BY a{x}, b{y}")),
                _ => ("id", "ORDER BY id + 0".into()),
            };
            let [ours, plain] = ["t", "plain"]
                .map(|from| format!("SELECT {list} FROM {from} WHERE {filter} {tail}"));
            assert_eq!(client.run(&ours), client.run(&plain), "{ours} with ({a}, {b}, {c})");
            let plan = client.run(&format!("EXPLAIN {ours}")).concat();
            indexed += usize::from(plan.contains("using·i·") || plan.contains("using·j·"));
        }
        client.run("DROP INDEX i, j");
    }
    assert!(indexed > 600, "only {indexed} queries used an index");
}

#[test]
fn a_snapshot_that_is_older_than_an_index_does_without_it() {
    const SQL: &str = "SELECT id FROM t WHERE n = 10";
    let context = Context::new(&engine());
    let [mut old, mut new] = [(); 2].map(|()| Client::connect(&context));
    new.run("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 10), (2, 20)");
    old.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    new.run("UPDATE t SET n = 30 - n");
    new.run("CREATE INDEX i ON t (n)");
    old.prepare("s", SQL, &[]).unwrap();
    let uses_index =
        |client: &mut Client| client.run(&format!("EXPLAIN {SQL}")).concat().contains("using·i·");
    for _ in 0..2 {
        assert_eq!((new.run(SQL).concat(), uses_index(&mut new)), ("2".into(), true));
        assert_eq!((old.run(SQL).concat(), uses_index(&mut old)), ("1".into(), false));
        assert_eq!(old.call("s", &[]).unwrap().lines(), ["1"]);
    }
    old.run("COMMIT");
    assert_eq!(old.call("s", &[]).unwrap().lines(), ["2"]);
    assert!(uses_index(&mut old));
}
