//! Finding the shared lines in the threads' journals.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use super::journal::{CACHE_LINE, Journal, Label, LabelKind, Use};
use super::{Place, Report, SharedLine, Sharing, Site};

/// One thread's use of one word from one place in the source.
#[derive(Clone, Copy)]
struct Visit<'a> {
    thread: usize,
    address: usize,
    uses: &'a Use,
}

pub(super) fn report(journals: Vec<Journal>) -> Report {
    let mut written: BTreeMap<usize, Vec<Visit<'_>>> = BTreeMap::new();
    let visits = || {
        journals.iter().enumerate().flat_map(|(thread, journal)| {
            journal.uses.iter().map(move |(&(address, _), uses)| Visit { thread, address, uses })
        })
    };
    for visit in visits().filter(|visit| visit.uses.writes > 0) {
        written.entry(visit.address / CACHE_LINE).or_default();
    }
    for visit in visits() {
        written.entry(visit.address / CACHE_LINE).and_modify(|visits| visits.push(visit));
    }

    let operations = journals.iter().map(|journal| journal.operations).sum();
    let survey = Survey { journals: &journals, labels: Labels::of(&journals), operations };
    let shared = written.into_iter().filter(|(_, visits)| is_shared(visits));
    let mut lines: Vec<_> = shared.map(|(line, visits)| survey.line(line, visits)).collect();
    lines.sort_by_key(|line| std::cmp::Reverse(line.writes));
    let took_part =
        |journal: &&Journal| journal.uses.values().any(|uses| uses.reads + uses.writes > 0);
    Report { operations, threads: journals.iter().filter(took_part).count(), lines }
}

/// Whether an operation wrote, and another thread came there at all.
fn is_shared(visits: &[Visit<'_>]) -> bool {
    let writer = visits.iter().find(|visit| visit.uses.writes > 0);
    writer.is_some_and(|writer| visits.iter().any(|visit| visit.thread != writer.thread))
}

struct Survey<'a> {
    journals: &'a [Journal],
    labels: Labels<'a>,
    operations: u64,
}

impl Survey<'_> {
    fn line(&self, line: usize, mut visits: Vec<Visit<'_>>) -> SharedLine {
        let position = |visit: &Visit<'_>| (visit.address, *visit.uses.location);
        visits.sort_by_key(position);
        let mut sites = Vec::new();
        for word in visits.chunk_by(|a, b| a.address == b.address) {
            let sharing = if is_shared(word) { Sharing::True } else { Sharing::False };
            let by_location = word.chunk_by(|a, b| position(a) == position(b));
            sites.extend(by_location.map(|visits| self.site(visits, sharing)));
        }

        let writing = || visits.iter().filter(|visit| visit.uses.writes > 0);
        let mut writers: Vec<_> = writing().map(|visit| visit.thread).collect();
        writers.sort_unstable();
        writers.dedup();
        let operations =
            writers.iter().filter_map(|&thread| self.journals[thread].lines.get(&line));
        let writes = writing().map(|visit| visit.uses.writes).sum();
        let per_operation = |count: u64| count as f64 / self.operations.max(1) as f64;
        let truly = sites.iter().any(|site| site.sharing == Sharing::True);
        let first_written = writing().next().unwrap_or(&visits[0]);
        SharedLine {
            address: line * CACHE_LINE,
            place: self.place(first_written),
            sharing: if truly { Sharing::True } else { Sharing::False },
            writes,
            writes_per_operation: per_operation(writes),
            share_of_operations: per_operation(operations.map(|(count, _)| count).sum()),
            writers: writers.len(),
            sites,
        }
    }

    fn site(&self, visits: &[Visit<'_>], sharing: Sharing) -> Site {
        let total = |count: fn(&Use) -> u64| visits.iter().map(|visit| count(visit.uses)).sum();
        Site {
            location: visits[0].uses.location,
            offset: visits[0].address % CACHE_LINE,
            place: self.place(&visits[0]),
            sharing,
            reads: total(|uses| uses.reads),
            writes: total(|uses| uses.writes + uses.background_writes),
        }
    }

    fn place(&self, visit: &Visit<'_>) -> Place {
        match self.labels.around(visit.address) {
            Some((extent, label)) => {
                let (name, offset) = (label.name.clone(), visit.address - extent.start);
                match label.kind {
                    LabelKind::Region => Place::Region { name, offset },
                    LabelKind::Given | LabelKind::Value => Place::Value { name, offset },
                }
            }
            None => Place::Value { name: visit.uses.atomic.to_owned(), offset: 0 },
        }
    }
}

/// The labels of all threads. There can be one for each latch, so the small ones are found by page.
struct Labels<'a> {
    small: HashMap<usize, Vec<(&'a Range<usize>, &'a Label)>>,
    large: Vec<(&'a Range<usize>, &'a Label)>,
}

impl<'a> Labels<'a> {
    const PAGE: usize = 1024;

    fn of(journals: &'a [Journal]) -> Labels<'a> {
        let all = journals.iter().flat_map(|journal| &journal.labels);
        let distinct: HashMap<_, _> =
            all.map(|entry| ((entry.0, entry.1.kind as u8), entry)).collect();
        let mut labels = Labels { small: HashMap::new(), large: Vec::new() };
        for (extent, label) in distinct.into_values() {
            match extent.len() <= Self::PAGE {
                true => labels.small.entry(extent.start / Self::PAGE).or_default(),
                false => &mut labels.large,
            }
            .push((extent, label));
        }
        labels
    }

    /// The most telling label of an address: by its kind, and then the narrowest.
    fn around(&self, address: usize) -> Option<(&'a Range<usize>, &'a Label)> {
        let page = address / Self::PAGE;
        let near =
            (page.saturating_sub(1)..=page).filter_map(|page| self.small.get(&page)).flatten();
        let around = near.chain(&self.large).filter(|(extent, _)| extent.contains(&address));
        around.min_by_key(|(extent, label)| (label.kind, extent.len())).copied()
    }
}
