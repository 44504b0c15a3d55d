//! What each thread notes during a recording.
#![cfg_attr(loom, allow(dead_code, reason = "a model's atomics report nothing"))]

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};
use std::ops::Range;
use std::panic::Location;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use crate::waits::lock;

/// The unit in which caches keep memory coherent.
pub(super) const CACHE_LINE: usize = 64;

type Map<K, V> = HashMap<K, V, BuildHasherDefault<WordHasher>>;

#[derive(Default)]
pub(super) struct Journal {
    pub(super) operations: u64,
    /// By the address of the word, and that of the place in the source.
    pub(super) uses: Map<(usize, usize), Use>,
    /// For each line that operations wrote: how many did, and the number of the last.
    pub(super) lines: Map<usize, (u64, u64)>,
    pub(super) labels: Map<Range<usize>, Label>,
    /// All that the thread does is within an operation.
    is_worker: bool,
}

pub(super) struct Use {
    pub(super) location: &'static Location<'static>,
    pub(super) atomic: &'static str,
    pub(super) reads: u64,
    pub(super) writes: u64,
    /// Writes outside any operation. Reads there are not noted.
    pub(super) background_writes: u64,
}

#[derive(Clone)]
pub(super) struct Label {
    pub(super) kind: LabelKind,
    pub(super) name: String,
}

/// In the order in which a report prefers them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum LabelKind {
    Given,
    Region,
    Value,
}

struct Session {
    workers: Option<String>,
    journals: Vec<Arc<Mutex<Journal>>>,
    labels: Vec<(Range<usize>, Label)>,
    /// How many recordings there have been.
    count: u64,
}

/// The number of the recording that is on, or zero.
static CURRENT: AtomicU64 = AtomicU64::new(0);
static SESSION: Mutex<Session> =
    Mutex::new(Session { workers: None, journals: Vec::new(), labels: Vec::new(), count: 0 });

thread_local! {
    static OWN: RefCell<Option<(u64, Arc<Mutex<Journal>>)>> = const { RefCell::new(None) };
    static IN_OPERATION: Cell<bool> = const { Cell::new(false) };
    static IN_TRACER: Cell<bool> = const { Cell::new(false) };
    static OPENED_HERE: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work` unless the thread is in the tracer already, as it is when an allocator uses atomics.
fn unobserved<T: Default>(work: impl FnOnce() -> T) -> T {
    if IN_TRACER.replace(true) {
        return T::default();
    }
    let result = work();
    IN_TRACER.set(false);
    result
}

pub(super) fn opened_here() -> bool {
    OPENED_HERE.get()
}

pub(super) fn open(workers: Option<String>) {
    OPENED_HERE.set(true);
    unobserved(|| {
        let mut session = lock(&SESSION);
        (session.workers, session.count) = (workers, session.count + 1);
        CURRENT.store(session.count, Relaxed);
    });
}

/// Ends the recording if it is still on, and takes the journals.
pub(super) fn close() -> Vec<Journal> {
    OPENED_HERE.set(false);
    if CURRENT.swap(0, Relaxed) == 0 {
        return Vec::new();
    }
    let mut session = lock(&SESSION);
    let given = Journal { labels: session.labels.drain(..).collect(), ..Journal::default() };
    let taken = session.journals.drain(..).map(|journal| std::mem::take(&mut *lock(&journal)));
    taken.chain([given]).collect()
}

#[inline]
fn write_down(entry: impl FnOnce(&mut Journal)) {
    if CURRENT.load(Relaxed) != 0 {
        // A thread that is ending has no journal any more.
        unobserved(|| _ = OWN.try_with(|own| with_journal(&mut own.borrow_mut(), entry)));
    }
}

#[cold]
fn with_journal(own: &mut Option<(u64, Arc<Mutex<Journal>>)>, entry: impl FnOnce(&mut Journal)) {
    if own.as_ref().is_none_or(|(number, _)| *number != CURRENT.load(Relaxed)) {
        let mut session = lock(&SESSION);
        let number = CURRENT.load(Relaxed);
        let thread = std::thread::current();
        let named = session.workers.as_deref().zip(thread.name());
        let is_worker = named.is_some_and(|(prefix, name)| name.starts_with(prefix));
        *own = (number != 0).then(|| {
            let journal = Arc::new(Mutex::new(Journal { is_worker, ..Journal::default() }));
            session.journals.push(Arc::clone(&journal));
            (number, journal)
        });
    }
    if let Some((_, journal)) = own {
        entry(&mut lock(journal));
    }
}

#[inline]
#[track_caller]
pub(crate) fn note(address: usize, atomic: &'static str, writes: bool) {
    let location = Location::caller();
    write_down(|journal| journal.note(address, atomic, writes, location));
}

impl Journal {
    fn note(
        &mut self,
        address: usize,
        atomic: &'static str,
        writes: bool,
        location: &'static Location<'static>,
    ) {
        let inside = self.is_worker || IN_OPERATION.get();
        if !inside && !writes {
            return;
        }
        let unused = Use { location, atomic, reads: 0, writes: 0, background_writes: 0 };
        let key = (address, std::ptr::from_ref(location).addr());
        let uses = self.uses.entry(key).or_insert(unused);
        match writes {
            false => uses.reads += 1,
            true if inside => uses.writes += 1,
            true => uses.background_writes += 1,
        }
        if writes && IN_OPERATION.get() {
            let (count, last) = self.lines.entry(address / CACHE_LINE).or_default();
            *count += u64::from(std::mem::replace(last, self.operations) != self.operations);
        }
    }
}

/// Marks the thread as inside an operation.
pub(super) struct Operation {
    nested: bool,
}

impl Operation {
    pub(super) fn begin() -> Operation {
        let nested = IN_OPERATION.replace(true);
        write_down(|journal| journal.operations += u64::from(!nested));
        Operation { nested }
    }
}

impl Drop for Operation {
    fn drop(&mut self) {
        IN_OPERATION.set(self.nested);
    }
}

fn extent<T: ?Sized>(value: &T) -> Range<usize> {
    let start = std::ptr::from_ref(value).addr();
    start..start + size_of_val(value)
}

pub(super) fn label<T: ?Sized>(name: &str, value: &T) {
    unobserved(|| {
        let label = Label { kind: LabelKind::Given, name: name.to_owned() };
        lock(&SESSION).labels.push((extent(value), label));
    });
}

#[inline]
pub(crate) fn describe_value<T: ?Sized>(value: &T, name: impl FnOnce() -> &'static str) {
    describe(extent(value), || Label { kind: LabelKind::Value, name: name().to_owned() });
}

#[inline]
pub(crate) fn describe_region<T>(values: &[T], name: &str) {
    describe(extent(values), || Label { kind: LabelKind::Region, name: name.to_owned() });
}

#[inline]
fn describe(extent: Range<usize>, label: impl FnOnce() -> Label) {
    write_down(|journal| _ = journal.labels.entry(extent).or_insert_with(label));
}

/// The keys are addresses, which nobody chooses, so one multiplication is hash enough.
#[derive(Default)]
pub(super) struct WordHasher(u64);

impl Hasher for WordHasher {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_usize(byte.into()));
    }

    fn write_usize(&mut self, word: usize) {
        self.0 = (self.0 ^ word as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(32);
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
