//! The pool over real files.
#![cfg(not(loom))]

use std::io::ErrorKind;

use quietline_pool::{Error, FileId, FileStorage, HEADER_LEN, Options, PageId, Storage};
use quietline_sync::atomic::AtomicBool;
use quietline_sync::atomic::Ordering::Relaxed;
use quietline_sync::block_on;

fn pages() -> impl Iterator<Item = PageId> {
    (0..60).map(|n| PageId::new(FileId(n % 3), n / 3))
}

fn body(page: PageId, page_size: usize) -> Vec<u8> {
    page.to_string().bytes().cycle().take(page_size - HEADER_LEN).collect()
}

#[test]
fn pages_of_every_size_survive_eviction_and_reopening() {
    for page_size in [4, 8, 16, 32, 64].map(|kib| kib << 10) {
        let directory = tempfile::tempdir().unwrap();
        let open = || {
            let storage = FileStorage::open(&directory, page_size).unwrap();
            Options::new().frames(8).build(storage).unwrap()
        };
        let pool = open();
        for page in pages() {
            pool.create(page).unwrap().write(HEADER_LEN, &body(page, page_size));
        }
        pool.flush_all().and_then(|()| pool.sync()).unwrap();
        drop(pool);

        let pool = open();
        assert_eq!(pool.page_size(), page_size);
        for page in pages() {
            block_on(pool.load_async(page)).unwrap();
            let (guard, body) = (pool.shared(page).unwrap(), body(page, page_size));
            assert!(guard.page().compare(HEADER_LEN, body.len(), &body).is_eq());
        }
    }
}

#[test]
fn wrong_sizes_and_a_second_user_are_refused() {
    let directory = tempfile::tempdir().unwrap();
    let refusal = |page_size| FileStorage::open(&directory, page_size).unwrap_err();
    for page_size in [0, 2048, 5000, 128 << 10, usize::MAX] {
        assert_eq!(refusal(page_size).kind(), ErrorKind::InvalidInput);
    }
    let storage = FileStorage::open(&directory, 4096).unwrap();
    assert_eq!(refusal(4096).kind(), ErrorKind::ResourceBusy);

    let build = |options: Options| options.build(storage.clone()).unwrap_err();
    assert!(matches!(build(Options::new().page_size(8192)), Error::WrongPageSize { .. }));
    for memory in [0, 4096, usize::MAX] {
        assert!(matches!(build(Options::new().memory(memory)), Error::InvalidSize { .. }));
    }
    drop(storage);
    assert!(refusal(8192).to_string().ends_with("it has pages of 4096 bytes, not 8192"));
}

#[test]
fn pages_that_were_never_written_or_were_removed_are_errors() {
    let directory = tempfile::tempdir().unwrap();
    let storage = FileStorage::open(&directory, 4096).unwrap();
    let pool = Options::new().frames(8).build(storage.clone()).unwrap();
    let (file, page) = (FileId(1), |block| PageId::new(FileId(1), block));
    drop(pool.create(page(2)).unwrap());
    pool.flush_page(page(2)).unwrap();
    assert_eq!(storage.blocks(file).unwrap(), 3);
    assert!(matches!(pool.load(page(1)), Err(Error::Damaged { .. })));
    assert!(pool.load(page(3)).unwrap_err().to_string().ends_with("the file ends before it"));

    pool.discard_all(|page| page.file() == file);
    storage.remove(file).unwrap();
    assert_eq!(storage.blocks(file).unwrap(), 0);
    assert!(matches!(pool.load(page(2)), Err(Error::Read { .. })));
}

#[test]
fn a_read_that_races_with_a_removal_does_not_send_later_writes_to_the_removed_file() {
    let directory = tempfile::tempdir().unwrap();
    let (storage, done) = (FileStorage::open(&directory, 4096).unwrap(), AtomicBool::new(false));
    let page = PageId::new(FileId(1), 0);
    let write_arrives = |_| {
        storage.remove(page.file()).is_ok()
            && storage.write(page, &[1; 4096]).is_ok()
            && storage.blocks(page.file()).is_ok_and(|blocks| blocks == 1)
    };
    let all_arrive = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Relaxed) {
                let _ = storage.read(page, &mut [0; 4096]);
            }
        });
        let all_arrive = (0..2000).all(write_arrives);
        done.store(true, Relaxed);
        all_arrive
    });
    assert!(all_arrive);
}
