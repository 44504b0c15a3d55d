//! Reader-writer locks behind one trait: the product's, its rivals', and models of PostgreSQL's.

mod queue;
mod spin;
mod spin_guarded;
mod wait_free;

use std::sync::PoisonError;

use crossbeam_utils::sync::ShardedLock;
use quietline_sync::{Latch, SplitLatch};

pub(crate) use self::spin::with_spinlock;
pub(crate) use self::spin_guarded::SpinGuarded;
pub(crate) use self::wait_free::WaitFree;

/// A lock around a `T`. Both modes give `&T`: the data is atomics, loaded and stored apart, so that
/// the tracer sees it and a lock that fails to exclude loses updates instead of being unsound.
pub(crate) trait Lock<T = ()>: Default + Sync + 'static {
    fn shared<R>(&self, body: impl FnOnce(&T) -> R) -> R;

    fn exclusive<R>(&self, body: impl FnOnce(&T) -> R) -> R;

    #[inline]
    fn either<R>(&self, exclusive: bool, body: impl FnOnce(&T) -> R) -> R {
        if exclusive { self.exclusive(body) } else { self.shared(body) }
    }
}

macro_rules! guarded {
    ($lock:ty $(, $unpoison:ident)?) => {
        impl<T: Default + Send + Sync + 'static> Lock<T> for $lock {
            #[inline]
            fn shared<R>(&self, body: impl FnOnce(&T) -> R) -> R {
                body(&self.read()$(.$unpoison(PoisonError::into_inner))?)
            }

            #[inline]
            fn exclusive<R>(&self, body: impl FnOnce(&T) -> R) -> R {
                body(&self.write()$(.$unpoison(PoisonError::into_inner))?)
            }
        }
    };
}

guarded!(Latch<T>);
guarded!(SplitLatch<T>);
guarded!(parking_lot::RwLock<T>);
guarded!(std::sync::RwLock<T>, unwrap_or_else);
guarded!(ShardedLock<T>, unwrap_or_else);

macro_rules! spaced {
    ($($name:ident $bytes:literal),*) => {$(
        #[doc = concat!("A lock that takes ", $bytes, " bytes of an array.")]
        #[derive(Default)]
        #[repr(align($bytes))]
        pub(crate) struct $name<L>(L);

        const _: () = assert!(size_of::<$name<SpinGuarded>>() == $bytes);

        impl<L: Lock> Lock for $name<L> {
            #[inline]
            fn shared<R>(&self, body: impl FnOnce(&()) -> R) -> R {
                self.0.shared(body)
            }

            #[inline]
            fn exclusive<R>(&self, body: impl FnOnce(&()) -> R) -> R {
                self.0.exclusive(body)
            }
        }
    )*};
}

spaced!(In16 16, In32 32, In64 64, In128 128);

impl<T, L: Lock<T>> Lock<T> for quietline_sync::Padded<L> {
    #[inline]
    fn shared<R>(&self, body: impl FnOnce(&T) -> R) -> R {
        (**self).shared(body)
    }

    #[inline]
    fn exclusive<R>(&self, body: impl FnOnce(&T) -> R) -> R {
        (**self).exclusive(body)
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use quietline_sync::atomic::AtomicU64;
    use quietline_sync::atomic::Ordering::Relaxed;

    use super::*;

    /// Holders yield, so that the others queue and sleep. A lost wake-up would hang.
    fn excludes<L: Lock<AtomicU64>>() {
        let (lock, overlaps) = (&L::default(), &AtomicU64::new(0));
        thread::scope(|scope| {
            for seed in 0..8 {
                let mut rng = fastrand::Rng::with_seed(seed);
                scope.spawn(move || {
                    for step in 0..2000 {
                        lock.either(step % 2 == 0, |count| {
                            let before = count.load(Relaxed);
                            if rng.u8(..8) == 0 {
                                thread::yield_now();
                            }
                            if count.swap(before + u64::from(step % 2 == 0), Relaxed) != before {
                                overlaps.fetch_add(1, Relaxed);
                            }
                        });
                    }
                });
            }
        });
        assert_eq!(overlaps.load(Relaxed), 0);
        assert_eq!(lock.shared(|count| count.load(Relaxed)), 8000);
    }

    #[test]
    fn the_models_exclude_and_wake_their_waiters() {
        excludes::<SpinGuarded<AtomicU64>>();
        excludes::<WaitFree<AtomicU64>>();
    }
}
