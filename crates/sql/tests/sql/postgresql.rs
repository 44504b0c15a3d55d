//! The PostgreSQL 18 server that expected results are checked against.
//!
//! `QUIETLINE_TEST_POSTGRES` gives its URL. Its locale must be the builtin `C.UTF-8`.

use postgres::{Client, Config, NoTls, SimpleQueryMessage};

use crate::client::show;

/// A database that is made for a test, and dropped after it.
pub struct Scratch {
    name: &'static str,
    config: Config,
    pub admin: Client,
}

impl Scratch {
    pub fn new(name: &'static str) -> Self {
        let url =
            std::env::var("QUIETLINE_TEST_POSTGRES").expect("QUIETLINE_TEST_POSTGRES is not set");
        let mut config: Config = url.parse().unwrap();
        let mut admin = config.connect(NoTls).unwrap();
        admin.batch_execute(&format!("DROP DATABASE IF EXISTS {name} WITH (FORCE)")).unwrap();
        admin.batch_execute(&format!("CREATE DATABASE {name}")).unwrap();
        config.dbname(name).options("-c TimeZone=UTC");
        Self { name, config, admin }
    }

    pub fn connect(&self) -> Client {
        self.config.connect(NoTls).unwrap()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // One that is left behind is dropped by the next run.
        let _ = self.admin.batch_execute(&format!("DROP DATABASE {} WITH (FORCE)", self.name));
    }
}

/// Runs a text. Returns the lines of its last result if it has one, and its last count.
pub fn run(client: &mut Client, sql: &str) -> Result<(Option<Vec<String>>, u64), postgres::Error> {
    let (mut lines, mut count) = (None, 0);
    for message in client.simple_query(sql)? {
        match message {
            SimpleQueryMessage::RowDescription(_) => lines = Some(Vec::new()),
            SimpleQueryMessage::Row(row) => {
                let values: Vec<_> = (0..row.len()).map(|at| show(row.get(at))).collect();
                lines.get_or_insert_default().push(values.join(" "));
            }
            SimpleQueryMessage::CommandComplete(rows) => count = rows,
            _ => {}
        }
    }
    Ok((lines, count))
}
