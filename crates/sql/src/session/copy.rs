//! The session's side of `COPY FROM STDIN`.

use quietline::TableLock;

use super::Session;
use super::portal::Outcome;
use crate::bind::{LoadRules, load_rules, target_positions};
use crate::catalog::Related;
use crate::command::{CopyIn, Destination, Load};
use crate::error::{Error, Result, error};
use crate::memory::{Meter, Reservation};
use crate::output::{Flow, Sink, Tag};
use crate::prepared::Stamp;
use crate::sequence::Access;
use crate::syntax::Script;
use crate::syntax::ast::CopyFrom;
use crate::types::Style;
use crate::write::Writer;

pub(super) struct Copying {
    pub copy: CopyIn,
    /// If [`Session::query`] began the `COPY`, its text and the statements that follow.
    pub script: Option<(String, Reservation, Script)>,
}

impl Session {
    /// Takes data for the `COPY` in progress, cut anywhere. Waits while the load is behind.
    ///
    /// An error ends the `COPY`. It may concern data from an earlier call.
    pub async fn copy_data(&mut self, chunk: &[u8]) -> Result<()> {
        let result = match &mut self.copying {
            Some(copying) => copying.copy.feed(&self.local.engine.workers, chunk).await,
            None => Err(no_copy()),
        };
        match result {
            Err(error) => Err(self.failed(error).await),
            done => done,
        }
    }

    /// Completes the `COPY`. If [`query`](Self::query) began it, this runs the rest of that text.
    pub async fn copy_done(&mut self, sink: &mut impl Sink) -> Result<Flow> {
        match Box::pin(self.finish_copy(sink)).await {
            Err(error) => Err(self.failed(error).await),
            done => done,
        }
    }

    /// Abandons the `COPY` at the client's request, and returns the error to report.
    pub async fn copy_fail(&mut self, message: &str) -> Error {
        self.failed(error!(QUERY_CANCELED, "COPY from stdin failed: {message}")).await
    }

    pub(super) async fn begin_copy(&mut self, copy: &CopyFrom) -> Result<Outcome> {
        let (positions, LoadRules { rules, tables, sequences }, memory) = loop {
            let stamp = Stamp::of(self.names());
            let table = self.names().get(&copy.table).await?.into_table(&copy.table)?;
            let (mut related, mut memory) = (Related::default(), self.running.reservation());
            self.names().relate(&table, false, &mut related, &mut memory).await?;
            let store =
                self.transaction.store(&self.local.engine.catalog.db, self.settings.values())?;
            let trees = related.tables.values().map(|table| &table.tree);
            for tree in trees.chain(related.sequences.values().map(|sequence| &sequence.tree)) {
                store.lock_table_async(tree, TableLock::Shared).await?;
            }
            if stamp == Stamp::of(self.names()) {
                let positions = target_positions(&table.def, &copy.columns)?;
                let left_out = table.def.live_columns().filter(|(at, _)| !positions.contains(at));
                let defaults =
                    Vec::from_iter(left_out.filter(|(_, c)| c.default.is_some()).map(|(at, _)| at));
                let meter = Meter::new(&self.running);
                let rules = load_rules(&table, &defaults, &related, &meter)?;
                break (positions, rules, [memory, meter.into_reservation()]);
            }
        };
        let table = &tables[0];
        let (transaction, settings) = (&mut self.transaction, self.settings.values());
        transaction.check_writable(settings, "COPY FROM")?;
        if copy.freeze && !transaction.pending.is_fresh(table.def.oid, transaction.innermost()) {
            return Err(error!(
                WRONG_STATE,
                "cannot perform COPY FREEZE because the table was not created or truncated in the current subtransaction"
            ));
        }
        self.check_age(&tables, &[]).await?;
        let may_load = self.transaction.pending.is_fresh(table.def.oid, Default::default());
        let batch = CopyIn::reserve_batch(&self.running)?;
        let tx = self.transaction.lend(&self.local.engine.catalog.db, self.settings.values())?;
        let columns = positions.len() as u16;
        let mut writer = Writer::new(&self.running);
        let (sequences, history) = (sequences.into(), self.history.clone());
        writer.slots.draws.access = Some(Access { sequences, history, read_only: false });
        writer.slots.style =
            Style { now: Some(self.transaction.started_at()), ..self.settings.values().style };
        let catalog = self.local.engine.catalog.clone();
        let into = Destination { catalog, rules, writer, may_load, _memory: memory };
        let load = Load::new(tx, self.row_ids.lend(), into, positions, copy, &self.running);
        self.copying = Some(Box::new(Copying { copy: CopyIn::new(load, batch), script: None }));
        Ok(Outcome::CopyIn { columns })
    }

    async fn finish_copy(&mut self, sink: &mut impl Sink) -> Result<Flow> {
        self.copying.as_mut().ok_or_else(no_copy)?.copy.finish(&self.local.engine.workers).await?;
        let Copying { copy, script } = *self.copying.take().ok_or_else(no_copy)?;
        let tag = Tag::counted("COPY", self.take_back(copy.into_load().await));
        let last = script.as_ref().is_some_and(|(.., rest)| rest.statements.len() == 0);
        self.complete(tag, last, sink).await?;
        if let Some((sql, _memory, mut rest)) = script
            && let Some(next) = rest.statements.next()
        {
            return self.run_script(&sql, self.admit_parsed(next)?, rest, sink).await;
        }
        Ok(Flow::Done)
    }

    /// Recovers what was lent to a load. Returns the number of rows that it took.
    pub(super) fn take_back(&mut self, load: Option<Box<Load>>) -> u64 {
        let Some(load) = load else { return 0 };
        (self.transaction.store, self.row_ids) = (Some(load.tx), load.row_ids);
        load.rows
    }
}

fn no_copy() -> Error {
    error!(PROTOCOL_VIOLATION, "no COPY is in progress")
}
