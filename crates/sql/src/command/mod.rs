//! The statements that run on a worker from start to end: changes of the schema, and `COPY`.

mod copy;
mod copy_text;
mod rebuild;
mod schema;

pub(crate) use copy::{CopyIn, Load};
pub(crate) use schema::Ddl;
