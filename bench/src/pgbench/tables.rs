//! pgbench's tables: loading them, reading them into the pool, and checking what they hold.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::client::{Job, Pgbench, Script, Summary};
use crate::process;
use crate::servers::Server;

/// Fewer than half the accounts that fit in a page of either system, so a sweep meets every page.
const SWEEP_STRIDE: u64 = 25;

pub(super) fn accounts(scale: u32) -> u64 {
    u64::from(scale) * 100_000
}

/// Loads the tables and checks them. Returns how long `pgbench -i` took, its vacuum included.
pub(super) fn load(pgbench: &Pgbench, server: &Server, scale: u32) -> Result<Duration> {
    // Every load starts from no tables, and not from deleting the last one's.
    process::output(pgbench.command(server).args(["--initialize", "--init-steps=d"]))?;
    let start = Instant::now();
    process::output(pgbench.command(server).args([
        "--initialize",
        "--quiet",
        &format!("--scale={scale}"),
    ]))?;
    let time = start.elapsed();
    server.query("CHECKPOINT")?;

    let (accounts, branches) = (accounts(scale), u64::from(scale));
    let triangle = |n: u64| n * (n + 1) / 2;
    let sums = format!("{accounts}|{}|{}|0", triangle(accounts), triangle(branches) * 100_000);
    server.expect(
        "SELECT count(*), sum(aid), sum(bid), sum(abalance) FROM pgbench_accounts",
        &sums,
    )?;
    server.expect("SELECT count(*) FROM pgbench_tellers", &(branches * 10).to_string())?;
    server.expect("SELECT count(*) FROM pgbench_branches", &branches.to_string())?;
    Ok(time)
}

/// Reads every page of the accounts by key. A scan would not do: it may bypass the pool.
pub(super) fn sweep(pgbench: &Pgbench, server: &Server, scale: u32) -> Result<()> {
    let job = Job { script: Script::Verify, protocol: "prepared", scale, clients: 8 };
    verify(pgbench, server, &job, SWEEP_STRIDE)
}

/// pgbench ignores what a select returns, so this reads 2,000 accounts in the manner of `job`.
pub(super) fn spot_check(pgbench: &Pgbench, server: &Server, job: &Job) -> Result<()> {
    verify(pgbench, server, &Job { script: Script::Verify, ..*job }, accounts(job.scale) / 2000 - 1)
}

fn verify(pgbench: &Pgbench, server: &Server, job: &Job, stride: u64) -> Result<()> {
    let each = accounts(job.scale).div_ceil(stride * u64::from(job.clients));
    let mut command = pgbench.job(server, job);
    command
        .args([format!("--define=stride={stride}"), format!("--define=clients={}", job.clients)]);
    command.args(["--define=step=0", &format!("--transactions={each}")]);
    Summary::parse(&process::output(&mut command).context("a select did not return its account")?)?;
    Ok(())
}

/// The number of TPC-B transactions on record.
pub(super) fn history(server: &Server) -> Result<u64> {
    Ok(server.query("SELECT count(*) FROM pgbench_history")?.parse()?)
}

/// Checks that every transaction is on record, and that each moved all four sums alike.
pub(super) fn check_books(server: &Server, transactions: u64) -> Result<()> {
    server.expect("SELECT count(*) FROM pgbench_history", &transactions.to_string())?;
    let total = server.query("SELECT sum(delta) FROM pgbench_history")?;
    server.expect("SELECT sum(abalance) FROM pgbench_accounts", &total)?;
    server.expect("SELECT sum(tbalance) FROM pgbench_tellers", &total)?;
    server.expect("SELECT sum(bbalance) FROM pgbench_branches", &total)
}
