//! The part of `rocksdb/c.h` that the workloads use.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;

use anyhow::{Result, anyhow};

/// Any of RocksDB's objects.
pub(super) type Handle = *mut c_void;

type Failure = *mut *mut c_char;

#[link(name = "rocksdb")]
unsafe extern "C" {
    pub fn rocksdb_free(memory: *mut c_void);

    pub safe fn rocksdb_options_create() -> Handle;
    pub fn rocksdb_options_destroy(options: Handle);
    pub fn rocksdb_options_set_create_if_missing(options: Handle, on: u8);
    pub fn rocksdb_options_increase_parallelism(options: Handle, threads: c_int);
    pub fn rocksdb_options_set_compression(options: Handle, kind: c_int);
    pub fn rocksdb_options_set_block_based_table_factory(options: Handle, table: Handle);
    pub safe fn rocksdb_block_based_options_create() -> Handle;
    pub fn rocksdb_block_based_options_destroy(table: Handle);
    pub fn rocksdb_block_based_options_set_block_cache(table: Handle, cache: Handle);
    pub fn rocksdb_block_based_options_set_filter_policy(table: Handle, policy: Handle);
    pub safe fn rocksdb_filterpolicy_create_bloom_full(bits_per_key: f64) -> Handle;
    pub safe fn rocksdb_cache_create_lru(capacity: usize) -> Handle;
    pub fn rocksdb_cache_destroy(cache: Handle);

    pub safe fn rocksdb_readoptions_create() -> Handle;
    pub fn rocksdb_readoptions_destroy(read: Handle);
    pub fn rocksdb_readoptions_set_snapshot(read: Handle, snapshot: Handle);
    pub safe fn rocksdb_writeoptions_create() -> Handle;
    pub fn rocksdb_writeoptions_destroy(write: Handle);
    pub fn rocksdb_writeoptions_set_sync(write: Handle, on: u8);
    pub safe fn rocksdb_flushoptions_create() -> Handle;
    pub fn rocksdb_flushoptions_destroy(flush: Handle);
    pub safe fn rocksdb_transaction_options_create() -> Handle;
    pub fn rocksdb_transaction_options_destroy(options: Handle);
    pub fn rocksdb_transaction_options_set_lock_timeout(options: Handle, milliseconds: i64);
    pub safe fn rocksdb_transactiondb_options_create() -> Handle;
    pub fn rocksdb_transactiondb_options_destroy(options: Handle);

    pub fn rocksdb_transactiondb_open(
        options: Handle,
        locking: Handle,
        path: *const c_char,
        failure: Failure,
    ) -> Handle;
    pub fn rocksdb_transactiondb_close(db: Handle);
    pub fn rocksdb_transactiondb_flush(db: Handle, flush: Handle, failure: Failure);
    pub fn rocksdb_transactiondb_flush_wal(db: Handle, sync: u8, failure: Failure);
    pub fn rocksdb_transactiondb_create_snapshot(db: Handle) -> Handle;
    pub fn rocksdb_transactiondb_release_snapshot(db: Handle, snapshot: Handle);
    pub fn rocksdb_transactiondb_get_pinned(
        db: Handle,
        read: Handle,
        key: *const u8,
        length: usize,
        failure: Failure,
    ) -> Handle;
    pub fn rocksdb_transactiondb_create_iterator(db: Handle, read: Handle) -> Handle;

    pub fn rocksdb_transaction_begin(
        db: Handle,
        write: Handle,
        options: Handle,
        reuse: Handle,
    ) -> Handle;
    pub fn rocksdb_transaction_get_pinned_for_update(
        tx: Handle,
        read: Handle,
        key: *const u8,
        length: usize,
        exclusive: u8,
        failure: Failure,
    ) -> Handle;
    pub fn rocksdb_transaction_put(
        tx: Handle,
        key: *const u8,
        key_length: usize,
        value: *const u8,
        value_length: usize,
        failure: Failure,
    );
    pub fn rocksdb_transaction_commit(tx: Handle, failure: Failure);
    pub fn rocksdb_transaction_destroy(tx: Handle);

    pub fn rocksdb_pinnableslice_value(slice: Handle, length: *mut usize) -> *const u8;
    pub fn rocksdb_pinnableslice_destroy(slice: Handle);

    pub fn rocksdb_iter_seek(iterator: Handle, key: *const u8, length: usize);
    pub fn rocksdb_iter_valid(iterator: Handle) -> u8;
    pub fn rocksdb_iter_next(iterator: Handle);
    pub fn rocksdb_iter_value(iterator: Handle, length: *mut usize) -> *const u8;
    pub fn rocksdb_iter_destroy(iterator: Handle);
}

/// An object, and the function that destroys it on drop.
pub(super) struct Owned(pub Handle, unsafe extern "C" fn(Handle));

impl Owned {
    /// # Safety
    /// `handle` is null, or an object that `destroy` is for and that nothing else destroys.
    pub unsafe fn new(handle: Handle, destroy: unsafe extern "C" fn(Handle)) -> Self {
        Self(handle, destroy)
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        if !self.0.is_null() {
            // SAFETY: promised to `new`.
            unsafe { self.1(self.0) }
        }
    }
}

/// Makes a call that reports failure by leaving a message.
///
/// # Safety
/// `call` passes its argument to RocksDB, and does nothing else with it.
pub(super) unsafe fn checked<T>(call: impl FnOnce(Failure) -> T) -> Result<T> {
    let mut failure = ptr::null_mut();
    let value = call(&raw mut failure);
    if failure.is_null() {
        return Ok(value);
    }
    // SAFETY: RocksDB leaves a C string, which is the caller's to free.
    unsafe {
        let error = anyhow!("RocksDB: {}", CStr::from_ptr(failure).to_string_lossy());
        rocksdb_free(failure.cast());
        Err(error)
    }
}

/// The bytes that `read` finds in an object, or `None` if the object is null.
///
/// # Safety
/// `read` is for this kind of object, which does not change while the bytes are borrowed.
pub(super) unsafe fn bytes(
    object: &Owned,
    read: unsafe extern "C" fn(Handle, *mut usize) -> *const u8,
) -> Option<&[u8]> {
    let mut length = 0;
    // SAFETY: the object is live, and `read` returns that many bytes within it.
    (!object.0.is_null()).then(|| unsafe {
        let start = read(object.0, &raw mut length);
        std::slice::from_raw_parts(start, length)
    })
}
