//! A thousand tasks on one thread add to one counter. They await its lock and share their flushes.
//!
//! This uses tokio, but the store needs no particular runtime.

use quietline::{Database, Result, Table};

async fn visit(db: Database, counters: Table<String, u64>) -> Result<()> {
    let mut tx = db.write()?;
    let visits = tx.get_for_update_async(&counters, "visits").await?.unwrap_or(0);
    tx.put_async(&counters, "visits", &(visits + 1)).await?;
    tx.commit_async().await
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::result::Result<(), Box<dyn std::error::Error>> {
    let directory = tempfile::tempdir()?;
    let db = Database::open(&directory)?;
    let counters = db.table("counters")?;

    let tasks: Vec<_> =
        (0..1000).map(|_| tokio::spawn(visit(db.clone(), counters.clone()))).collect();
    for task in tasks {
        task.await??;
    }
    println!("{:?} visits", db.read()?.get_async(&counters, "visits").await?);
    Ok(db.close()?)
}
