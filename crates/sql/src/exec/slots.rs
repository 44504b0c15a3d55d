//! The registers of a running statement.
//!
//! Parameters, literals, columns and intermediate results each have a numbered slot. A slot keeps
//! its buffer from one value to the next, which is why a statement allocates nothing once it has
//! run before.

use crate::error::Result;
use crate::storage::{row, varint};
use crate::types::{Type, Value};

use super::{Expr, MAX_ROW_BYTES, check_size};

/// The most bytes that a buffer, or all slots together, keep between statements.
pub(super) const KEPT_BYTES: usize = 8 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Slot(pub u32);

/// A column of a stored row, and the slot that it is read into.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Load {
    pub position: usize,
    pub ty: Type,
    pub slot: Slot,
}

#[derive(Clone, Copy, Default)]
enum Held {
    #[default]
    Null,
    Int(i64),
    Bytes,
}

#[derive(Default)]
struct Cell {
    held: Held,
    bytes: Vec<u8>,
}

impl Cell {
    #[inline]
    fn set(&mut self, value: &Value<'_>) {
        self.held = match value {
            Value::Null => Held::Null,
            Value::Int(int) => Held::Int(*int),
            Value::Bytes(bytes) => {
                self.bytes.clear();
                self.bytes.extend_from_slice(bytes);
                Held::Bytes
            }
        };
    }
}

#[derive(Default)]
pub(crate) struct Slots {
    cells: Vec<Cell>,
    /// How many the current statement uses.
    used: usize,
    /// The bytes of the loaded and computed values. Padding lets these outgrow any stored row.
    held: usize,
    /// The bytes read or made since [`Self::take_touched`].
    touched: std::cell::Cell<usize>,
}

impl Slots {
    /// Makes sure that there are `count` slots. What they hold is left over.
    #[inline]
    pub fn reserve(&mut self, count: usize) {
        if self.cells.len() < count {
            self.cells.resize_with(count, Cell::default);
        }
        self.used = self.used.max(count);
    }

    /// Counts work on this many bytes.
    #[inline]
    pub fn touch(&self, bytes: usize) {
        self.touched.set(self.touched.get().saturating_add(bytes));
    }

    #[inline]
    pub fn take_touched(&mut self) -> usize {
        self.touched.take()
    }

    /// Accounts for a slot whose buffer had `before` bytes.
    #[inline]
    fn refilled(&mut self, slot: Slot, before: usize) -> Result<()> {
        let now = self.bytes(slot).len();
        self.touch(now);
        self.held = self.held.saturating_sub(before) + now;
        check_size("a row", self.held, MAX_ROW_BYTES)
    }

    /// Frees what a large statement left behind.
    #[inline]
    pub fn trim(&mut self) {
        self.held = 0;
        let used = &self.cells[..std::mem::take(&mut self.used)];
        if used.iter().map(|cell| size_of::<Cell>() + cell.bytes.capacity()).sum::<usize>()
            > 2 * KEPT_BYTES
        {
            self.cells = Vec::new();
        }
    }

    #[inline]
    pub fn get(&self, slot: Slot) -> Value<'_> {
        let cell = &self.cells[slot.0 as usize];
        match cell.held {
            Held::Null => Value::Null,
            Held::Int(int) => Value::Int(int),
            Held::Bytes => Value::bytes(&cell.bytes),
        }
    }

    #[inline]
    pub fn int(&self, slot: Slot) -> Option<i64> {
        self.get(slot).as_int()
    }

    #[inline]
    pub fn bytes(&self, slot: Slot) -> &[u8] {
        &self.cells[slot.0 as usize].bytes
    }

    #[inline]
    pub fn set(&mut self, slot: Slot, value: &Value<'_>) {
        self.cells[slot.0 as usize].set(value);
    }

    /// Stores a value that the statement has computed.
    pub fn put(&mut self, slot: Slot, value: &Value<'_>) -> Result<()> {
        let before = self.bytes(slot).len();
        self.set(slot, value);
        self.refilled(slot, before)
    }

    /// Stores the value of an expression that does not read `slot`.
    pub fn compute(&mut self, slot: Slot, expr: &Expr) -> Result<()> {
        let mut cell = std::mem::take(&mut self.cells[slot.0 as usize]);
        let before = cell.bytes.len();
        cell.set(&expr.eval(self)?);
        self.cells[slot.0 as usize] = cell;
        self.refilled(slot, before)
    }

    /// Reads columns from a stored row. `loads` ascend by position.
    #[inline]
    pub fn load(&mut self, loads: &[Load], mut row: &[u8]) -> Result<()> {
        self.touch(row.len());
        let mut position = 0;
        for load in loads {
            for _ in position..load.position {
                row::take(&mut row)?;
            }
            position = load.position + 1;
            let cell = &mut self.cells[load.slot.0 as usize];
            let (before, field) = (cell.bytes.len(), row::take(&mut row)?);
            cell.set(&row::value(field, load.ty.kind));
            if let (Some(text), Some(length)) = (field, row::padded_length(load.ty)) {
                let characters = text.iter().filter(|&byte| byte & 0xc0 != 0x80).count();
                cell.bytes.resize(text.len() + (length as usize).saturating_sub(characters), b' ');
            }
            self.refilled(load.slot, before)?;
        }
        Ok(())
    }

    /// Appends the values of some slots, for [`Self::restore`].
    pub fn save(&self, slots: &[Slot], out: &mut Vec<u8>) {
        for &slot in slots {
            let value = self.get(slot);
            out.push(value.as_int().is_some().into());
            row::put_value(&value, out);
        }
    }

    pub fn restore(&mut self, slots: &[Slot], mut saved: &[u8]) -> Result<()> {
        for &slot in slots {
            let value = match (varint::take(&mut saved)?, row::take(&mut saved)?) {
                (_, None) => Value::Null,
                (0, Some(bytes)) => Value::bytes(bytes),
                (_, Some(bytes)) => Value::Int(row::integer(bytes)),
            };
            self.set(slot, &value);
        }
        Ok(())
    }
}
