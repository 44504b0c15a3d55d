//! The traced twin. The tracer slows every atomic operation, so it cannot be in the build that
//! measures rates: that build has Cargo make a second one, runs it, and reads its counts.

use std::collections::BTreeMap;
use std::env;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::options::{Experiment, Options};

/// Writes to shared lines, per operation.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Traffic {
    pub writes: f64,
    /// Those of them to lines whose threads use different words.
    pub falsely_shared: f64,
    /// Those of them to the line that gets the most.
    pub hottest: f64,
    /// The different lines that they go to. Each is at least one transfer on a busy machine.
    pub lines: f64,
}

/// By [`Panel::case`](crate::panel::Panel::case).
pub(crate) type Traces = BTreeMap<String, Traffic>;

/// Builds and runs the twin with this process's arguments, if there is anything to trace.
pub(crate) fn run(options: &Options) -> Result<Traces> {
    if options.traced == 0 || options.experiments() == [Experiment::Latches] {
        return Ok(Traces::new());
    }
    let output = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
        .args(["run", "--locked", "--features", "trace", "--bin", "lab-traced"])
        .args(["--manifest-path", concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml")])
        .args(["--profile", if cfg!(debug_assertions) { "dev" } else { "release" }, "--"])
        .args(env::args_os().skip(1))
        .stderr(Stdio::inherit())
        .output()
        .context("cannot start Cargo to build the traced twin; `--traced 0` does without it")?;
    ensure!(output.status.success(), "the traced twin failed: {}", output.status);
    serde_json::from_slice(&output.stdout).context("cannot read the traced twin's counts")
}

#[cfg(feature = "trace")]
pub(crate) use tracing::trace_all;

#[cfg(feature = "trace")]
mod tracing {
    use std::collections::btree_map::Entry;
    use std::time::Instant;

    use anyhow::{Context, Result};
    use parking_lot::Mutex;
    use quietline_sync::trace::{self, Place, Sharing};

    use super::{Traces, Traffic};
    use crate::experiments;
    use crate::options::Options;
    use crate::paging::PAGE_BYTES;
    use crate::topology::Placement;
    use crate::workload::{Client, Workload};

    /// Untraced operations of each thread: enough for a `SplitLatch` to split, and to seat its readers.
    const WARM_UP: usize = 512;

    pub(crate) fn trace_all(options: &Options, placements: &[Placement]) -> Result<Traces> {
        let (mut traces, started) = (Traces::new(), Instant::now());
        let widest = placements.last().context("there is no CPU to run on")?;
        for experiment in options.experiments() {
            let panels = |at: &Placement| experiments::panels(experiment, options, at.cpus.len());
            for panel in placements.iter().flat_map(panels) {
                eprintln!("[{:3} s] tracing {}", started.elapsed().as_secs(), panel.name);
                for variant in panel.variants.iter().filter(|variant| variant.traceable) {
                    for &point in &panel.axis.points {
                        if let Entry::Vacant(case) = traces.entry(panel.case(variant, point)) {
                            let traffic = (variant.build)(point.value)
                                .and_then(|built| {
                                    count(&*built, widest, point.threads, options.traced)
                                })
                                .context(case.key().clone())?;
                            case.insert(traffic);
                        }
                    }
                }
            }
        }
        Ok(traces)
    }

    fn count(
        workload: &dyn Workload,
        placement: &Placement,
        threads: usize,
        operations: usize,
    ) -> Result<Traffic> {
        let clients: Vec<_> = (0..threads).map(|n| Mutex::new(Client::new(n, 0))).collect();
        let failure = Mutex::new(Ok(()));
        let report = trace::run(threads, operations.div_ceil(threads), |number: usize| {
            let (client, failure) = (&clients[number], &failure);
            if let Err(error) = placement.pin(number) {
                *failure.lock() = Err(error);
            }
            let operate = move || {
                let mut client = client.lock();
                client.tally.operations += 1;
                if let Err(error) = workload.operate(&mut client) {
                    *failure.lock() = Err(error);
                }
            };
            (0..operations.min(WARM_UP)).for_each(|_| operate());
            operate
        });
        failure.into_inner()?;
        workload.check(clients.iter().map(|client| client.lock().tally).sum())?;

        let mut traffic = Traffic::default();
        for line in &report.lines {
            // Copying a page in is the same 512 stores in every variant, and would drown the rest.
            if matches!(&line.place, Place::Region { name, .. } if *name == PAGE_BYTES) {
                continue;
            }
            traffic.writes += line.writes_per_operation;
            traffic.lines += line.share_of_operations;
            traffic.hottest = traffic.hottest.max(line.writes_per_operation);
            if line.sharing == Sharing::False {
                traffic.falsely_shared += line.writes_per_operation;
            }
        }
        Ok(traffic)
    }
}
