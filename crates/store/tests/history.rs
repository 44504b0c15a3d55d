//! A checker of histories: random concurrent transactions, and a search for cycles among them.
//!
//! Each value is the list of the transactions that have written it, so the final lists give the order
//! of the writes, and each read says exactly which version it saw. A key with no row is the empty
//! list, which makes phantoms ordinary dependencies.
#![cfg(not(loom))]

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Barrier;

use quietline::{Database, Isolation, Options, Result, Table};

const THREADS: u32 = 8;
/// Keys come in groups that are used for a while and then left, so that inserts never stop.
const GROUP: u32 = 8;

type Lists = Table<u32, Vec<u8>>;

/// A committed transaction's id, and the list that it saw at each key that it read.
type Observed = (u32, Vec<(u32, Vec<u32>)>);

fn ids(list: &[u8]) -> Vec<u32> {
    list.as_chunks().0.iter().map(|id| u32::from_le_bytes(*id)).collect()
}

fn transaction(
    db: &Database,
    lists: &Lists,
    level: Isolation,
    id: u32,
    base: u32,
) -> Result<Observed> {
    let mut rng = fastrand::Rng::with_seed(id.into());
    let (mut tx, mut reads) = (db.begin(level)?, Vec::new());
    tx.set_durable(rng.u8(..10) == 0);
    let read_only = rng.u8(..5) == 0;
    for _ in 0..rng.u8(2..6) {
        let key = base + rng.u32(..GROUP);
        match rng.u8(if read_only { 0..3 } else { 0..6 }) {
            0 | 1 => reads.push((key, ids(&tx.get(lists, &key)?.unwrap_or_default()))),
            2 => {
                let rows = tx.range(lists, key..key + 3);
                let rows: BTreeMap<_, _> =
                    if rng.bool() { rows.collect::<Result<_>>() } else { rows.rev().collect() }?;
                reads.extend(
                    (key..key + 3)
                        .map(|key| (key, rows.get(&key).map_or(Vec::new(), |list| ids(list)))),
                );
            }
            choice => {
                let old = if choice == 3 {
                    tx.get(lists, &key)?
                } else {
                    tx.get_for_update(lists, &key)?
                };
                let old = old.unwrap_or_default();
                tx.put(lists, &key, &[&old[..], &id.to_le_bytes()].concat())?;
                reads.push((key, ids(&old)));
            }
        }
        std::thread::yield_now();
    }
    tx.commit().map(|()| (id, reads))
}

/// Runs the workload, and returns how many transactions committed and how many lie on or behind a cycle.
fn check(level: Isolation) -> (usize, usize) {
    let rounds =
        600 * std::env::var("QUIETLINE_TEST_SCALE").map_or(1, |scale| scale.parse().unwrap());
    let db = Options::new().open_in_memory().unwrap();
    let (lists, barrier) = (db.table("lists").unwrap(), Barrier::new(THREADS as usize));
    let work = |thread: u32| {
        let attempt = |round: u32| {
            if round.is_multiple_of(4) {
                barrier.wait();
            }
            let outcome =
                transaction(&db, &lists, level, round * THREADS + thread, round / 4 * GROUP);
            outcome.inspect_err(|error| assert!(error.is_retryable(), "{error}")).ok()
        };
        (0..rounds).filter_map(attempt).collect::<Vec<_>>()
    };
    let history: Vec<Observed> = std::thread::scope(|scope| {
        let threads: Vec<_> =
            (0..THREADS).map(|thread| scope.spawn(move || work(thread))).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });

    let rows = db.read().unwrap().range(&lists, ..).map(Result::unwrap);
    let order: BTreeMap<u32, Vec<u32>> = rows.map(|(key, list)| (key, ids(&list))).collect();
    let mut edges = BTreeSet::new();
    order
        .values()
        .for_each(|writers| edges.extend(writers.windows(2).map(|pair| (pair[0], pair[1]))));
    for (reader, reads) in &history {
        for (key, seen) in reads {
            let writers = order.get(key).map_or(&[][..], Vec::as_slice);
            assert!(
                writers.starts_with(seen),
                "transaction {reader} saw a write that was lost or rolled back"
            );
            edges.extend(seen.last().map(|&writer| (writer, *reader)));
            edges.extend(writers.get(seen.len()).map(|&overwriter| (*reader, overwriter)));
        }
    }
    edges.retain(|(from, to)| from != to);

    // Takes away the transactions that nothing precedes, until only cycles hold the rest.
    let mut before: BTreeMap<u32, usize> = history.iter().map(|(id, _)| (*id, 0)).collect();
    edges.iter().for_each(|(_, to)| {
        *before.get_mut(to).expect("only committed transactions have written") += 1
    });
    let mut free: Vec<u32> =
        before.iter().filter(|(_, count)| **count == 0).map(|(id, _)| *id).collect();
    while let Some(id) = free.pop() {
        before.remove(&id);
        for (_, next) in edges.range((id, 0)..=(id, u32::MAX)) {
            let count = before.get_mut(next).unwrap();
            *count -= 1;
            free.extend((*count == 0).then_some(*next));
        }
    }
    (history.len(), before.len())
}

#[test]
fn serializable_histories_have_no_cycle() {
    let (committed, tangled) = check(Isolation::Serializable);
    assert!(committed > 1500 && tangled == 0, "{tangled} of {committed}");
}

#[test]
fn snapshot_histories_do_have_cycles() {
    assert_ne!(check(Isolation::Snapshot).1, 0);
}
