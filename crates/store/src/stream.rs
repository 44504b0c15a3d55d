//! Long work that passes over many pages once: it reads ahead, and keeps to a ring of frames.
//!
//! A scan knows from the tree which leaves come next. Other work, such as a rollback or a run of
//! ascending writes, shows itself by missing pages that lie close together, one after the other.
//! Misses that are scattered are loaded like any others, since those pages may well be needed again.

use quietline_pool::{PageId, Ring};
use smallvec::SmallVec;

use crate::Result;
use crate::engine::Engine;
use crate::files::{self, UNDO};
use crate::pages::Pages;
use crate::wait::{Attempt, Mode, Stall};

/// The most pages asked for at once.
const MAX_WINDOW: usize = 32;
/// Misses in one file that are at most this many blocks apart belong to one run.
const NEAR: u32 = MAX_WINDOW as u32 + 8;
/// The runs that are followed at once: one in the undo file, and the others in tables.
const LANES: usize = 3;

pub(crate) type Window = SmallVec<[PageId; MAX_WINDOW]>;

/// It allocates nothing until the work has brought many pages in.
#[derive(Debug, Default)]
pub(crate) struct Stream {
    ring: Ring,
    lanes: [Lane; LANES],
}

#[derive(Clone, Copy, Debug, Default)]
struct Lane {
    /// The file and the block of the last miss.
    file: u32,
    block: u32,
    streak: Streak,
}

/// The tries of one attempt. It needs all of its pages at once, which may be more than the ring holds
/// with their windows. So only its first miss frees frames, or each could undo the load before it.
#[derive(Default)]
pub(crate) struct Tries {
    recycled: bool,
}

/// Counts the misses of a run. Each doubles the window, so that short work reads little in vain.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Streak(u8);

impl Streak {
    /// How many pages to ask for at this miss.
    pub(crate) fn widen(&mut self, pages: &Pages) -> usize {
        let window = 1 << self.0;
        self.0 += u8::from(window < MAX_WINDOW);
        window.min(Ring::capacity(&pages.pool).div_ceil(4))
    }

    /// Whether there has been only one miss, which is no sign of more.
    pub(crate) fn is_first(self) -> bool {
        self.0 <= 1
    }
}

impl Stream {
    /// [`Pages::retry`], as part of this work.
    #[inline]
    pub(crate) async fn retry<T>(
        &mut self,
        pages: &Pages,
        mode: Mode,
        mut attempt: impl FnMut() -> Attempt<T>,
    ) -> Result<T> {
        let mut tries = Tries::default();
        loop {
            let stall = match attempt() {
                Ok(done) => return Ok(done),
                Err(stall) => stall,
            };
            self.resolve(pages, &mut tries, stall, mode).await?;
        }
    }

    /// [`Engine::edit`], as part of this work.
    #[inline]
    pub(crate) async fn edit<T>(
        &mut self,
        engine: &Engine,
        mode: Mode,
        mut attempt: impl FnMut() -> Attempt<T>,
    ) -> Result<T> {
        let mut tries = Tries::default();
        loop {
            engine.admit(mode).await?;
            let stall = match attempt() {
                Ok(done) => return Ok(done),
                Err(stall) => stall,
            };
            self.resolve(&engine.pages, &mut tries, stall, mode).await?;
        }
    }

    /// [`Pages::resolve`], as part of this work.
    pub(crate) async fn resolve(
        &mut self,
        pages: &Pages,
        tries: &mut Tries,
        stall: Stall,
        mode: Mode,
    ) -> Result<()> {
        if let Stall::Miss(page) = stall
            && let Some((direction, len)) = self.follow(pages, page)
        {
            // Block 0 is a file's header.
            let run = (0..len as i32).map_while(|index| page.offset(index * direction));
            let window = run.take_while(|page| page.block() > 0).collect();
            let recycle = !std::mem::replace(&mut tries.recycled, true);
            Box::pin(self.bring_in(pages, window, recycle, mode)).await;
        }
        pages.resolve(stall, mode).await
    }

    /// Starts to bring these pages in, in the frames of the work's oldest.
    pub(crate) async fn read_ahead(&mut self, pages: &Pages, window: Window, mode: Mode) {
        self.bring_in(pages, window, true, mode).await;
    }

    async fn bring_in(&mut self, pages: &Pages, mut window: Window, recycle: bool, mode: Mode) {
        window.retain(|page| !pages.pool.contains(*page));
        window.iter().for_each(|&page| self.ring.add(&pages.pool, page));
        if recycle {
            self.recycle(pages, mode).await;
        }
        if window.len() > 1 {
            pages.pool.prefetch(window);
        }
    }

    /// Notes a page that the work has filled, and frees the frame of an earlier one for its next.
    pub(crate) async fn leave_behind(&mut self, pages: &Pages, page: PageId, mode: Mode) {
        self.ring.add(&pages.pool, page);
        self.recycle(pages, mode).await;
    }

    async fn recycle(&mut self, pages: &Pages, mode: Mode) {
        match mode {
            Mode::Block => self.ring.recycle(&pages.pool),
            Mode::Await => self.ring.recycle_async(&pages.pool).await,
        }
    }

    /// The direction and the length of the window to read, if this miss continues a run.
    fn follow(&mut self, pages: &Pages, page: PageId) -> Option<(i32, usize)> {
        let (file, block) = (page.file(), page.block());
        let lane = match file {
            _ if files::is_transient(file) => return None,
            UNDO => &mut self.lanes[0],
            _ => &mut self.lanes[1 + file.0 as usize % (LANES - 1)],
        };
        let last = std::mem::replace(lane, Lane { file: file.0, block, streak: Streak::default() });
        if last.file != file.0 || last.block == 0 || last.block.abs_diff(block) > NEAR {
            return None;
        }
        lane.streak = last.streak;
        Some((if block < last.block { -1 } else { 1 }, lane.streak.widen(pages)))
    }
}
