//! The rows of a span that a view sees.

use quietline_pool::FileId;

use crate::Result;
use crate::buffer::Buffer;
use crate::engine::Engine;
use crate::mvcc::row::Row;
use crate::mvcc::view::{Target, View};
use crate::stream::{Streak, Stream};
use crate::tree::{Cursor, Direction, Span, Tree, part};
use crate::wait::{Mode, Pace, Stall};

pub(crate) struct Scan {
    pub(crate) file: FileId,
    pub(crate) cursor: Cursor,
    pub(crate) value_limit: usize,
    /// Where in the cursor's leaf the current value is, unless it is in `elsewhere`.
    in_leaf: Option<(usize, usize)>,
    elsewhere: Buffer,
    pace: Pace,
    stream: Stream,
    /// The leaves that were missing.
    streak: Streak,
}

impl Scan {
    pub(crate) fn new(file: FileId, span: Span) -> Scan {
        Scan {
            file,
            cursor: Cursor::new(span),
            value_limit: usize::MAX,
            in_leaf: None,
            elsewhere: Buffer::new(),
            pace: Pace::new(),
            stream: Stream::default(),
            streak: Streak::default(),
        }
    }

    /// The value of the row that the scan has just advanced to.
    #[inline]
    pub(crate) fn value(&self) -> &[u8] {
        self.in_leaf.map_or(&self.elsewhere, |(offset, len)| part(self.cursor.leaf(), offset, len))
    }

    /// Advances if the next row is at hand, settled and small, as nearly all are.
    #[inline]
    pub(crate) fn advance_quickly(&mut self, view: &View, direction: Direction) -> bool {
        let Some(slot) = self.cursor.peek(direction) else { return false };
        let row = Row::read(self.cursor.leaf(), slot.offset());
        if row.writer >= view.moment.settled || row.is(Row::DELETED | Row::OVERFLOW) {
            return false;
        }
        self.in_leaf = Some((slot.offset() + Row::LEN, row.len.into()));
        self.cursor.pass(direction);
        true
    }

    /// Moves to the next row at that end, and says whether there is one. If it fails or is dropped,
    /// it has passed no row that the view sees.
    pub(crate) async fn advance(
        &mut self,
        engine: &Engine,
        view: &View,
        direction: Direction,
        mode: Mode,
    ) -> Result<bool> {
        let tree = engine.tree(self.file);
        while !self.advance_quickly(view, direction) {
            self.pace.step(mode).await;
            let Some(slot) = self.cursor.peek(direction) else {
                let stall = match self.cursor.refill(tree, direction) {
                    Ok(true) => continue,
                    Ok(false) => return Ok(false),
                    Err(stall) => stall,
                };
                self.fetch(tree, direction, stall, mode).await?;
                continue;
            };
            let newest = Row::read_with(self.cursor.leaf(), slot.offset(), &mut self.elsewhere);
            let value = Target { bytes: &mut self.elsewhere, limit: self.value_limit };
            let stream = &mut self.stream;
            let exists = view.resolve(engine, self.file, newest, value, stream, mode).await?;
            self.cursor.pass(direction);
            if exists {
                self.in_leaf = None;
                break;
            }
        }
        Ok(true)
    }

    /// Resolves the stall of a refill. A missing leaf comes through the scan's ring, with those after it.
    async fn fetch(
        &mut self,
        tree: Tree<'_>,
        direction: Direction,
        stall: Stall,
        mode: Mode,
    ) -> Result<()> {
        if let Stall::Miss(_) = stall
            && let len = self.streak.widen(tree.pages)
            && !self.streak.is_first()
        {
            let window = self.cursor.upcoming(tree, direction, len);
            Box::pin(self.stream.read_ahead(tree.pages, window, mode)).await;
        }
        tree.pages.resolve(stall, mode).await
    }
}
