//! The servers under test, each started afresh in the scratch directory with the same limits.

mod postgres;
mod quietline;

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use rustix::process::Signal;

pub(crate) use self::postgres::Programs;
pub(crate) use self::quietline::revision;
use crate::options::{Options, System};
use crate::process::{self, Process};
use crate::runner::Runner;

/// Where a server listens.
pub(crate) struct Address {
    socket_dir: PathBuf,
    port: u16,
}

impl Address {
    /// A libpq client that is aimed at this address.
    pub fn client(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.env("PGDATABASE", "postgres");
        command.arg("-h").arg(&self.socket_dir).args([
            "-p",
            &self.port.to_string(),
            "-U",
            "postgres",
        ]);
        command
    }
}

/// A running server. A drop stops it and removes its files.
pub(crate) struct Server {
    pub system: System,
    pub address: Address,
    psql: PathBuf,
    process: Process,
    // Declared after the process, so that it is dropped after it.
    _home: tempfile::TempDir,
}

impl Server {
    /// Starts a server, and waits until it answers.
    pub fn start(
        system: System,
        options: &Options,
        programs: &Programs,
        runner: &mut Runner,
    ) -> Result<Self> {
        runner.announce(format!("starting {}", system.name()));
        // PostgreSQL may run as another user, who must be able to pass through.
        fs::set_permissions(runner.scratch(), fs::Permissions::from_mode(0o711))?;
        let home = tempfile::Builder::new()
            .permissions(fs::Permissions::from_mode(0o700))
            .tempdir_in(runner.scratch())?;
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
        let address = Address { socket_dir: home.path().to_owned(), port };
        let data = home.path().join("data");

        let mut process = match system {
            System::Quietline => quietline::start(options, &data, &address, runner)?,
            System::Postgres => postgres::start(options, programs, &data, &address, runner)?,
            System::Null => {
                let mut command = Command::new(std::env::current_exe()?);
                command.arg("null-server").arg(address.socket_dir.join(format!(".s.PGSQL.{port}")));
                Process::spawn(command.arg(options.scale.to_string()), Signal::TERM)?
            }
            _ => anyhow::bail!("{} is not a server", system.name()),
        };
        let psql = programs.path("psql");
        process.wait_until(|| query(&address, &psql, "SELECT 1"))?;
        Ok(Self { system, address, psql, process, _home: home })
    }

    /// Runs a statement, and returns its rows as lines with `|` between the columns.
    pub fn query(&self, sql: &str) -> Result<String> {
        query(&self.address, &self.psql, sql)
    }

    /// Does some work against the server. If the server dies of it, that is the error reported.
    pub fn serving<T>(&mut self, work: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let outcome = work(self);
        self.process.check_alive()?;
        outcome
    }
}

fn query(address: &Address, psql: &Path, sql: &str) -> Result<String> {
    Ok(process::output(address.client(psql).args(["-XAtq", "-c", sql]))?.trim_end().to_owned())
}
