//! Writing a value that needs overflow pages.
//!
//! The row is locked first, so that the pages are not written in vain. They take many edits, and an
//! undo record tracks the chain as it grows: whatever cuts the write short, rolling back frees it.

use quietline_pool::{FileId, PageId};

use super::Work;
use super::write::{Action, Basis, Placement, Verdict, Write};
use crate::Result;
use crate::edit::Edit;
use crate::mvcc::undo::{Contents, Undo};
use crate::tree::Chain;
use crate::tree::overflow::{Overflow, PIECE};
use crate::wait::Pace;

impl Work<'_> {
    pub(super) async fn write_large(
        &mut self,
        write: Write<'_>,
        value: &[u8],
        stored: &mut Vec<u8>,
    ) -> Result<Verdict> {
        let locked = self.write_row(Write { value: Placement::Pending, ..write }, stored).await?;
        if !matches!(locked, Verdict::Done(_)) {
            return Ok(locked);
        }
        self.writer().unwind_to = Some(self.position());
        let reference =
            Overflow { chain: self.write_chain(write.file, value).await?, len: value.len() }
                .to_bytes();
        let link = Write {
            action: Action::Put(&reference),
            basis: Basis::Newest,
            value: Placement::Overflow,
            ..write
        };
        let verdict = self.write_row(link, stored).await?;
        self.writer().unwind_to = None;
        Ok(verdict)
    }

    async fn write_chain(&mut self, file: FileId, value: &[u8]) -> Result<Chain> {
        let (engine, mode) = (self.engine, self.mode);
        let undo = loop {
            let begin = || {
                let mut edit = Edit::new(engine.log())?;
                let contents = Contents { payload: [&[0; 8], &[]], ..Contents::default() };
                let Some(undo) = self.record(&mut edit, file, Undo::CHAIN, contents, true)? else {
                    return Ok(None);
                };
                edit.finish()?;
                Ok(Some(undo))
            };
            match engine.edit(mode, begin).await? {
                Some(undo) => break undo,
                None => self.turn_undo_page().await?,
            }
        };
        let (mut chain, mut pace) = (Chain::default(), Pace::new());
        for piece in value.chunks(PIECE).rev() {
            let prepend = || {
                engine.tree(file).prepend(chain, piece, |edit, longer| {
                    undo.set_chain(edit, engine.pages.pool.exclusive(undo.at.page())?, longer);
                    Ok(())
                })
            };
            chain = engine.edit(mode, prepend).await?;
            let written = PageId::new(file, chain.first);
            self.writer().trail.stream.leave_behind(&engine.pages, written, mode).await;
            pace.step(mode).await;
        }
        Ok(chain)
    }
}
