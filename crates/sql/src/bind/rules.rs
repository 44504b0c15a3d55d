//! Works out the indexes, checks and foreign keys that a statement's writes involve.

use std::sync::Arc;

use foldhash::HashMap;

use super::{Binder, STEP_BYTES, stored};
use crate::catalog::{Reaction, Related, Sequence, Table};
use crate::error::Result;
use crate::memory::Meter;
use crate::write::{Link, Rule, RuleId, Rules};

/// What a statement does to the rows of a table.
#[derive(Default)]
pub(super) struct Effects<'a> {
    pub inserts: bool,
    pub deletes: bool,
    /// The positions of the columns that it updates.
    pub assigned: &'a [usize],
    /// Those whose defaults the rule is to supply, in ascending order.
    pub defaults: &'a [usize],
}

#[derive(Default)]
pub(super) struct RuleBook {
    pub rules: Rules,
    /// The rule of each table that a cascade reaches, which allows for any change to it.
    cascades: HashMap<u32, RuleId>,
    /// The tables whose rules come next in the list, in order.
    due: std::collections::VecDeque<Arc<Table>>,
}

/// The rules for `COPY`, the first of which is the table's, and what it must lock.
pub(crate) struct LoadRules {
    pub rules: Rules,
    pub tables: Vec<Arc<Table>>,
    pub sequences: Vec<Arc<Sequence>>,
}

pub(crate) fn load_rules(
    table: &Arc<Table>,
    defaults: &[usize],
    related: &Related,
    meter: &Meter,
) -> Result<LoadRules> {
    let mut binder = Binder::new(&[], related, Vec::new(), 0, meter);
    binder.use_table(table);
    binder.rule(table, Effects { inserts: true, defaults, ..Effects::default() })?;
    let Binder { book, tables, sequences, .. } = binder;
    Ok(LoadRules { rules: book.rules, tables, sequences: sequences.unwrap_or_default() })
}

impl Binder<'_> {
    pub fn use_table(&mut self, table: &Arc<Table>) {
        if !self.tables.iter().any(|known| known.def.oid == table.def.oid) {
            self.tables.push(table.clone());
        }
    }

    pub fn rule(&mut self, table: &Arc<Table>, effects: Effects<'_>) -> Result<RuleId> {
        let id = RuleId(self.book.rules.list.len());
        self.add_rule(table, &effects)?;
        while let Some(table) = self.book.due.pop_front() {
            let resets = table.def.foreign_keys.iter();
            let resets =
                resets.filter(|key| [key.on_delete, key.on_update].contains(&Reaction::SetDefault));
            let mut defaults: Vec<_> = resets.flat_map(|key| key.columns.iter().copied()).collect();
            defaults.sort_unstable();
            defaults.dedup();
            let assigned = &Vec::from_iter(0..table.def.columns.len());
            self.add_rule(
                &table,
                &Effects { inserts: true, deletes: true, assigned, defaults: &defaults },
            )?;
        }
        Ok(id)
    }

    fn add_rule(&mut self, table: &Arc<Table>, effects: &Effects<'_>) -> Result<()> {
        let Effects { inserts, deletes, assigned, defaults } = *effects;
        let (def, related) = (&table.def, self.related);
        let assigns = |columns: &[usize]| columns.iter().any(|at| assigned.contains(at));
        let all = inserts || deletes || assigns(def.key_columns());
        let indexes =
            (0..def.indexes.len()).filter(|&at| all || assigns(&def.indexes[at].positions()));

        // As in PostgreSQL, an update passes every check: one may be `NOT VALID`, or read the clock.
        let checks = def.checks.iter().filter(|_| inserts || !assigned.is_empty());
        let (formulas, sequences) = stored::formulas(def, checks, defaults, related, self.meter)?;
        self.book.rules.computes |= formulas.checks.len() + formulas.defaults.len() > 0;
        if formulas.now.is_some() {
            self.now();
        }
        if let Some(sequences) = sequences {
            self.sequences.get_or_insert_default();
            sequences.iter().for_each(|sequence| _ = self.use_sequence(sequence));
        }

        let own = def.foreign_keys.iter().filter(|key| inserts || assigns(&key.columns));
        let parents: Vec<_> =
            own.filter_map(|key| Link::new(table, key, related.tables.get(&key.parent)?)).collect();
        let mut links = Vec::new();
        for child in def.children.iter().filter_map(|oid| related.tables.get(oid)) {
            let keys = child.def.foreign_keys.iter().filter(|key| key.parent == def.oid);
            let keys = keys.filter(|key| deletes || assigns(&key.parent_columns));
            links.extend(keys.filter_map(|key| Link::new(child, key, table)));
        }
        links.sort_by_key(|link| link.foreign.oid);
        for link in parents.iter().chain(&links) {
            self.meter.claim(2 * STEP_BYTES + 128 * link.foreign.columns.len())?;
            self.use_table(&link.child);
            self.use_table(&link.parent);
        }

        let RuleBook { rules, cascades, due } = &mut self.book;
        let children = links.into_iter().map(|link| {
            let changes =
                link.foreign.on_delete.changes_rows() || link.foreign.on_update.changes_rows();
            let schedule = || {
                due.push_back(link.child.clone());
                RuleId(rules.list.len() + due.len())
            };
            let rule =
                changes.then(|| *cascades.entry(link.child.def.oid).or_insert_with(schedule));
            (link, rule)
        });
        let (children, indexes) = (children.collect(), indexes.collect());
        self.meter.room(&mut rules.list, 1)?;
        rules.list.push(Rule { table: table.clone(), indexes, formulas, parents, children });
        Ok(())
    }
}
