//! Splitting a node that has no room.

use quietline_pool::{Optimistic, PageId};

use super::draft::{Draft, Fences};
use super::space::Space;
use super::{Node, Path, Seek, Tree, modify};
use crate::edit::Edit;
use crate::wait::Attempt;

/// The payload of an inner entry: a block number.
const CHILD_LEN: usize = 4;

enum Split {
    Done { filled: Option<PageId> },
    ParentFull { fence: Vec<u8> },
}

impl Tree<'_> {
    /// Splits one node on the way to room for an entry in the leaf of `key`, unless it has room.
    /// The caller tries its change again, and calls again if it must.
    ///
    /// Returns the leaf that a run of ascending inserts has filled and moved on from, if any.
    pub(crate) fn make_room(&self, key: &[u8], payload_len: usize) -> Attempt<Option<PageId>> {
        let (mut key, mut payload_len, mut level) = (key.to_vec(), payload_len, 0);
        loop {
            match self.split(&key, payload_len, level)? {
                Split::Done { filled } => return Ok(filled),
                Split::ParentFull { fence } => (key, payload_len) = (fence, CHILD_LEN),
            }
            level += 1;
        }
    }

    fn split(&self, key: &[u8], payload_len: usize, level: u8) -> Attempt<Split> {
        let Path { parent, node } = self.descend::<Optimistic<'_>>(Seek::At(key), level)?;
        let parent = parent
            .map(|(parent, index)| parent.upgrade().map(|parent| (parent, index)))
            .transpose()?;
        let guard = node.upgrade()?;
        let node = Node::new(guard.page());
        if node.header.level != level || node.free() >= node.entry_size(key, payload_len) {
            return Ok(Split::Done { filled: None });
        }

        let draft = Draft::of(node);
        let ascending = ascending_cut(&draft, &node, key);
        let cut = choose_cut(&draft, ascending.unwrap_or_else(|| middle_cut(&draft, &node)));
        let fence = draft.boundary(cut);
        if let Some((parent, _)) = &parent {
            let parent = Node::new(parent.page());
            if parent.free() < parent.entry_size(fence, CHILD_LEN) {
                return Ok(Split::ParentFull { fence: fence.to_vec() });
            }
        }
        let (left_fences, right_fences) = halves(&draft, cut);
        let (left_image, right_image) =
            (draft.image(0..cut, left_fences), draft.image(cut..draft.len(), right_fences));

        let mut space = Space::latch(*self)?;
        let right = space.take()?;
        let right_block = right.id().block().to_le_bytes();
        let mut edit = Edit::new(&self.pages.log)?;
        let left = match parent {
            Some((parent, index)) => {
                modify::insert(
                    &mut edit.page(parent),
                    index + 1,
                    fence,
                    CHILD_LEN,
                    &[&right_block],
                );
                guard
            }
            None => {
                let left = space.take()?;
                let mut root = Draft::new(level + 1);
                root.push(&[], &[&left.id().block().to_le_bytes()]);
                root.push(fence, &[&right_block]);
                edit.page(guard).replace(&root.image(0..2, root.fences()));
                left
            }
        };
        let filled = (level == 0 && ascending.is_some()).then(|| left.id());
        edit.page(left).replace(&left_image);
        edit.page(right).replace(&right_image);
        space.save(&mut edit);
        edit.finish()?;
        Ok(Split::Done { filled })
    }
}

/// Where the inserts are, if they are ascending. Cutting there leaves full pages behind.
fn ascending_cut(draft: &Draft, node: &Node<impl super::Bytes>, key: &[u8]) -> Option<usize> {
    let (len, leaf) = (draft.len(), draft.level == 0);
    node.search(key).err().filter(|&index| {
        index == len || leaf && index == node.header.next_insert.into() && index >= len / 2
    })
}

fn middle_cut(draft: &Draft, node: &Node<impl super::Bytes>) -> usize {
    let (len, leaf) = (draft.len(), draft.level == 0);
    let size = |index| draft.entry_size(index, 0, node.header.prefix.into());
    let mut half = (0..draft.len()).map(size).sum::<usize>() / 2;
    let passes_half = |&index: &usize| {
        half = half.saturating_sub(size(index));
        half == 0
    };
    let middle = (0..len).find(passes_half).map_or(0, |index| index + 1);
    // Two children on each side keep the height logarithmic.
    if leaf { middle } else { middle.min(len.saturating_sub(2)).max(2) }
}

/// The cut nearest to `preferred` at which both halves fit, with the new fence in each.
///
/// There is one. The longest left half that fits with the longest fence leaves less than one entry's
/// worth unused, and what remains then fits on the right, because an entry is at most `MAX_ENTRY`.
fn choose_cut(draft: &Draft, preferred: usize) -> usize {
    let mut cuts: Vec<usize> = (1..draft.len()).collect();
    cuts.sort_by_key(|cut| cut.abs_diff(preferred));
    let fits = |&cut: &usize| {
        let (left, right) = halves(draft, cut);
        draft.spare(0..cut, left).and(draft.spare(cut..draft.len(), right)).is_some()
    };
    cuts.into_iter().find(fits).expect("a full node can be split")
}

fn halves(draft: &Draft, cut: usize) -> (Fences<'_>, Fences<'_>) {
    let (whole, fence) = (draft.fences(), draft.boundary(cut));
    (Fences { upper: Some(fence), ..whole }, Fences { lower: fence, ..whole })
}
