//! The executor: one loop over the steps of a [`Program`].
//!
//! All the state of a running statement is in a [`Frame`], and none on a stack. So a statement can
//! wait for a page or a lock in any step, stop after any row, and move to another thread between
//! any two steps, all without allocating.

mod change;
mod expr;
mod program;
mod range;
mod slots;

use quietline::{Database, Snapshot, Transaction};

pub(crate) use expr::{Binary, Expr, Unary};
pub(crate) use program::*;
pub(crate) use slots::{Load, Slot, Slots};

use crate::catalog::{Record, relations_prefix};
use crate::error::{Result, error};
use crate::storage::{Inserter, RowIds, Sorter, key, row};
use crate::types::{Kind, Value, trim_padding};

/// Work on this many bytes of a row or a string uses as much fuel as a step.
const BYTES_PER_STEP: usize = 256;

/// The most bytes in a row of a result, and in the values that it is made from.
const MAX_ROW_BYTES: usize = 1 << 30;

/// What a statement borrows from its session.
pub(crate) struct Env<'a> {
    pub tx: &'a mut Transaction,
    pub row_ids: &'a mut RowIds,
    /// Present on a worker, where a step may block.
    pub blocking: Option<&'a Database>,
}

/// Why [`Frame::run`] returned. After all but `Done`, it can be called again.
pub(crate) enum Pause {
    Row,
    Done,
    /// The quantum is used up.
    Tired,
    /// The next step can run only on a worker.
    WouldBlock,
}

#[derive(Default)]
enum Cursor {
    #[default]
    Closed,
    Range(Box<quietline::Range<Vec<u8>, Vec<u8>>>),
    Sort(Box<Sorter>),
}

/// The state of one run of a program. It is reused, with its buffers, for the next.
#[derive(Default)]
pub(crate) struct Frame {
    pub slots: Slots,
    /// The rows inserted, updated or deleted.
    pub changed: u64,
    /// The steps left before [`Pause::Tired`].
    pub fuel: u32,
    view: Option<Snapshot>,
    may_load: bool,
    next_step: usize,
    cursors: Vec<Cursor>,
    key: Vec<u8>,
    row: Vec<u8>,
    inserter: Inserter,
}

impl Frame {
    /// Gets ready to run, once the inputs are in their slots. `may_load` says that the transaction
    /// created or truncated the table being inserted into.
    #[inline]
    pub fn start(&mut self, program: &Program, view: Snapshot, may_load: bool) {
        self.view = Some(view);
        (self.next_step, self.changed, self.fuel, self.may_load) =
            (0, 0, program.quantum, may_load);
        self.cursors.resize_with(program.cursors, Cursor::default);
    }

    /// Lets go of the snapshot, and of any large buffer.
    #[inline]
    pub fn release(&mut self) {
        self.view = None;
        self.cursors.clear();
        self.inserter.discard_load();
        self.slots.trim();
        for buffer in [&mut self.key, &mut self.row] {
            if buffer.capacity() > slots::KEPT_BYTES {
                *buffer = Vec::new();
            }
        }
    }

    pub async fn run(&mut self, program: &Program, mut env: Env<'_>) -> Result<Pause> {
        loop {
            if self.fuel == 0 {
                return Ok(Pause::Tired);
            }
            self.fuel -= 1;
            let jump = match &program.steps[self.next_step] {
                Step::Emit => {
                    let values = program.output.iter().map(|slot| self.slots.get(*slot));
                    let bytes = values.map(|value| value.as_bytes().len()).sum();
                    check_size("a row", bytes, MAX_ROW_BYTES)?;
                    self.next_step += 1;
                    return Ok(Pause::Row);
                }
                Step::Halt => return Ok(Pause::Done),
                Step::Fetch { scan, key, done } => {
                    let view = self.view.as_ref().expect("the frame is started");
                    let mut found = None;
                    if range::whole_key(key, &self.slots, &mut self.key)? {
                        found = view
                            .get_ref_async(&scan.table.tree, &self.key[..], &mut self.row)
                            .await?;
                    }
                    read(scan, found.map(|row| (&self.key[..], row)), &mut self.slots, done)?
                }
                Step::NextInRange { cursor, scan, backward, done } => {
                    let found = match &mut self.cursors[cursor.0] {
                        Cursor::Range(range) if *backward => range.next_back_ref_async().await?,
                        Cursor::Range(range) => range.next_ref_async().await?,
                        _ => None,
                    };
                    read(scan, found, &mut self.slots, done)?
                }
                Step::NextInCatalog { cursor, columns, done } => {
                    let mut found = None;
                    if let Cursor::Range(range) = &mut self.cursors[cursor.0]
                        && let Some((_, bytes)) = range.next_ref_async().await?
                    {
                        let record = found.insert(Record::decode(bytes)?);
                        for (column, slot) in columns {
                            self.slots.set(*slot, &(column.value)(record));
                        }
                    }
                    found.is_none().then_some(done)
                }
                Step::Change { target, action, next } => {
                    (!self.change(env.tx, target, action).await?).then_some(next)
                }
                Step::Insert { table, values } => {
                    self.row.clear();
                    for (value, column) in values.iter().zip(&table.def.columns) {
                        row::put(&value.eval(&self.slots)?, column.ty, &mut self.row);
                        check_size("a row", self.row.len(), quietline::MAX_VALUE_LEN)?;
                    }
                    self.slots.touch(self.row.len());
                    self.inserter.insert(env.tx, table, env.row_ids, &self.row).await?;
                    self.changed += 1;
                    None
                }
                step if env.blocking.is_none() && self.would_block(step) => {
                    return Ok(Pause::WouldBlock);
                }
                step => self.step(step, &mut env)?,
            };
            let extra = (self.slots.take_touched() / BYTES_PER_STEP).min(self.fuel as usize);
            self.fuel -= extra as u32;
            self.next_step = jump.map_or(self.next_step + 1, |label| program.labels[label.0]);
        }
    }

    #[inline]
    fn would_block(&mut self, step: &Step) -> bool {
        match step {
            // A load emits no row, so the statement then stays on the worker to its end.
            Step::BeginLoad(_) => self.may_load,
            Step::AddToSort { cursor, .. } => sorter(&mut self.cursors, *cursor).is_full(),
            Step::FinishSort(cursor) => !sorter(&mut self.cursors, *cursor).is_small(),
            Step::NextInSort { cursor, .. } => sorter(&mut self.cursors, *cursor).is_drained(),
            _ => false,
        }
    }

    /// Runs a step that awaits nothing. Returns where it jumps to, if it does.
    fn step<'p>(&mut self, step: &'p Step, env: &mut Env<'_>) -> Result<Option<&'p Label>> {
        let Self { slots, cursors, view, .. } = self;
        let view = view.as_ref().expect("the frame is started");
        match step {
            Step::Set(slot, expr) => slots.compute(*slot, expr)?,
            Step::Jump(label) => return Ok(Some(label)),
            Step::JumpUnless(condition, label) => {
                return Ok((!condition.holds(slots)?).then_some(label));
            }
            Step::OpenRange { cursor, table, range } => {
                let bounds = range::bounds(range, slots, &mut self.key, &mut self.row)?;
                let range = bounds.map(|bounds| Box::new(view.range(&table.tree, bounds)));
                cursors[cursor.0] = range.map_or(Cursor::Closed, Cursor::Range);
            }
            Step::OpenCatalog { cursor, records } => {
                cursors[cursor.0] =
                    Cursor::Range(Box::new(view.prefix(records, &relations_prefix()[..])));
            }
            Step::NextInSeries { next, stop, step, value, done } => {
                let [Some(now), Some(stop), Some(step)] = [next, stop, step].map(|s| slots.int(*s))
                else {
                    return Ok(Some(done));
                };
                if step == 0 {
                    return Err(error!(INVALID_PARAMETER_VALUE, "step size cannot equal zero"));
                } else if now.cmp(&stop) == step.cmp(&0) {
                    return Ok(Some(done));
                }
                slots.set(*value, &Value::Int(now));
                slots.set(*next, &now.checked_add(step).map_or(Value::Null, Value::Int));
            }
            Step::NextInValues { index, rows, slots: columns, done } => {
                let at = slots.int(*index).unwrap_or_default();
                let Some(row) = rows.get(at as usize) else { return Ok(Some(done)) };
                slots.set(*index, &Value::Int(at + 1));
                columns.iter().zip(row).try_for_each(|(slot, expr)| slots.compute(*slot, expr))?;
            }
            Step::Accumulate(aggregate) => accumulate(aggregate, slots)?,
            Step::OpenSort { cursor, limit } => {
                let wanted = limit.and_then(|limit| {
                    slots.int(limit.count)?.checked_add(slots.int(limit.offset).unwrap_or(0))
                });
                let wanted = wanted.and_then(|rows| rows.try_into().ok());
                cursors[cursor.0] = Cursor::Sort(Box::new(Sorter::new(wanted)));
            }
            Step::AddToSort { cursor, keys, carried } => {
                let sorter = sorter(cursors, *cursor);
                if let Some(db) = env.blocking.filter(|_| sorter.is_full()) {
                    sorter.write_run(db)?;
                }
                self.key.clear();
                self.row.clear();
                let check = |bytes| check_size("a sorted row", bytes, 2 * quietline::MAX_VALUE_LEN);
                for SortKey { expr, kind, descending, nulls_first } in keys {
                    key::put_ordered(
                        &expr.eval(slots)?,
                        *kind,
                        *descending,
                        *nulls_first,
                        &mut self.key,
                    );
                    check(self.key.len())?;
                }
                slots.save(carried, &mut self.row);
                check(self.key.len() + self.row.len())?;
                slots.touch(self.key.len() + self.row.len());
                sorter.push(&self.key, &self.row);
            }
            Step::FinishSort(cursor) => sorter(cursors, *cursor).finish(env.blocking)?,
            Step::NextInSort { cursor, carried, done } => {
                let sorter = sorter(cursors, *cursor);
                if sorter.is_drained() {
                    sorter.refill()?;
                }
                let Some((_, saved)) = sorter.next() else { return Ok(Some(done)) };
                slots.restore(carried, saved)?;
            }
            Step::OpenLimit { limit, done } => {
                return match (slots.int(limit.offset), slots.int(limit.count)) {
                    (Some(..0), _) => Err(error!(INVALID_OFFSET, "OFFSET must not be negative")),
                    (_, Some(..0)) => Err(error!(INVALID_LIMIT, "LIMIT must not be negative")),
                    (_, count) => Ok((count == Some(0)).then_some(done)),
                };
            }
            Step::Skip { offset, next } => {
                if let Some(left @ 1..) = slots.int(*offset) {
                    slots.set(*offset, &Value::Int(left - 1));
                    return Ok(Some(next));
                }
            }
            Step::CountDown { count, done } => match slots.int(*count) {
                None => {}
                Some(..=1) => return Ok(Some(done)),
                Some(left) => slots.set(*count, &Value::Int(left - 1)),
            },
            Step::BeginLoad(table) if self.may_load => self.inserter.begin_load(env.tx, table)?,
            Step::BeginLoad(_) => {}
            Step::EndLoad => self.inserter.end_load(env.tx)?,
            Step::Fetch { .. }
            | Step::NextInRange { .. }
            | Step::NextInCatalog { .. }
            | Step::Change { .. }
            | Step::Insert { .. }
            | Step::Emit
            | Step::Halt => unreachable!("`run` handles the steps that wait or pause"),
        }
        Ok(None)
    }
}

#[inline]
fn check_size(what: &str, bytes: usize, most: usize) -> Result<()> {
    if bytes > most {
        return Err(error!(LIMIT_EXCEEDED, "{what} is longer than {most} bytes"));
    }
    Ok(())
}

/// Puts a stored key and row into their slots, or jumps if there is none.
#[inline]
fn read<'p>(
    scan: &Scan,
    found: Option<(&[u8], &[u8])>,
    slots: &mut Slots,
    done: &'p Label,
) -> Result<Option<&'p Label>> {
    let Some((key, row)) = found else { return Ok(Some(done)) };
    slots.load(&scan.loads, row)?;
    if let Some(stored) = scan.stored {
        slots.set(stored.key, &Value::bytes(key));
        slots.set(stored.row, &Value::bytes(row));
    }
    Ok(None)
}

fn sorter(cursors: &mut [Cursor], cursor: CursorId) -> &mut Sorter {
    match &mut cursors[cursor.0] {
        Cursor::Sort(sorter) => sorter,
        _ => unreachable!("a sort is opened before it is used"),
    }
}

fn accumulate(aggregate: &Aggregate, slots: &mut Slots) -> Result<()> {
    let (value, held) = (aggregate.argument.operand(slots)?, slots.get(aggregate.slot));
    let total = held.as_int().unwrap_or(0);
    let result = match (aggregate.function, value) {
        (_, Value::Null) => return Ok(()),
        (AggregateFunction::Count, _) => Value::Int(total + 1),
        (AggregateFunction::Sum, value) => {
            Value::Int(Kind::Int8.checked(value.as_int().and_then(|int| int.checked_add(total)))?)
        }
        (AggregateFunction::Extreme { better, padded }, value) => {
            let order = match padded && !held.is_null() {
                true => Some(trim_padding(value.as_bytes()).cmp(trim_padding(held.as_bytes()))),
                false => value.compare(&held),
            };
            if order.is_some_and(|order| order != better) {
                return Ok(());
            }
            value.into_owned()
        }
    };
    slots.put(aggregate.slot, &result)
}
