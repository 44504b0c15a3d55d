//! SQL in the program's own process: a schema, a transaction, a second thread and a join.

use quietline_sql::{Connection, Result};

fn main() -> Result<()> {
    let directory = tempfile::tempdir().expect("a temporary directory");
    let mut db = Connection::open(&directory)?;
    db.execute(
        "CREATE TABLE customers (id int PRIMARY KEY, name text NOT NULL);
         CREATE TABLE orders (customer int, number int, total numeric(8, 2), PRIMARY KEY (customer, number))",
        &[],
    )?;

    db.execute("BEGIN", &[])?;
    for (id, name) in [(1, "Bakery"), (2, "Florist")] {
        db.execute("INSERT INTO customers VALUES ($1, $2)", &[&id, &name])?;
    }
    db.execute("COMMIT", &[])?;

    let engine = db.engine().clone();
    let clerk = std::thread::spawn(move || {
        let orders = "INSERT INTO orders VALUES ($1, 1, $2), ($1, 2, $3)";
        Connection::new(&engine)?.execute(orders, &[&1, &"19.90", &"5.25"])
    });
    assert_eq!(clerk.join().expect("the thread does not panic")?, 2);

    let totals = "SELECT name, count(number), sum(total)
                  FROM customers c LEFT JOIN orders ON customer = c.id AND total > $1
                  GROUP BY c.id ORDER BY name";
    for row in db.query(totals, &[&0])? {
        let (name, orders, total): (String, i64, Option<String>) =
            (row.get(0)?, row.get(1)?, row.get(2)?);
        println!("{name}: {orders} orders, {}", total.as_deref().unwrap_or("nothing to pay"));
    }
    Ok(())
}
