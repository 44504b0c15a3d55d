//! Workers take jobs from one table without waiting for each other, and each job is done once.

use quietline::{Change, Database, Isolation, OnLocked, Options, Outcome, Result, Table};

/// Does the oldest job that no other worker holds. Returns `false` if there is none.
fn work_once(db: &Database, jobs: &Table<u64, String>, done: &Table<u64, String>) -> Result<bool> {
    let mut tx = db.begin(Isolation::ReadCommitted)?;
    let seen = tx.statement()?;
    for job in seen.range(jobs, ..) {
        let (number, text) = job?;
        if tx.change(&seen, jobs, &number, Change::Delete, OnLocked::Skip)? == Outcome::Done {
            // If this worker fails before the commit, the job is back in the queue.
            assert!(tx.insert(done, &number, &text.to_uppercase())?, "no job is done twice");
            tx.commit()?;
            return Ok(true);
        }
    }
    Ok(false)
}

fn main() -> Result<()> {
    let db = Options::new().open_in_memory()?;
    let (jobs, done) = (db.table::<u64, String>("jobs")?, db.table("done")?);
    db.transact(|tx| {
        (0..1000).try_for_each(|number| tx.put(&jobs, &number, &format!("job {number}")))
    })?;

    let worker = || {
        let mut count = 0;
        while work_once(&db, &jobs, &done)? {
            count += 1;
        }
        Ok::<u32, quietline::Error>(count)
    };
    std::thread::scope(|scope| {
        for worker in [(); 4].map(|()| scope.spawn(worker)) {
            println!("a worker did {} jobs", worker.join().expect("a worker does not panic")?);
        }
        Ok(())
    })
}
