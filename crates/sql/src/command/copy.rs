//! `COPY FROM STDIN`.
//!
//! The session gathers data into a batch while a worker parses and loads the batch before it. So
//! the two overlap, memory is bounded, and a client that is faster than the load waits.

use std::sync::Arc;

use quietline::Transaction;

use super::copy_text::{Decoder, Lines};
use crate::catalog::Catalog;
use crate::error::{Error, Result};
use crate::memory::{Account, Meter, Reservation};
use crate::storage::RowIds;
use crate::worker::{Job, Workers};
use crate::write::{RuleId, Rules, Site, Writer};

/// The bounds on a batch, which is as large as the budget can spare.
const LEAST_BATCH: usize = 8 << 10;
const MOST_BATCH: usize = 1 << 20;

/// The table's rule is the first.
const RULE: RuleId = RuleId(0);

/// Where the rows go.
pub(crate) struct Destination {
    pub catalog: Arc<Catalog>,
    pub rules: Rules,
    pub writer: Writer,
    /// Set until the first batch, if the transaction created or truncated the table.
    pub may_load: bool,
    pub _memory: [Reservation; 2],
}

/// The part of a `COPY` that goes to the worker. It has the session's transaction for the while.
pub(crate) struct Load {
    pub tx: Transaction,
    pub row_ids: RowIds,
    pub rows: u64,
    into: Destination,
    /// The data in hand, starting with what was left of the last batch's final line.
    input: Vec<u8>,
    lines: Lines,
    decoder: Decoder,
    /// A row with its defaults.
    filled: Vec<u8>,
    /// Counts `input` and the decoder's buffers.
    meter: Meter,
}

impl Load {
    pub fn new(
        tx: Transaction,
        row_ids: RowIds,
        into: Destination,
        positions: Vec<usize>,
        options: &crate::syntax::ast::CopyFrom,
        account: &Account,
    ) -> Self {
        let def = &into.rules[RULE].table.def;
        let mut decoder = Decoder::new(def, positions, options.delimiter, &options.null);
        decoder.style = into.writer.slots.style;
        let ((input, lines, filled), meter) = (Default::default(), Meter::new(account));
        Self { tx, row_ids, rows: 0, into, input, lines, decoder, filled, meter }
    }

    /// Loads the whole lines of `input`, or all of it if it is the last. Blocks on files.
    async fn run(&mut self, last: bool) -> Result<()> {
        let Destination { catalog, rules, writer, may_load, .. } = &mut self.into;
        let (table, formulas) = (&*rules[RULE].table, &rules[RULE].formulas);
        if std::mem::take(may_load) {
            writer.begin_load(&mut self.tx, table)?;
        }
        let (def, site) = (&table.def, &mut Site { tx: &mut self.tx, db: &catalog.db, rules });
        let has_default = |at| formulas.defaults.binary_search_by_key(&at, |(at, _)| *at).is_ok();
        let mut rest = &self.input[..];
        loop {
            let place = || format!("COPY {}, line {}", def.name, self.rows + 1);
            let locate = |error: Error| {
                let context = place() + error.context().unwrap_or_default();
                error.with_context(context)
            };
            let Some(line) = self.lines.next(&mut rest, last).map_err(locate)? else { break };
            let mut row = self.decoder.decode(def, line, &self.meter).map_err(locate)?;
            if !formulas.defaults.is_empty() {
                formulas
                    .fill(def, row, has_default, &mut writer.slots, &mut self.filled)
                    .map_err(locate)?;
                row = &self.filled;
            }
            writer.insert(site, RULE, &mut self.row_ids, row).await.map_err(locate)?;
            self.rows += 1;
        }
        self.input.drain(..self.input.len() - rest.len());
        if last {
            writer.end_load(site.tx)?;
            writer.settle(site).await?;
        }
        Ok(())
    }
}

type Outcome = (Box<Load>, Result<()>);

/// The part of a `COPY` that stays with the session.
pub(crate) struct CopyIn {
    /// It is handed over when it reaches its capacity.
    batch: Vec<u8>,
    _memory: Reservation,
    /// The load is in one of these two.
    idle: Option<Box<Load>>,
    running: Option<Job<Outcome>>,
}

impl CopyIn {
    pub fn reserve_batch(account: &Account) -> Result<Reservation> {
        let (mut memory, mut bytes) = (account.reservation(), MOST_BATCH);
        // The load will need room for the batch before, and perhaps for a loader.
        while bytes > LEAST_BATCH && !memory.resize_if_spare(4 * bytes) {
            bytes /= 2;
        }
        memory.resize(bytes).map(|()| memory)
    }

    pub fn new(load: Load, memory: Reservation) -> Self {
        let (batch, idle) = (Vec::with_capacity(memory.bytes()), Some(Box::new(load)));
        Self { batch, _memory: memory, idle, running: None }
    }

    pub async fn feed(&mut self, workers: &Workers, mut data: &[u8]) -> Result<()> {
        while let Some(piece) = data.split_off(..self.batch.capacity() - self.batch.len()) {
            self.batch.extend_from_slice(piece);
            self.submit(workers, false).await?;
        }
        self.batch.extend_from_slice(data);
        Ok(())
    }

    pub async fn finish(&mut self, workers: &Workers) -> Result<()> {
        self.submit(workers, true).await?;
        self.wait().await
    }

    /// Waits for the batch in progress, and gives the load back.
    pub async fn into_load(mut self) -> Option<Box<Load>> {
        // The caller has succeeded, or has an earlier error to report.
        let _ = self.wait().await;
        self.idle
    }

    /// Stops the batch in progress. Gives the load back, unless the worker has rolled it back.
    pub async fn cancel(self) -> Option<Box<Load>> {
        match self.running {
            Some(job) => job.cancel().await.map(|(load, _)| load),
            None => self.idle,
        }
    }

    async fn submit(&mut self, workers: &Workers, last: bool) -> Result<()> {
        self.wait().await?;
        let load = self.idle.as_mut().expect("no batch is in progress");
        load.meter.room(&mut load.input, self.batch.len())?;
        let mut load = self.idle.take().expect("it has just been used");
        load.input.append(&mut self.batch);
        self.running = Some(workers.spawn(async move {
            let result = load.run(last).await;
            (load, result)
        }));
        Ok(())
    }

    async fn wait(&mut self) -> Result<()> {
        let Some(job) = &mut self.running else { return Ok(()) };
        let (load, result) = job.await;
        (self.idle, self.running) = (Some(load), None);
        result
    }
}
