//! The binder: resolves names and types by PostgreSQL's rules, and gives every value a slot.
//!
//! It does no I/O. The relations that a statement names are looked up beforehand.

mod aggregate;
mod bound;
mod coerce;
mod expr;
mod function;
mod modify;
mod operator;
mod scope;
mod select;

pub(crate) use bound::*;
pub(crate) use modify::target_positions;

use crate::catalog::Relation;
use crate::error::{Offset, Result, error};
use crate::exec::{Aggregate, Slot};
use crate::memory::Meter;
use crate::syntax::{Parsed, ast};
use crate::types::Kind;
use scope::Scope;

/// Upper bounds on what the bound statement, and then its plan, take: for an expression's node, for
/// a column of a table or of a result, and for a sort key or an aggregate. `tests/memory.rs` holds
/// them against the allocator.
const NODE_BYTES: usize = 192;
const COLUMN_BYTES: usize = 256;
const STEP_BYTES: usize = 512;

/// Where the values that differ from one run to the next come from.
#[derive(Clone)]
pub(crate) enum Mode {
    /// Nowhere: the text is complete.
    Plain,
    /// From the literals of another text with the same shape.
    Lifted,
    /// From parameters, some of whose types are declared.
    Parameters(Vec<Option<Kind>>),
}

/// The part of the statement being bound.
#[derive(Clone, Copy, PartialEq)]
enum Clause {
    /// The select list or `ORDER BY`, which allow aggregates.
    Output,
    Aggregate,
    Limit(&'static str),
    Other(&'static str),
}

struct Binder<'a> {
    /// Each relation, by the offset of its name in the text.
    relations: &'a [(Offset, Option<Relation>)],
    lifts: bool,
    /// Parameter `n` is in slot `n - 1`.
    parameters: Vec<Option<Kind>>,
    slots: SlotTable,
    inputs: Inputs,
    scope: Scope,
    clause: Clause,
    aggregates: Vec<Aggregate>,
    /// The first column in the output that is outside any aggregate.
    ungrouped: Option<(String, Offset)>,
    /// The expression nodes made, and the most allowed. `BETWEEN`, `IN` and `CASE` repeat their
    /// operand, so nesting them could otherwise take exponential space.
    nodes: usize,
    max_nodes: usize,
    meter: &'a Meter,
}

pub(crate) fn bind(
    parsed: &Parsed,
    statement: &ast::DataStatement,
    relations: &[(Offset, Option<Relation>)],
    mode: Mode,
    meter: &Meter,
) -> Result<Bound> {
    let lifts = matches!(mode, Mode::Lifted);
    let mut parameters = Vec::new();
    if let Mode::Parameters(declared) = mode {
        parameters = declared;
        parameters.resize(parameters.len().max(parsed.parameters), None);
    }
    let columns = relations.iter().map(|(_, relation)| match relation {
        Some(Relation::Table(table)) => table.def.columns.len(),
        _ => 0,
    });
    meter.claim(columns.sum::<usize>() * COLUMN_BYTES + parameters.len() * size_of::<u64>())?;
    let mut binder = Binder {
        relations,
        lifts,
        slots: SlotTable::with_constants(parameters.len()),
        parameters,
        inputs: Inputs::default(),
        scope: Scope::default(),
        clause: Clause::Output,
        aggregates: Vec::new(),
        ungrouped: None,
        nodes: 0,
        max_nodes: 10_000 + 32 * parsed.tokens,
        meter,
    };
    let (query, effect) = match statement {
        ast::DataStatement::Select(select) => binder.select(select)?,
        ast::DataStatement::Insert { table, columns, source } => {
            binder.insert(table, columns, source)?
        }
        ast::DataStatement::Update { table, assignments, filter } => {
            binder.update(table, assignments, filter.as_ref())?
        }
        ast::DataStatement::Delete { table, filter } => binder.delete(table, filter.as_ref())?,
    };
    let Binder { parameters, slots, mut inputs, nodes, .. } = binder;
    let parameters = settled(&parameters)?;
    let named = (0..).zip(&parameters).filter(|(_, kind)| **kind == Kind::RegClass);
    inputs.relation_names.extend(named.map(|(index, _)| Slot(index)));
    Ok(Bound { query, effect, parameters, inputs, slots, nodes })
}

/// Requires a type for every parameter.
pub(crate) fn settled(parameters: &[Option<Kind>]) -> Result<Vec<Kind>> {
    let missing =
        |n| error!(INDETERMINATE_DATATYPE, "could not determine data type of parameter ${n}");
    (1..).zip(parameters).map(|(n, kind): (usize, _)| kind.ok_or_else(|| missing(n))).collect()
}
