//! A check of a whole tree's structure, for tests of a store at rest.

use std::collections::BTreeSet;

use quietline_sync::block_on;

use super::draft::Draft;
use super::node::stored_fence;
use super::overflow::{Overflow, PIECE};
use super::space::{self, Space};
use super::{Node, ROOT_BLOCK, Tree, part};
use crate::Result;
use crate::pages::PAGE_SIZE;
use crate::wait::Mode;

#[derive(Debug, Default)]
pub(crate) struct Census {
    pub(crate) height: u8,
    pub(crate) leaves: usize,
    pub(crate) entries: usize,
    pub(crate) free_bytes: usize,
    pub(crate) blocks: u32,
    seen: BTreeSet<u32>,
}

impl Tree<'_> {
    /// Asserts that the nodes are in order and that every page is used once or free.
    /// `overflow` says which large value a leaf's payload refers to.
    pub(crate) fn inspect(&self, overflow: fn(&[u8]) -> Option<Overflow>) -> Result<Census> {
        let space = || Space::latch(*self).map(|space| (space.unused, space.free));
        let (blocks, free) = block_on(self.pages.retry(Mode::Block, space))?;
        let mut census = Census { blocks, ..Census::default() };
        self.inspect_node(ROOT_BLOCK, &[], None, overflow, &mut census)?;
        self.inspect_chain(free, &mut census)?;
        let leaked: Vec<u32> =
            (ROOT_BLOCK..blocks).filter(|block| !census.seen.contains(block)).collect();
        assert!(leaked.is_empty(), "file {} has leaked blocks {leaked:?}", self.file.0);
        Ok(census)
    }

    fn claim(&self, block: u32, census: &mut Census) {
        assert!((ROOT_BLOCK..census.blocks).contains(&block), "block {block} is out of range");
        assert!(census.seen.insert(block), "block {block} is used twice");
    }

    /// Returns the chain's length and its last block.
    fn inspect_chain(&self, mut block: u32, census: &mut Census) -> Result<(usize, u32)> {
        let (mut len, mut last) = (0, 0);
        while block != 0 {
            self.claim(block, census);
            (len, last) = (len + 1, block);
            let next = block_on(
                self.pages.retry(Mode::Block, || self.pages.read(self.page(last), space::next_of)),
            )?;
            block = next.expect("a chain holds only linked pages");
        }
        Ok((len, last))
    }

    fn inspect_node(
        &self,
        block: u32,
        lower: &[u8],
        upper: Option<&[u8]>,
        overflow: fn(&[u8]) -> Option<Overflow>,
        census: &mut Census,
    ) -> Result<u8> {
        self.claim(block, census);
        let mut page = vec![0; PAGE_SIZE];
        block_on(self.pages.retry(Mode::Block, || {
            self.pages.read(self.page(block), |from| from.read(0, &mut page))
        }))?;
        let node = Node::new(page.as_slice());
        let draft = Draft::of(node);
        let stored = |fence| stored_fence(draft.level, fence);
        let fences = (draft.lower.as_slice(), draft.upper.as_deref());
        assert_eq!(fences, (stored(lower), upper.map(stored)), "fences of block {block}");
        assert_eq!(
            draft.spare(0..draft.len(), draft.fences()),
            Some(node.free()),
            "free bytes of block {block}"
        );
        census.height = census.height.max(draft.level + 1);
        census.leaves += usize::from(draft.level == 0);
        census.free_bytes += node.free();
        assert!(draft.level == 0 || draft.len() > 0, "inner block {block} has no child");
        for index in 0..draft.len() {
            let key = if draft.level > 0 && index == 0 { lower } else { draft.key(index) };
            let next = if index + 1 < draft.len() { Some(draft.key(index + 1)) } else { upper };
            assert!(lower <= key && next.is_none_or(|next| key < next), "order of block {block}");
            let slot = node.slot(index);
            if draft.level > 0 {
                assert_eq!(
                    self.inspect_node(node.child(index), key, next, overflow, census)?,
                    draft.level - 1
                );
                continue;
            }
            census.entries += 1;
            if let Some(value) = overflow(part(&page, slot.offset(), slot.payload_len())) {
                let found = self.inspect_chain(value.chain.first, census)?;
                assert_eq!(
                    found,
                    (value.len.div_ceil(PIECE), value.chain.last),
                    "a large value in block {block}"
                );
            }
        }
        Ok(draft.level)
    }
}
