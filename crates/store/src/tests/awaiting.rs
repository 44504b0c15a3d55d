//! Awaited calls leave the disk to other threads, and can be dropped at any point.

use std::collections::BTreeMap;
use std::pin::pin;
use std::task::{Context, Waker};

use super::*;
use crate::Error;
use crate::disk::faulty::FaultyDisk;

/// Runs `work` on a small store, and checks that this thread makes no call at all to its disk.
fn off_the_disk(work: impl AsyncFnOnce(&Database) -> Result<()>) {
    let disk = FaultyDisk::default();
    let db = open_small(Arc::new(disk.clone()), 64, &JOBS).unwrap();
    disk.state().uncached = true;
    disk.state().callers.clear();
    block_on(work(&db)).unwrap();
    block_on(db.close_async()).unwrap();
    let callers = disk.state().callers.clone();
    assert!(!callers.is_empty() && !callers.contains(&std::thread::current().id()));
}

#[test]
fn awaited_work_far_larger_than_the_pool_leaves_the_disk_to_other_threads() {
    off_the_disk(async |db| {
        let table = db.table_async::<u32, Vec<u8>>("t").await?;
        let mut tx = db.write()?;
        for key in 0..10_000 {
            tx.put_async(&table, &(key * 7919 % 10_000), &[1; 300]).await?;
        }
        tx.commit_async().await?;

        let (old, mut tx) = (db.read()?, db.write()?);
        let (mut rows, savepoint) = (tx.range(&table, ..), tx.savepoint());
        while let Some((key, _)) = rows.next_ref_async().await? {
            tx.put_async(&table, &key, &vec![2; if key % 500 == 0 { 50_000 } else { 300 }]).await?;
        }
        assert_eq!(old.get_async(&table, &500).await?, Some(vec![1; 300]));
        // A read that follows a rollback which was cut short does not finish it.
        let context = &mut Context::from_waker(Waker::noop());
        assert!(pin!(tx.rollback_to_async(savepoint)).poll(context).is_pending());
        assert_eq!(tx.get_async(&table, &0).await?, Some(vec![1; 300]));
        tx.rollback_async().await?;
        db.checkpoint_async().await
    });
}

#[test]
fn so_does_a_commit_table_that_outgrows_the_pool() {
    off_the_disk(async |db| {
        let (table, old) = (db.table_async::<u8, u32>("t").await?, db.read()?);
        for number in 0..80_000 {
            let mut tx = db.write()?;
            tx.set_durable(false);
            tx.put_async(&table, &0, &number).await?;
            tx.commit_async().await?;
        }
        assert_eq!(old.get_async(&table, &0).await?, None);
        assert!(db.engine().pages.files.existing().into_iter().any(files::is_transient));
        Ok(())
    });
}

#[test]
fn so_do_more_tables_than_open_files() {
    off_the_disk(async |db| {
        let mut tables = Vec::new();
        for number in 0..140 {
            tables.push(db.table_async::<u8, u8>(&number.to_string()).await?);
        }
        for table in tables.iter().chain(&tables) {
            db.transact_async(async |tx| tx.put_async(table, &1, &2).await).await?;
        }
        let (old, mut tx) = (db.read()?, db.write()?);
        tx.truncate_async(&tables[0]).await?;
        tx.drop_table_async(&tables[1]).await?;
        assert!(tx.open_table_async::<u8, u8>("1").await?.is_none());
        tx.commit_async().await?;
        assert!(old.predates_async(&tables[0]).await?);
        assert_eq!(db.read()?.table_names_async().await?.len(), 139);
        Ok(())
    });
}

#[test]
fn so_do_loaders_and_scratch_files() {
    off_the_disk(async |db| {
        let (table, mut tx) = (db.table_async::<u32, Vec<u8>>("t").await?, db.write()?);
        let value = |key: u32| vec![key as u8; [700, 9000, 700_000][(key % 2000 / 999) as usize]];
        let keys = || (0..4000).filter(|key| key % 2000 < 1050 || key % 2000 == 1999);
        let files = db.engine().pages.files.existing();
        drop(tx.loader_async(&table).await?);
        while db.engine().pages.files.existing() != files {
            std::thread::yield_now();
        }
        let mut loader = tx.loader_async(&table).await?;
        for key in keys() {
            loader.push_async(&key, &value(key)).await?;
        }
        assert!(matches!(loader.push_async(&0, &[]).await, Err(Error::OutOfOrder)));
        tx.finish_load_async(loader).await?;
        for key in keys() {
            assert!(tx.get_async(&table, &key).await? == Some(value(key)));
        }
        tx.commit_async().await?;

        let (mut scratch, mut bytes) = (db.scratch_file_async().await?, [0; 4]);
        scratch.append_async(b"one, ").await?;
        scratch.append_async(b"two").await?;
        scratch.read_at_async(4, &mut bytes).await?;
        assert_eq!(&bytes, b" two");
        assert!(matches!(scratch.read_at_async(5, &mut bytes).await, Err(Error::Misuse { .. })));
        Ok(())
    });
}

#[test]
fn a_loader_or_scratch_file_whose_write_was_dropped_takes_no_more() {
    let disk = FaultyDisk::default();
    let db = open_small(Arc::new(disk.clone()), 64, &JOBS).unwrap();
    let (table, mut tx) = (db.table::<u8, Vec<u8>>("t").unwrap(), db.write().unwrap());
    let (mut loader, mut scratch) = (tx.loader(&table).unwrap(), db.scratch_file().unwrap());
    let (stalled_disk, context) = (disk.state(), &mut Context::from_waker(Waker::noop()));
    assert!(pin!(loader.push_async(&1, &vec![0; 1 << 20])).poll(context).is_pending());
    assert!(pin!(scratch.append_async(b"lost")).poll(context).is_pending());
    drop(stalled_disk);
    assert!(matches!(scratch.append(b"more"), Err(Error::Misuse { .. })) && scratch.is_empty());
    assert!(matches!(tx.finish_load(loader), Err(Error::Misuse { .. })));
}

#[test]
fn a_dropped_future_changes_nothing_and_leaks_nothing() {
    let db = in_memory(40, &JOBS);
    let table = db.table::<u8, Vec<u8>>("t").unwrap();
    let (mut rng, context) = (fastrand::Rng::with_seed(1), &mut Context::from_waker(Waker::noop()));
    let (mut committed, mut dropped) = (BTreeMap::new(), 0);
    for _ in 0..40 * scale() {
        let (mut tx, mut model) = (db.write().unwrap(), committed.clone());
        for _ in 0..10 {
            let (key, value) =
                (rng.u8(..8), vec![rng.u8(..); [5, 3000, 1_200_000][rng.usize(..3)]]);
            let finished = {
                let mut put = pin!(tx.put_async(&table, &key, &value));
                let polls = [1, 2, 50, 100_000][rng.usize(..4)];
                (0..polls).any(|_| put.as_mut().poll(context).map(Result::unwrap).is_ready())
            };
            dropped += u32::from(!finished);
            model.extend(finished.then_some((key, value)));
            assert!(rng.bool() || tx.get(&table, &key).unwrap().as_ref() == model.get(&key));
        }
        if rng.bool() {
            tx.commit().unwrap();
            committed = model;
        } else {
            let _ = pin!(tx.rollback_async()).poll(context);
        }
    }
    assert!(dropped > 0 && db.read().unwrap().range(&table, ..).map(Result::unwrap).eq(committed));
    audit(&db);
}
