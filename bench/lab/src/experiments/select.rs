//! The four experiments on a select. Each varies one part, and keeps the others out of the way.

use anyhow::Result;
use quietline_sync::{Latch, Padded, SplitLatch};

use crate::locks::{In16, In32, In64, In128, Lock, SpinGuarded, WaitFree};
use crate::options::Options;
use crate::panel::{Axis, Panel, Variant};
use crate::select::buffers::Buffers;
use crate::select::descriptors::{Counted, Descriptors, Spinlocked};
use crate::select::product::{PoolPages, Store};
use crate::select::snapshots::{NoLock, OneLock, ProcArray};
use crate::select::{Select, Snapshots};

const CONNECTIONS: [usize; 4] = [8, 64, 512, 4096];

/// A panel over the threads, for each share of writes that was asked for.
fn by_threads(
    options: &Options,
    (name, title): (&str, &str),
    default_writes: &[usize],
    variants: impl Fn(usize) -> Vec<Variant>,
) -> Vec<Panel> {
    let panel = |writes| {
        let (name, title) = with_writes(name, title, writes);
        Panel::new(&name, &title, Axis::threads(options), variants(writes))
    };
    options.writes_or(default_writes).into_iter().map(panel).collect()
}

fn with_writes(name: &str, title: &str, writes: usize) -> (String, String) {
    match writes {
        0 => (name.to_owned(), format!("{title}, read-only")),
        _ => (format!("{name}-{writes}-writes"), format!("{title}, {writes}% writes")),
    }
}

/// Every lock of the select is an `L`.
fn locks<L: Lock>(name: &str, writes: usize, exclusive: bool) -> Variant {
    Variant::new(name, move |_| {
        let pages = Buffers::<L, _>::new(Counted::default())?.exclusive(exclusive);
        Ok(Select { snapshots: OneLock::<L>::default(), pages, writes })
    })
}

pub(super) fn padding(options: &Options) -> Vec<Panel> {
    by_threads(options, ("padding", "Padding: bytes per lock"), &[0], |writes| {
        vec![
            locks::<In16<SpinGuarded>>("16 bytes", writes, false),
            locks::<In32<SpinGuarded>>("32 bytes", writes, false),
            locks::<In64<SpinGuarded>>("64 bytes", writes, false),
            locks::<In128<SpinGuarded>>("128 bytes", writes, false),
            locks::<Padded<Latch<()>>>("Padded<Latch>", writes, false),
        ]
    })
}

pub(super) fn shared_mode(options: &Options) -> Vec<Panel> {
    let variants = |writes, exclusive| {
        vec![
            locks::<Padded<SpinGuarded>>("spinlock-guarded", writes, exclusive),
            locks::<Padded<WaitFree>>("wait-free", writes, exclusive),
            locks::<Padded<Latch<()>>>("Latch", writes, exclusive),
        ]
    };
    let names = ("shared-mode", "Shared mode");
    let mut panels = by_threads(options, names, &[0], |writes| variants(writes, false));
    let title = "Shared mode, exclusive-heavy: seven acquires in eight";
    panels.push(Panel::new("exclusive-heavy", title, Axis::threads(options), variants(100, true)));
    let against = |panel: Panel| panel.against("Latch ÷ spinlock-guarded", "Latch", &["spinlock"]);
    panels.into_iter().map(against).collect()
}

pub(super) fn alignment(options: &Options) -> Vec<Panel> {
    fn variant<D: Descriptors + 'static>(
        name: &str,
        writes: usize,
        descriptors: impl Fn() -> Result<D> + 'static,
    ) -> Variant {
        Variant::new(name, move |_| {
            let pages = Buffers::<Padded<WaitFree>, _>::new(descriptors()?)?;
            Ok(Select { snapshots: NoLock::default(), pages, writes })
        })
    }
    by_threads(options, ("alignment", "Alignment of descriptors"), &[0], |writes| {
        let at =
            |bytes| variant(&format!("offset {bytes}"), writes, move || Ok(Spinlocked::at(bytes)));
        let mut variants: Vec<Variant> = (0..64).step_by(8).map(at).collect();
        variants.push(variant("in an Arena", writes, Spinlocked::in_arena));
        variants.push(over_pool("Pool", writes, |_| Ok(NoLock::default())));
        variants
    })
}

/// The pages are the product's, which write no shared line.
fn over_pool<S: Snapshots + 'static>(
    name: &str,
    writes: usize,
    snapshots: impl Fn(usize) -> Result<S> + 'static,
) -> Variant {
    Variant::new(name, move |value| {
        Ok(Select { snapshots: snapshots(value)?, pages: PoolPages::new()?, writes })
    })
}

pub(super) fn snapshots(options: &Options, cpus: usize) -> Vec<Panel> {
    // Each thread is one of the connections, so a point's value is the least there can be.
    let variants = |writes, least: usize| {
        let array = move |value: usize, parts| ProcArray::<WaitFree>::new(value.max(least), parts);
        let split = |parts| over_pool(&format!("{parts} parts"), writes, move |n| array(n, parts));
        let mut variants = vec![over_pool("one lock", writes, move |n| array(n, 1))];
        variants.extend([2, 4, 8, 16].map(split));
        variants.extend([
            over_pool("cached", writes, move |n| Ok(array(n, 1)?.cached())),
            over_pool("SplitLatch", writes, move |n| {
                ProcArray::<SplitLatch<()>>::new(n.max(least), 1)
            }),
            over_pool("Quietline", writes, move |n| Store::new(n.max(least))),
        ]);
        variants
    };
    let names = ("snapshots", "Snapshots among 128 connections, or one a thread");
    let mut panels = by_threads(options, names, &[0, 10], |writes| variants(writes, 128));
    let threads = cpus.min(CONNECTIONS[0]);
    for writes in options.writes_or(&[0]) {
        let title = format!("Snapshots on {threads} threads");
        let (name, title) = with_writes("connections", &title, writes);
        let axis = Axis::of("connections", &CONNECTIONS, threads);
        panels.push(Panel::new(&name, &title, axis, variants(writes, 0)));
    }
    panels
}
