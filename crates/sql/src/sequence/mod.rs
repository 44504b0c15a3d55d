//! `nextval`, `currval`, `lastval` and `setval`.
//!
//! The binder resolves the sequence, so the first argument is always a constant oid. A call that
//! needs the disk has its step run again on a worker. What that step had drawn by then is handed
//! back to it, so that no value is skipped.

mod counter;

use std::cell::RefCell;
use std::sync::Arc;

use foldhash::HashMap;
use quietline_sync::Latch;

pub(crate) use counter::{Counter, Counters};

use crate::catalog::{Position, Sequence};
use crate::error::{Result, error};
use crate::functions::{Body, Call, Function};
use crate::types::{Kind, Value};

const fn function(
    name: &'static str,
    arguments: &'static [Kind],
    code: fn(&Call<'_>) -> Result<Value<'static>>,
) -> Function {
    Function { name, arguments, result: Kind::Int8, body: Body::Volatile(code) }
}

pub(crate) static FUNCTIONS: [Function; 5] = [
    function("nextval", &[Kind::RegClass], nextval),
    function("currval", &[Kind::RegClass], currval),
    function("lastval", &[], lastval),
    function("setval", &[Kind::RegClass, Kind::Int8], setval),
    function("setval", &[Kind::RegClass, Kind::Int8, Kind::Bool], setval),
];

/// The values that one session has been given. Its workers use it too.
#[derive(Clone)]
pub(crate) struct History(Arc<Latch<Given>>);

#[derive(Default)]
struct Given {
    values: HashMap<u32, i64>,
    latest: Option<u32>,
}

impl History {
    pub fn new() -> Self {
        Self(Arc::new(Latch::new(Given::default())))
    }
}

/// What a statement may do with sequences.
#[derive(Clone)]
pub(crate) struct Access {
    /// It has locked these.
    pub sequences: Arc<[Arc<Sequence>]>,
    pub history: History,
    pub read_only: bool,
}

/// A running statement's use of sequences.
#[derive(Default)]
pub(crate) struct Draws {
    pub access: Option<Access>,
    /// Those of this step, and those of the try before it that it has yet to ask for.
    drawn: RefCell<Vec<Draw>>,
    returned: RefCell<Vec<Draw>>,
}

struct Draw {
    oid: u32,
    value: i64,
    /// What it replaced in the session's history.
    before: Option<i64>,
    latest: Option<u32>,
}

impl Draws {
    #[inline]
    pub fn end_step(&mut self) {
        self.drawn.get_mut().clear();
    }

    /// The step is to be run again.
    pub fn postpone(&mut self) {
        let Some(access) = &self.access else { return };
        let mut given = access.history.0.write();
        for &Draw { oid, before, latest, .. } in self.drawn.get_mut().iter().rev() {
            given.values.remove(&oid);
            given.values.extend(before.map(|value| (oid, value)));
            given.latest = latest;
        }
        self.returned.get_mut().splice(..0, self.drawn.get_mut().drain(..));
    }

    #[inline]
    pub fn release(&mut self) {
        if self.access.is_some() {
            self.access = None;
            self.returned.get_mut().clear();
        }
    }
}

fn access<'a>(call: &Call<'a>) -> &'a Access {
    call.slots.draws.access.as_ref().expect("the binder has asked for it")
}

fn named<'a>(call: &Call<'a>, writes: bool) -> Result<&'a Sequence> {
    let (access, oid) = (access(call), call.arguments[0].as_int());
    if writes && access.read_only {
        return Err(error!(
            READ_ONLY_TRANSACTION,
            "cannot execute {}() in a read-only transaction", call.function.name
        ));
    }
    let found = access.sequences.iter().find(|sequence| Some(sequence.def.oid.into()) == oid);
    Ok(found.expect("the binder has listed it"))
}

fn nextval(call: &Call<'_>) -> Result<Value<'static>> {
    let (Sequence { def, counter, .. }, draws) = (named(call, true)?, &call.slots.draws);
    let mut returned = draws.returned.borrow_mut();
    let again = returned.iter().position(|draw| draw.oid == def.oid);
    let value = match again.map(|at| returned.remove(at).value).or_else(|| counter.take(def)) {
        Some(value) => value,
        None => call.slots.may_block().and_then(|()| counter.next(def))?,
    };
    let (mut given, oid) = (access(call).history.0.write(), def.oid);
    let (before, latest) = (given.values.insert(oid, value), given.latest.replace(oid));
    draws.drawn.borrow_mut().push(Draw { oid, value, before, latest });
    Ok(Value::Int(value))
}

fn currval(call: &Call<'_>) -> Result<Value<'static>> {
    let def = &named(call, false)?.def;
    let value = access(call).history.0.read().values.get(&def.oid).copied();
    value.map(Value::Int).ok_or_else(|| {
        error!(
            WRONG_STATE,
            "currval of sequence \"{}\" is not yet defined in this session", def.name
        )
    })
}

fn lastval(call: &Call<'_>) -> Result<Value<'static>> {
    let given = access(call).history.0.read();
    let value = given.latest.and_then(|oid| given.values.get(&oid).copied());
    let undefined = || error!(WRONG_STATE, "lastval is not yet defined in this session");
    value.map(Value::Int).ok_or_else(undefined)
}

fn setval(call: &Call<'_>) -> Result<Value<'static>> {
    let Sequence { def, counter, .. } = named(call, true)?;
    let value = call.arguments[1].as_int().unwrap_or_default();
    let used = call.arguments.get(2).and_then(Value::as_bool).unwrap_or(true);
    if !(def.min..=def.max).contains(&value) {
        return Err(error!(
            OUT_OF_RANGE,
            "setval: value {value} is out of bounds for sequence \"{}\" ({}..{})",
            def.name,
            def.min,
            def.max
        ));
    }
    call.slots.may_block()?;
    counter.set(Position { value, used })?;
    if used {
        access(call).history.0.write().values.insert(def.oid, value);
    }
    Ok(Value::Int(value))
}
