//! Flattens a tree of operators into steps.
//!
//! The steps of an operator fall through when it has a row, and jump to `done` when it has no
//! more. Whatever uses the row then jumps back to the label that the operator gave for the next.
//! `SELECT a FROM t WHERE b > 1` becomes:
//!
//! ```text
//!       OpenRange
//! next: NextInRange, or jump to done
//!       JumpUnless b > 1, next
//!       Emit
//!       Jump next
//! done: Halt
//! ```

use super::Node;
use crate::bind::SlotTable;
use crate::exec::{AggregateFunction, CursorId, Expr, Label, Program, Scan, Slot, Step};

/// Expression nodes that may be evaluated in a quantum, which keeps it to about a millisecond.
const NODES_PER_QUANTUM: usize = 100_000;
const MAX_QUANTUM: usize = 4096;

pub(super) fn compile(
    prologue: Vec<(Slot, Expr)>,
    root: Node,
    slots: SlotTable,
    nodes: usize,
) -> Program {
    let mut compiler = Compiler { program: Program::default(), slots, row: Vec::new() };
    prologue.into_iter().for_each(|(slot, expr)| compiler.push(Step::Set(slot, expr)));
    compiler.drain(root, |_| {});
    compiler.push(Step::Halt);
    let quantum =
        (NODES_PER_QUANTUM / nodes.max(1)).clamp(1, MAX_QUANTUM) + compiler.program.steps.len();
    Program { slots: compiler.slots.len(), quantum: quantum as u32, ..compiler.program }
}

struct Compiler {
    program: Program,
    slots: SlotTable,
    /// The slots of the row of the operator last opened.
    row: Vec<Slot>,
}

impl Compiler {
    fn push(&mut self, step: Step) {
        self.program.steps.push(step);
    }

    /// A label for the next step, unless it is placed elsewhere later.
    fn label(&mut self) -> Label {
        self.program.labels.push(self.program.steps.len());
        Label(self.program.labels.len() - 1)
    }

    fn place(&mut self, label: Label) {
        self.program.labels[label.0] = self.program.steps.len();
    }

    fn labelled(&mut self, step: Step) -> Label {
        let label = self.label();
        self.push(step);
        label
    }

    fn cursor(&mut self) -> CursorId {
        self.program.cursors += 1;
        CursorId(self.program.cursors - 1)
    }

    fn store(&mut self, expr: Expr) -> Slot {
        let slot = self.slots.variable();
        self.push(Step::Set(slot, expr));
        slot
    }

    fn reads(&mut self, scan: &Scan) {
        let stored = scan.stored.iter().flat_map(|stored| [stored.key, stored.row]);
        self.row = scan.loads.iter().map(|load| load.slot).chain(stored).collect();
    }

    /// Runs an operator to its end, with the steps that `consume` adds for each row.
    fn drain(&mut self, node: Node, consume: impl FnOnce(&mut Self)) {
        let done = self.label();
        let next = self.open(node, done);
        consume(self);
        if next.0 != done.0 {
            self.push(Step::Jump(next));
        }
        self.place(done);
    }

    /// Adds an operator's steps, and returns the label that gets its next row.
    fn open(&mut self, node: Node, done: Label) -> Label {
        match node {
            Node::Single => done,
            Node::Fetch { scan, key } => {
                self.reads(&scan);
                self.push(Step::Fetch { scan, key, done });
                done
            }
            Node::Range { scan, range, backward } => {
                let cursor = self.cursor();
                self.reads(&scan);
                self.push(Step::OpenRange { cursor, table: scan.table.clone(), range });
                self.labelled(Step::NextInRange { cursor, scan, backward, done })
            }
            Node::Catalog { records, columns } => {
                let cursor = self.cursor();
                self.row = columns.iter().map(|(_, slot)| *slot).collect();
                self.push(Step::OpenCatalog { cursor, records });
                self.labelled(Step::NextInCatalog { cursor, columns, done })
            }
            Node::Series { bounds, value } => {
                let [next, stop, step] = bounds.map(|bound| self.store(bound));
                self.row = vec![value];
                self.labelled(Step::NextInSeries { next, stop, step, value, done })
            }
            Node::Values { rows, slots } => {
                let index = self.store(Expr::int(0));
                self.row.clone_from(&slots);
                self.labelled(Step::NextInValues { index, rows, slots, done })
            }
            Node::Gate(input, condition) => {
                self.push(Step::JumpUnless(condition, done));
                self.open(*input, done)
            }
            Node::Filter(input, condition) => {
                let next = self.open(*input, done);
                self.push(Step::JumpUnless(condition, next));
                next
            }
            Node::Aggregate(input, aggregates) => {
                for aggregate in &aggregates {
                    let counts = aggregate.function == AggregateFunction::Count;
                    self.push(Step::Set(
                        aggregate.slot,
                        if counts { Expr::int(0) } else { Expr::NULL },
                    ));
                }
                self.drain(*input, |this| {
                    this.row = aggregates.iter().map(|aggregate| aggregate.slot).collect();
                    this.program.steps.extend(aggregates.into_iter().map(Step::Accumulate));
                });
                done
            }
            Node::Sort { input, keys, limit } => {
                let cursor = self.cursor();
                self.push(Step::OpenSort { cursor, limit });
                self.drain(*input, |this| {
                    this.push(Step::AddToSort { cursor, keys, carried: this.row.clone() })
                });
                self.push(Step::FinishSort(cursor));
                self.labelled(Step::NextInSort { cursor, carried: self.row.clone(), done })
            }
            Node::Change { input, target, action } => {
                let next = self.open(*input, done);
                self.push(Step::Change { target, action, next });
                next
            }
            Node::Limit { input, limit, offset, count } => {
                self.push(Step::Set(limit.offset, offset));
                self.push(Step::Set(limit.count, count));
                self.push(Step::OpenLimit { limit, done });
                let next = self.open(*input, done);
                self.push(Step::Skip { offset: limit.offset, next });
                let row = self.label();
                self.push(Step::Jump(row));
                let counted = self.labelled(Step::CountDown { count: limit.count, done });
                self.push(Step::Jump(next));
                self.place(row);
                counted
            }
            Node::Insert { input, table, values, bulk } => {
                self.program.steps.extend(bulk.then(|| Step::BeginLoad(table.clone())));
                self.drain(*input, |this| this.push(Step::Insert { table, values }));
                self.program.steps.extend(bulk.then_some(Step::EndLoad));
                done
            }
            Node::Emit(input, values) => {
                let next = self.open(*input, done);
                for value in values {
                    let slot = if let Expr::Slot(slot) = value { slot } else { self.store(value) };
                    self.program.output.push(slot);
                }
                self.push(Step::Emit);
                next
            }
        }
    }
}
