//! The command line.

use std::path::PathBuf;

use clap::builder::RangedU64ValueParser;
use clap::{Parser, ValueEnum};

pub(crate) const MAX_THREADS: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Experiment {
    /// Locks packed into lines, and padded
    Padding,
    /// A shared acquire under a spinlock, and as one atomic add
    SharedMode,
    /// Buffer descriptors at each offset from a line
    Alignment,
    /// A snapshot under one lock, a split lock, a cache, and no lock
    Snapshots,
    /// Locked partitions and locked replacement, and the lock-free table and clock
    PageTable,
    /// Latch and SplitLatch beside other libraries' locks
    Latches,
}

impl Experiment {
    pub fn name(self) -> String {
        self.to_possible_value().map_or_else(String::new, |value| value.get_name().to_owned())
    }
}

/// A part of the `latches` experiment.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Part {
    /// Rates at each share of writes and number of threads
    Cells,
    /// A snapshot among 4,096 connections and among 8
    Snapshot,
    /// A writer's wait under a flood of readers
    Wait,
}

/// Reproduces five kinds of cache-line contention, before and after their fixes.
#[derive(Parser)]
pub(crate) struct Options {
    /// The experiments to run [default: all]
    experiments: Vec<Experiment>,
    /// The directory for SVG plots and Markdown tables
    #[arg(long, value_name = "DIR", default_value = "results/lab")]
    pub out: PathBuf,
    /// Numbers of threads [default: 1,2,4,8,16,32,64,128; for latches 1,2,8,64]
    #[arg(long, value_delimiter = ',', value_parser = within(1, MAX_THREADS))]
    threads: Vec<usize>,
    /// Percentages of operations that write [default: 0; for latches 0,1,10,50,100]
    #[arg(long, value_delimiter = ',', value_parser = within(0, 100))]
    pub writes: Vec<usize>,
    /// The runs of each variant, of which the median counts [default: 5; for latches 15]
    #[arg(long, value_parser = within(1, 10_000))]
    pub rounds: Option<usize>,
    /// The length of a run. It is cut in three if each thread has a CPU, and up to four times as
    /// long when threads far outnumber CPUs
    /// [default: 25, or half of that with several sockets]
    #[arg(long, value_parser = within(1, 60_000))]
    pub millis: Option<usize>,
    /// The nanoseconds that the model charges for moving a line [default: measured]
    #[arg(long, value_name = "NS", value_parser = within(1, 1_000_000))]
    pub transfer: Option<usize>,
    /// The operations to trace of each variant; 0 does without the traced twin
    #[arg(long, value_name = "OPERATIONS", default_value_t = 4096, value_parser = within(0, 1 << 20))]
    pub traced: usize,
    /// The frames of each pool in page-table
    #[arg(long, default_value_t = 8192, value_parser = within(64, 1 << 16))]
    pub frames: usize,
    /// The parts of latches to run
    #[arg(long, value_delimiter = ',', default_value = "cells,snapshot,wait")]
    pub parts: Vec<Part>,
}

impl Options {
    pub fn experiments(&self) -> Vec<Experiment> {
        or(&self.experiments, Experiment::value_variants())
    }

    pub fn threads_or(&self, default: &[usize]) -> Vec<usize> {
        or(&self.threads, default)
    }

    pub fn writes_or(&self, default: &[usize]) -> Vec<usize> {
        or(&self.writes, default)
    }
}

fn or<T: Clone>(given: &[T], default: &[T]) -> Vec<T> {
    if given.is_empty() { default } else { given }.to_vec()
}

fn within(least: usize, most: usize) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(least as u64..=most as u64)
}
