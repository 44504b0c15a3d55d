//! What a store takes of memory and of the disk. Only one test may run in this process, which it measures.
#![cfg(all(target_os = "linux", not(loom), not(feature = "trace")))]

use std::fs;
use std::path::Path;

use quietline::{Database, Options, Result};

const BUDGET: u64 = 16_000_000;
const ROWS: u64 = 80_000;

/// The bytes of a line of `/proc/self/status`.
fn status(name: &str) -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(name)).unwrap();
    line.trim_matches(|c: char| !c.is_ascii_digit()).parse::<u64>().unwrap() << 10
}

fn size_of(directory: &Path) -> u64 {
    fs::read_dir(directory)
        .unwrap()
        .filter_map(|file| Some(file.ok()?.metadata().ok()?.len()))
        .sum()
}

#[test]
fn an_empty_store_is_small_and_transactions_five_times_the_budget_stay_within_it() -> Result<()> {
    let before = status("RssAnon");
    let directory = tempfile::tempdir().unwrap();
    let db = Options::new().memory(BUDGET as usize).max_log(64 << 20).open(&directory)?;
    let table = db.table::<u64, [u8; 1000]>("t")?;
    let all_are = |byte| -> Result<bool> {
        let rows = db.read()?.range(&table, ..).map(Result::unwrap);
        Ok(rows.eq((0..ROWS).map(|key| (key, [byte; 1000]))))
    };

    db.transact(|tx| (0..ROWS).try_for_each(|key| tx.put(&table, &key, &[1; 1000])))?;
    let mut tx = db.write()?;
    for row in tx.range(&table, ..) {
        tx.put(&table, &row?.0, &[2; 1000])?;
    }
    assert!(all_are(1)?);
    tx.rollback()?;
    assert!(all_are(1)?);

    // The peak, less the program's own code.
    let taken = status("VmHWM") - status("RssFile") - before;
    println!("{taken} bytes of memory");
    assert!(taken <= BUDGET, "{taken} bytes of memory");

    let directory = tempfile::tempdir().unwrap();
    let empty = Database::open(&directory)?;
    let while_open = size_of(directory.path());
    empty.close()?;
    println!("{while_open} bytes on disk");
    assert!(while_open.max(size_of(directory.path())) < 2_000_000);
    Ok(())
}
