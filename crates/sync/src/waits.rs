//! Waits for latches: sleeping, giving up at a deadline, and counting both by the latch's name.
//!
//! A [`Wait`] exists only once an acquire has found the latch taken, so the uncontended path pays
//! nothing. Each thread counts in a tally of its own, or the counting would contend as well.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::Padded;
use crate::atomic::AtomicU32;
use crate::shim::{EVERYONE, futex};

/// What the threads of this process have waited for the latches of one name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct WaitStats {
    /// The name given to [`named`](crate::Guarded::named), or else that of the guarded type.
    pub name: &'static str,
    /// The acquires that could not go straight in. A failed `try_read` or `try_write` is none.
    pub contended: u64,
    /// The times that they went to sleep.
    pub sleeps: u64,
    /// The time from the first sleep of each to its end. The few microseconds of spinning before
    /// that are not timed, as reading the clock would lengthen them. It is added when a wait ends.
    pub waited: Duration,
}

/// The waits of this process so far, in the order of their names.
///
/// ```
/// use std::time::Duration;
/// use quietline_sync::{Latch, wait_stats};
///
/// let accounts = Latch::named("accounts", 0);
/// let _held = accounts.write();
/// assert!(accounts.try_read_for(Duration::from_millis(1)).is_none());
///
/// let stats = wait_stats().into_iter().find(|stats| stats.name == "accounts").unwrap();
/// assert_eq!(stats.contended, 1);
/// ```
pub fn wait_stats() -> Vec<WaitStats> {
    let mut by_name = BTreeMap::new();
    let mut merge = |tally: &Tally| {
        for (name, counts) in &tally.0 {
            by_name.entry(name.text()).or_insert_with(Counts::default).add(**counts);
        }
    };
    let threads = lock(&THREADS);
    merge(&threads.ended);
    threads.running.iter().for_each(|tally| merge(&lock(tally)));
    let stats = |(name, Counts { contended, sleeps, waited })| WaitStats {
        name,
        contended,
        sleeps,
        waited,
    };
    by_name.into_iter().map(stats).collect()
}

/// What a latch stores in place of a pointer to its name: a hash, the same in every process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub(crate) struct NameId(u32);

static NAMES: Mutex<BTreeMap<NameId, &'static str>> = Mutex::new(BTreeMap::new());

impl NameId {
    pub(crate) const NONE: NameId = NameId(0);

    pub(crate) fn register(name: &'static str) -> NameId {
        let mut names = lock(&NAMES);
        let mut id = NameId(crate::arena::fingerprint(name) as u32);
        while id == NameId::NONE || *names.entry(id).or_insert(name) != name {
            id.0 = id.0.wrapping_add(1);
        }
        id
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Name {
    id: NameId,
    /// Stands in for a name that is absent, or that only another process has given.
    type_name: &'static str,
}

impl Name {
    #[inline]
    pub(crate) fn new<T: ?Sized>(id: NameId) -> Name {
        Name { id, type_name: std::any::type_name::<T>() }
    }

    pub(crate) fn text(self) -> &'static str {
        lock(&NAMES).get(&self.id).unwrap_or(&self.type_name)
    }

    /// May take one name for two, which [`wait_stats`] then adds up.
    fn is(self, other: Name) -> bool {
        self.id == other.id && std::ptr::eq(self.type_name, other.type_name)
    }
}

/// One acquire that has found its latch taken.
pub struct Wait {
    name: Name,
    deadline: Option<Instant>,
    first_sleep: Option<Instant>,
    sleeps: u64,
}

impl Wait {
    /// Counts it now, which keeps that work out of the critical section.
    pub(crate) fn begin(name: Name, deadline: Option<Instant>) -> Wait {
        count(name, Counts { contended: 1, ..Counts::default() });
        Wait { name, deadline, first_sleep: None, sleeps: 0 }
    }

    pub(crate) fn has_deadline(&self) -> bool {
        self.deadline.is_some()
    }

    pub(crate) fn is_over(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// Sleeps if `word` holds `expected`, until a wake on one of `channels`. May return early.
    pub(crate) fn sleep(&mut self, word: &AtomicU32, expected: u32, channels: u32) {
        self.sleep_until(word, expected, channels, self.deadline);
    }

    /// [`sleep`](Self::sleep), for `longest` at most.
    pub(crate) fn nap(&mut self, word: &AtomicU32, expected: u32, longest: Duration) {
        let end = Instant::now() + longest;
        self.sleep_until(
            word,
            expected,
            EVERYONE,
            Some(self.deadline.map_or(end, |at| at.min(end))),
        );
    }

    fn sleep_until(
        &mut self,
        word: &AtomicU32,
        expected: u32,
        channels: u32,
        end: Option<Instant>,
    ) {
        self.first_sleep.get_or_insert_with(Instant::now);
        self.sleeps += 1;
        futex::wait(word, expected, channels, end);
    }
}

impl Drop for Wait {
    #[inline]
    fn drop(&mut self) {
        if let Some(since) = self.first_sleep {
            count(self.name, Counts { contended: 0, sleeps: self.sleeps, waited: since.elapsed() });
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Counts {
    contended: u64,
    sleeps: u64,
    waited: Duration,
}

impl Counts {
    fn add(&mut self, more: Counts) {
        self.contended += more.contended;
        self.sleeps += more.sleeps;
        self.waited += more.waited;
    }
}

/// A thread waits for few names, so a list is the fastest map.
#[derive(Default)]
struct Tally(Vec<(Name, Padded<Counts>)>);

impl Tally {
    fn add(&mut self, name: Name, counts: Counts) {
        match self.0.iter_mut().find(|(known, _)| known.is(name)) {
            Some((_, total)) => total.add(counts),
            None => self.0.push((name, Padded::new(counts))),
        }
    }
}

struct Threads {
    running: Vec<Arc<Padded<Mutex<Tally>>>>,
    ended: Tally,
}

static THREADS: Mutex<Threads> =
    Mutex::new(Threads { running: Vec::new(), ended: Tally(Vec::new()) });

/// This thread's entry in [`THREADS`].
struct Enrolment(Arc<Padded<Mutex<Tally>>>);

impl Enrolment {
    fn new() -> Enrolment {
        let tally = Arc::default();
        lock(&THREADS).running.push(Arc::clone(&tally));
        Enrolment(tally)
    }
}

impl Drop for Enrolment {
    fn drop(&mut self) {
        let mut threads = lock(&THREADS);
        threads.running.retain(|tally| !Arc::ptr_eq(tally, &self.0));
        lock(&self.0).0.iter().for_each(|(name, counts)| threads.ended.add(*name, **counts));
    }
}

fn count(name: Name, counts: Counts) {
    thread_local! {
        static OWN: Enrolment = Enrolment::new();
    }
    if OWN.try_with(|own| lock(&own.0).add(name, counts)).is_err() {
        lock(&THREADS).ended.add(name, counts);
    }
}

/// No panic can leave what these mutexes guard half changed.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
