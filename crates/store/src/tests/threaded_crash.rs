//! Crashes under real threads: writers, readers, DDL and all background jobs run at once on a
//! [`FaultyDisk`] until a fault strikes. A seed fixes the work and the faults, but not the schedule.
//!
//! Each transfer moves money between two accounts and counts itself in its writer's own row. So the
//! sum shows a commit that is half there, and the counts show one that is lost or was rolled back.

use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use quietline_sync::atomic::Ordering::Relaxed;
use quietline_sync::atomic::{AtomicBool, AtomicU64};

use super::*;
use crate::disk::faulty::{Fault, FaultyDisk};
use crate::{Error, Isolation, Snapshot, Transaction};

const SEEDS: u64 = 6;
const CRASHES_PER_SEED: u64 = 8;
const WRITERS: usize = 6;
const ACCOUNTS: u16 = 200;
/// A life ends here if its fault has not struck.
const LONGEST_LIFE: Duration = Duration::from_millis(500);

/// A balance, the transfers that touched it, and padding. An absent account has none of them.
type Account = (i64, u64, Vec<u8>);

struct Bank {
    accounts: Table<(u16, Vec<u8>), Account>,
    counts: Table<u8, u64>,
    /// Reloaded whole: always the keys below some number, each with that number.
    loaded: Table<u32, u32>,
}

/// Bounds on one writer's count after a crash.
#[derive(Default)]
struct Promise {
    acknowledged: AtomicU64,
    attempted: AtomicU64,
}

fn key_of(number: u16) -> (u16, Vec<u8>) {
    (number, vec![9; [0, 0, 20, 700][usize::from(number % 4)]])
}

impl Bank {
    fn open(db: &Database) -> Bank {
        Bank {
            accounts: db.table("accounts").unwrap(),
            counts: db.table("counts").unwrap(),
            loaded: db.table("loaded").unwrap(),
        }
    }

    /// Asserts that the view holds only whole commits, and returns each writer's count.
    fn check(&self, view: &Snapshot) -> Result<Vec<u64>> {
        let (mut sum, mut touches) = (0, 0);
        for row in view.range(&self.accounts, ..) {
            let (_, (balance, touched, padding)) = row?;
            assert!(padding.iter().all(|&byte| byte == balance as u8), "a value is mangled");
            (sum, touches) = (sum + balance, touches + touched);
        }
        let count = |writer| Ok(view.get(&self.counts, &(writer as u8))?.unwrap_or(0));
        let counts = (0..WRITERS).map(count).collect::<Result<Vec<u64>>>()?;
        assert_eq!((sum, touches), (0, 2 * counts.iter().sum::<u64>()), "a commit is not whole");
        let loaded = view.range(&self.loaded, ..).collect::<Result<Vec<_>>>()?;
        assert!(loaded.iter().all(|&(_, len)| len as usize == loaded.len()), "a load is not whole");
        Ok(counts)
    }

    fn add(&self, tx: &mut Transaction, rng: &mut Rng, amount: i64, touches: u64) -> Result<()> {
        let key = key_of(rng.u16(..ACCOUNTS));
        let (balance, touched, _) = tx.get_for_update(&self.accounts, &key)?.unwrap_or_default();
        let len = [0, 10, 100, 900, 1900, 20_000][rng.usize(..6)];
        let balance = balance + amount;
        tx.put(&self.accounts, &key, &(balance, touched + touches, vec![balance as u8; len]))
    }

    /// Closes one account into another, which leaves tombstones and sparse leaves to clean.
    fn close_account(&self, tx: &mut Transaction, rng: &mut Rng) -> Result<()> {
        let key = key_of(rng.u16(..ACCOUNTS));
        let Some((balance, touched, _)) = tx.get_for_update(&self.accounts, &key)? else {
            return Ok(());
        };
        tx.delete(&self.accounts, &key)?;
        self.add(tx, rng, balance, touched)
    }

    fn transfer(&self, db: &Database, rng: &mut Rng, writer: u8, promise: &Promise) -> Result<()> {
        let levels = [Isolation::ReadCommitted, Isolation::Snapshot, Isolation::Serializable];
        let (mut tx, durable) = (db.begin(levels[rng.usize(..3)])?, rng.bool());
        tx.set_durable(durable);
        let amount = rng.i64(1..100);
        self.add(&mut tx, rng, amount, 1)?;
        if rng.u8(..4) == 0 {
            let savepoint = tx.savepoint();
            (0..rng.u8(..12)).try_for_each(|_| self.add(&mut tx, rng, 1000, 0))?;
            tx.rollback_to(savepoint)?;
        }
        (0..rng.u8(..3)).try_for_each(|_| self.close_account(&mut tx, rng))?;
        self.add(&mut tx, rng, -amount, 1)?;
        let count = tx.get_for_update(&self.counts, &writer)?.unwrap_or(0) + 1;
        tx.put(&self.counts, &writer, &count)?;
        if rng.u8(..8) == 0 {
            return tx.rollback();
        }
        promise.attempted.fetch_max(count, Relaxed);
        if rng.bool() { tx.commit() } else { block_on(tx.commit_async()) }?;
        if durable {
            promise.acknowledged.store(count, Relaxed);
        }
        Ok(())
    }

    fn reload(&self, db: &Database, rng: &mut Rng) -> Result<()> {
        let (mut tx, len) = (db.write()?, rng.u32(..600));
        tx.set_durable(rng.bool());
        let mut loader = tx.loader(&self.loaded)?;
        (0..len / 2).try_for_each(|key| loader.push(&key, &len))?;
        tx.finish_load(loader)?;
        (len / 2..len).try_for_each(|key| tx.put(&self.loaded, &key, &len))?;
        if rng.u8(..4) == 0 { tx.rollback() } else { tx.commit() }
    }
}

/// Recovers, checks what was promised, works until a fault, and crashes.
fn life(disk: &FaultyDisk, rng: &mut Rng, promises: &[Promise]) {
    let db = open_small(Arc::new(disk.clone()), [64, 128, 1000][rng.usize(..3)], &JOBS).unwrap();
    let bank = Bank::open(&db);
    for (count, promise) in bank.check(&db.read().unwrap()).unwrap().into_iter().zip(promises) {
        let least = promise.acknowledged.swap(count, Relaxed);
        let most = promise.attempted.swap(count, Relaxed);
        assert!((least..=most).contains(&count), "recovered {count}, outside {least}..={most}");
    }

    let fault = [Fault::Halt, Fault::Halt, Fault::Error, Fault::Full(3000)][rng.usize(..4)];
    disk.plan(Some(fault), rng.u64(1..20_000));
    let (over, began) = (AtomicBool::new(false), Instant::now());
    let repeat = |mut rng: Rng, step: &dyn Fn(&mut Rng) -> Result<()>| {
        while !over.load(Relaxed) {
            let outcome = step(&mut rng);
            let expected = |error: &Error| match (error, fault) {
                (Error::Stopped { cause }, _) if matches!(**cause, Error::Corrupt { .. }) => false,
                (Error::Conflict | Error::Deadlock | Error::Closed, _) => true,
                (Error::DiskFull { .. }, Fault::Full(_)) => true,
                (Error::Io { .. } | Error::Stopped { .. }, Fault::Halt | Fault::Error) => true,
                _ => false,
            };
            assert!(outcome.as_ref().err().is_none_or(expected), "{outcome:?} under {fault:?}");
        }
    };
    thread::scope(|scope| {
        let (db, bank, repeat) = (&db, &bank, &repeat);
        for (writer, promise) in (0..).zip(promises) {
            let rng = rng.fork();
            scope.spawn(move || repeat(rng, &|rng| bank.transfer(db, rng, writer, promise)));
        }
        let [reader, loader, checkpointer] = [(); 3].map(|()| rng.fork());
        let pause = |rng: &mut Rng| thread::sleep(Duration::from_millis(rng.u64(..20)));
        scope.spawn(move || repeat(reader, &|_| bank.check(&db.read()?).map(drop)));
        scope.spawn(move || repeat(loader, &|rng| bank.reload(db, rng).map(|()| pause(rng))));
        scope.spawn(move || repeat(checkpointer, &|rng| db.checkpoint().map(|()| pause(rng))));

        while !disk.state().halted
            && !db.engine().health().is_stopped()
            && began.elapsed() < LONGEST_LIFE
        {
            thread::sleep(Duration::from_millis(1));
        }
        // One life in four is closed beside the running work instead.
        if rng.u8(..4) > 0 && !matches!(fault, Fault::Full(_)) {
            disk.plan(Some(Fault::Halt), 0);
        }
        let _ = db.clone().close();
        over.store(true, Relaxed);
    });
    disk.cut_power(rng);
}

#[test]
fn threads_lose_nothing_in_a_crash() {
    let mut transfers = 0;
    for seed in 0..SEEDS * scale() {
        println!("seed {seed}");
        let (disk, mut rng) = (FaultyDisk::default(), Rng::with_seed(seed));
        let promises: [Promise; WRITERS] = Default::default();
        (0..CRASHES_PER_SEED).for_each(|_| life(&disk, &mut rng, &promises));
        let db = open_small(Arc::new(disk), 1000, &[]).unwrap();
        transfers += Bank::open(&db).check(&db.read().unwrap()).unwrap().iter().sum::<u64>();
        audit(&db);
    }
    println!("{transfers} transfers");
    assert!(transfers > 0);
}
