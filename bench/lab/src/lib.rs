//! The lab: five kinds of cache-line contention, each before and after its fix.
//!
//! An experiment is a list of panels. A panel runs several variants of one workload at each point
//! of an axis. This build measures their rates; a twin of it, built with the line tracer, counts
//! their writes to shared lines. Every workload checks its own results in both.
#![forbid(unsafe_code)]

mod experiments;
mod gate;
mod locks;
mod options;
mod paging;
mod panel;
mod report;
mod runner;
mod select;
mod steal;
mod topology;
mod transfer;
mod twin;
mod workload;

use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Parser;

use crate::options::{Experiment, Options};
// The pool's page table is compiled here from its own source, which looks for these at the root.
use crate::paging::{descriptor, id, id::PageId};
use crate::report::Report;
use crate::runner::Runner;
use crate::topology::Topology;
use crate::transfer::Transfer;

/// Measures and reports the experiments that the command line names.
pub fn measure() -> ExitCode {
    exit(run(&Options::parse()))
}

/// Traces the experiments that the command line names, and prints the counts as JSON.
#[cfg(feature = "trace")]
pub fn trace() -> ExitCode {
    exit(Topology::discover().and_then(|topology| {
        let traces = twin::trace_all(&Options::parse(), &topology.placements())?;
        Ok(serde_json::to_writer(std::io::stdout().lock(), &traces)?)
    }))
}

fn exit(outcome: Result<()>) -> ExitCode {
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

fn run(options: &Options) -> Result<()> {
    ensure!(!cfg!(feature = "trace"), "the tracer distorts rates: build `lab` without `trace`");
    let topology = Topology::discover()?;
    let placements = topology.placements();
    let traces = twin::run(options)?;
    for placement in &placements {
        let runner = Runner::new(options, placement, placements.len());
        let transfer = Transfer::find(options, &runner)?;
        let report = Report::new(options, &topology, &runner, transfer)?;
        for experiment in options.experiments() {
            let mut text = String::new();
            if experiment == Experiment::Latches {
                text += &experiments::latches::run(options, &runner)?;
            }
            for panel in experiments::panels(experiment, options, placement.cpus.len()) {
                text += &report.panel(&panel, &runner.measure(&panel)?, &traces)?;
            }
            report.finish(experiment, &runner.steal.take_note(), &text)?;
        }
    }
    eprintln!("Plots and tables are in {}", options.out.display());
    Ok(())
}
