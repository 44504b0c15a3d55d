//! The statements that run on a worker from start to end: changes of the schema, and `COPY`.

mod copy;
mod copy_text;
mod schema;

pub(crate) use copy::{CopyIn, Destination, Load};
pub(crate) use schema::Ddl;
