//! Work that is larger than the pool, or that outlasts an opening of the store.

use super::*;
use crate::disk::faulty::FaultyDisk;
use crate::{Change, Error, Isolation, OnLocked, Outcome};

#[test]
fn a_chain_of_versions_longer_than_the_pool_can_be_read_and_examined() {
    let db = in_memory(32, &[]);
    let table = db.table::<u8, [u8; 1000]>("t").unwrap();
    db.transact(|tx| tx.put(&table, &1, &[0; 1000])).unwrap();
    let [mut statement, mut validated] =
        [Isolation::ReadCommitted, Isolation::Serializable].map(|level| db.begin(level).unwrap());
    let seen = statement.statement().unwrap();
    validated.get(&table, &1).unwrap();
    (0..1000).for_each(|_| _ = db.transact(|tx| tx.get_for_update(&table, &1)).unwrap());
    validated.put(&table, &2, &[2; 1000]).unwrap();
    validated.commit().unwrap();

    db.transact(|tx| tx.put(&table, &1, &[1; 1000])).unwrap();
    assert_eq!(seen.get(&table, &1).unwrap(), Some([0; 1000]));
    assert_eq!(seen.range(&table, ..).count(), 1);
    let outcome = statement.change(&seen, &table, &1, Change::Delete, OnLocked::Wait).unwrap();
    assert!(outcome == Outcome::Newer { key: 1, value: [1; 1000] });
}

#[test]
fn a_table_can_be_dropped_while_a_crash_is_still_being_rolled_back_in_it() {
    let disk = FaultyDisk::default();
    let life = |work: &dyn Fn(&Database)| {
        let db = open_small(Arc::new(disk.clone()), 64, &[]).unwrap();
        work(&db);
        disk.state().halted = true;
        drop(db);
        disk.restart();
    };
    life(&|db| {
        let (tables, mut tx) = (
            ["kept", "dropped"].map(|name| db.table::<u32, u32>(name).unwrap()),
            db.write().unwrap(),
        );
        tables.iter().for_each(|table| (0..500).for_each(|key| tx.put(table, &key, &key).unwrap()));
        db.checkpoint().unwrap();
        disk.state().halted = true;
    });
    life(&|db| {
        db.table::<u32, u32>("dropped")
            .and_then(|table| db.transact(|tx| tx.drop_table(&table)))
            .unwrap()
    });
    life(&|db| assert!(audit(db).iter().map(|census| census.entries).eq([0])));
}

#[test]
fn a_damaged_leaf_does_not_stop_the_cleaner() {
    let disk = FaultyDisk::default();
    let db = open_small(Arc::new(disk.clone()), 32, &[]).unwrap();
    let [damaged, sound] =
        ["damaged", "sound"].map(|name| db.table::<u32, [u8; 1000]>(name).unwrap());
    db.transact(|tx| tx.put(&damaged, &1, &[1; 1000]).and(tx.delete(&damaged, &1))).unwrap();
    db.transact(|tx| (0..1000).try_for_each(|key| tx.put(&sound, &key, &[1; 1000]))).unwrap();
    db.checkpoint().unwrap();
    db.engine().pages.pool.discard_all(|page| page.file().0 == 2);
    disk.flip_bit("pages-00000002.ql", 8 * 20_000);
    clean(&db);
    assert_eq!(db.engine().undo.retired(), 0);
    assert!(matches!(db.read().unwrap().get(&damaged, &1), Err(Error::Corrupt { .. })));
}
