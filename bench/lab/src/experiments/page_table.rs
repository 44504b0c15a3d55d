//! The fifth experiment: page tables, crossed with replacement.

use std::rc::Rc;

use crate::options::Options;
use crate::paging::model::Model;
use crate::paging::replacement::{FreeClock, LockedClock, Replacement};
use crate::paging::tables::{Dash, LockFree, Papaya, Partitioned, Table};
use crate::paging::{self, Reads, STALL, Setting};
use crate::panel::{Axis, Panel, Variant};

const HIT_RATES: [usize; 6] = [100, 95, 80, 60, 40, 20];

/// Makes the variants of one panel, from the setting at each of its points.
struct Pools(Rc<dyn Fn(usize) -> Setting>);

impl Pools {
    fn new(setting: impl Fn(usize) -> Setting + 'static) -> Pools {
        Pools(Rc::new(setting))
    }

    fn model<T: Table, R: Replacement>(&self, name: String) -> Variant {
        let setting = Rc::clone(&self.0);
        let build = move |value| Reads::new(Model::<T, R>::new(setting(value))?, setting(value));
        Variant { traceable: T::TRACEABLE, ..Variant::new(name, build) }
    }

    fn table<T: Table>(&self) -> Variant {
        self.model::<T, FreeClock>(T::name())
    }

    fn pair<T: Table, R: Replacement>(&self) -> Variant {
        self.model::<T, R>(format!("{}, {}", T::name(), R::NAME))
    }

    /// Each table under the lock-free clock.
    fn tables(&self) -> Vec<Variant> {
        vec![
            self.table::<Partitioned<16>>(),
            self.table::<Partitioned<128>>(),
            self.table::<Partitioned<1024>>(),
            self.table::<Dash>(),
            self.table::<Papaya>(),
            self.table::<LockFree>(),
        ]
    }

    fn crossed(&self) -> Vec<Variant> {
        vec![
            self.pair::<Partitioned<16>, LockedClock>(),
            self.pair::<Partitioned<128>, LockedClock>(),
            self.pair::<Partitioned<1024>, LockedClock>(),
            self.pair::<LockFree, LockedClock>(),
            self.pair::<Partitioned<16>, FreeClock>(),
            self.pair::<Partitioned<128>, FreeClock>(),
            self.pair::<Partitioned<1024>, FreeClock>(),
            self.pair::<Dash, FreeClock>(),
            self.pair::<Papaya, FreeClock>(),
            self.pair::<LockFree, FreeClock>(),
        ]
    }

    /// `models`, and then the product, which is like them only if they work on whole pages.
    fn and_product(&self, mut models: Vec<Variant>) -> Vec<Variant> {
        let setting = Rc::clone(&self.0);
        let build =
            move |value| Reads::new(paging::product(setting(value).frames)?, setting(value));
        models.push(Variant::new("Pool", build));
        models
    }
}

pub(super) fn panels(options: &Options, cpus: usize) -> Vec<Panel> {
    let frames = options.frames;
    let base = Setting { frames, hits: 100, whole_pages: false, stalls: false };
    let whole = Setting { whole_pages: true, ..base };
    let threads = || Axis::threads(options);
    let hit_rates = || Axis::of("% hits", &HIT_RATES, cpus);

    let whole_pages = Pools::new(move |hits| Setting { hits, ..whole });
    let stalling = Pools::new(move |_| Setting { hits: 80, stalls: true, ..whole });
    let panels = [
        Panel::new(
            "lookups",
            &format!("Page table: lookups that all hit, {frames} frames"),
            threads(),
            Pools::new(move |_| base).tables(),
        ),
        Panel::new(
            "lookups-by-size",
            &format!("Page table: lookups that all hit, {cpus} threads"),
            Axis::of("frames", &[frames / 8, frames, frames * 8, frames * 64], cpus),
            Pools::new(move |frames| Setting { frames, ..base }).tables(),
        ),
        Panel::new(
            "hit-rates",
            &format!("Page table and replacement: no work on a page, {cpus} threads"),
            hit_rates(),
            Pools::new(move |hits| Setting { hits, ..base }).crossed(),
        ),
        Panel::new(
            "misses",
            "Page table and replacement: no work on a page, 20% hits",
            threads(),
            Pools::new(move |_| Setting { hits: 20, ..base }).crossed(),
        ),
        Panel::new(
            "whole-pages",
            &format!("Page table and replacement: a miss loads 4 KiB, {cpus} threads"),
            hit_rates(),
            whole_pages.and_product(whole_pages.crossed()),
        ),
        Panel::new(
            "stall",
            &format!("One more thread stalls for {STALL:?} in each insert: 4 KiB pages, 80% hits"),
            threads(),
            stalling.and_product(stalling.tables()),
        ),
    ];
    let against = |panel: Panel| {
        panel
            .against("lock-free ÷ the best partitioned", "lock-free", &["partitions"])
            .against("lock-free ÷ the better library", "lock-free", &["papaya", "dashmap"])
            .against("Pool ÷ the best partitioned", "Pool", &["partitions"])
    };
    panels.into_iter().map(against).collect()
}
