//! Awaited calls leave the disk to other threads, and can be dropped at any point.

use std::collections::BTreeMap;
use std::pin::pin;
use std::task::{Context, Waker};

use super::faulty_disk::FaultyDisk;
use super::*;

#[test]
fn awaited_writes_far_larger_than_the_pool_never_flush_on_the_callers_thread() {
    let disk = FaultyDisk::default();
    let db = open_small(Arc::new(disk.clone()), 64, &JOBS).unwrap();
    let (table, mut tx) = (db.table::<u32, [u8; 300]>("t").unwrap(), db.write().unwrap());
    disk.state().flushers.clear();
    block_on(async {
        for key in 0..20_000 {
            tx.put_async(&table, &(key * 7919 % 20_000), &[1; 300]).await.unwrap();
        }
        tx.commit_async().await.unwrap();
    });
    let flushers = disk.state().flushers.clone();
    assert!(!flushers.is_empty() && !flushers.contains(&std::thread::current().id()));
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
