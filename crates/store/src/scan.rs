//! The rows of a span that a view sees.

use quietline_pool::FileId;

use crate::Result;
use crate::buffer::Buffer;
use crate::engine::Engine;
use crate::mvcc::row::Row;
use crate::mvcc::view::View;
use crate::tree::{Cursor, Direction, Span, part};
use crate::wait::{Mode, Pace};

pub(crate) struct Scan {
    pub(crate) file: FileId,
    pub(crate) cursor: Cursor,
    /// Where in the cursor's leaf the current value is, unless it is in `elsewhere`.
    in_leaf: Option<(usize, usize)>,
    elsewhere: Buffer,
    pace: Pace,
}

impl Scan {
    pub(crate) fn new(file: FileId, span: Span) -> Scan {
        Scan {
            file,
            cursor: Cursor::new(span),
            in_leaf: None,
            elsewhere: Buffer::new(),
            pace: Pace::new(),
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
        let (pages, tree) = (&engine.pages, engine.tree(self.file));
        while !self.advance_quickly(view, direction) {
            self.pace.step(mode).await;
            let Some(slot) = self.cursor.peek(direction) else {
                match pages.retry(mode, || self.cursor.refill(tree, direction)).await? {
                    true => continue,
                    false => return Ok(false),
                }
            };
            let newest = Row::read_with(self.cursor.leaf(), slot.offset(), &mut self.elsewhere);
            let exists = view.resolve(engine, self.file, newest, &mut self.elsewhere, mode).await?;
            self.cursor.pass(direction);
            if exists {
                self.in_leaf = None;
                break;
            }
        }
        Ok(true)
    }
}
