//! Functions of UUIDs, as RFC 9562 lays them out.

use std::cell::Cell;

use super::Body::{Missing, Strict, Volatile};
use super::{Call, functions};
use crate::error::{Result, error};
use crate::types::Value;
use crate::types::time::{self, UNIX_EPOCH_MICROS};

/// From 1582-10-15, where the clock of version 1 starts, to 2000-01-01.
const GREGORIAN_MICROS: i64 = 152_384 * time::DAY;

functions! {
    "gen_random_uuid"() -> Uuid = Volatile(|_| generate(4, None));
    "uuidv4"() -> Uuid = Volatile(|_| generate(4, None));
    "uuidv7"() -> Uuid = Volatile(|_| generate(7, Some(next_tick())));
    "uuidv7"(Interval) -> Uuid = Missing;
    "uuid_extract_version"(Uuid) -> Int2 = Strict(version);
    "uuid_extract_timestamp"(Uuid) -> TimestampTz = Strict(timestamp);
}

/// The time in 4,096ths of a millisecond. It never repeats on a thread, and so not in a session.
fn next_tick() -> u64 {
    thread_local!(static LAST: Cell<u64> = const { Cell::new(0) });
    let micros = (time::now() - UNIX_EPOCH_MICROS) as u64;
    LAST.set((micros / 1000 * 4096 + micros % 1000 * 4096 / 1000).max(LAST.get() + 1));
    LAST.get()
}

fn generate(version: u8, tick: Option<u64>) -> Result<Value<'static>> {
    let mut uuid = [0; 16];
    getrandom::fill(&mut uuid)
        .map_err(|why| error!(INTERNAL_ERROR, "could not generate random values: {why}"))?;
    if let Some(tick) = tick {
        uuid[..8].copy_from_slice(&(tick >> 12 << 16 | tick & 0xfff).to_be_bytes());
    }
    uuid[6] = version << 4 | uuid[6] & 0x0f;
    uuid[8] = 0x80 | uuid[8] & 0x3f;
    Ok(Value::Uuid(uuid))
}

/// The first half of a UUID of the RFC's variant.
fn head(call: &Call<'_>) -> Option<u64> {
    match call.value(0) {
        Value::Uuid(uuid) if uuid[8] >> 6 == 2 => Some((u128::from_be_bytes(*uuid) >> 64) as u64),
        _ => None,
    }
}

fn version(call: &Call<'_>) -> Result<Value<'static>> {
    Ok(head(call).map_or(Value::Null, |head| Value::Int((head >> 12 & 15) as i64)))
}

fn timestamp(call: &Call<'_>) -> Result<Value<'static>> {
    Ok(match head(call) {
        Some(head) if head >> 12 & 15 == 1 => {
            let ticks = (head & 0xfff) << 48 | (head >> 16 & 0xffff) << 32 | head >> 32;
            Value::Int((ticks / 10) as i64 - GREGORIAN_MICROS)
        }
        Some(head) if head >> 12 & 15 == 7 => {
            Value::Int((head >> 16) as i64 * 1000 + UNIX_EPOCH_MICROS)
        }
        _ => Value::Null,
    })
}
