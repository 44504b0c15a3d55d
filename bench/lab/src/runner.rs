//! The method for rates: short runs on pinned threads, with the variants taking turns.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use bench_common::median;

use crate::gate::Gate;
use crate::options::Options;
use crate::panel::Panel;
use crate::steal::Steal;
use crate::topology::Placement;
use crate::transfer;
use crate::workload::{Client, End, Tally, Workload};

const MILLIS: usize = 25;
const ROUNDS: usize = 5;
/// With a CPU for each thread, a run need not span time slices. It is cut into this many, so that
/// the variants of a round meet the machine in more nearly the same state.
const CUTS: usize = 3;
const PROBE: Duration = Duration::from_millis(3);

/// Operations per second, in each round.
#[derive(Clone, Default)]
pub(crate) struct Rates(pub Vec<f64>);

impl Rates {
    pub fn median(&self) -> f64 {
        median(&self.0)
    }

    /// The ratio to the best of `rivals`. Runs are divided round by round, before the median is
    /// taken, so that whatever slows the machine for a while slows both sides.
    pub fn against<'a>(&self, rivals: impl IntoIterator<Item = &'a Rates>) -> f64 {
        let ratio = |rival: &Rates| {
            median(&self.0.iter().zip(&rival.0).map(|(own, its)| own / its).collect::<Vec<_>>())
        };
        rivals.into_iter().map(ratio).fold(f64::INFINITY, f64::min)
    }
}

/// What several workloads did at one point.
pub(crate) struct Outcome {
    pub rates: Vec<Rates>,
    /// The nanoseconds of a line transfer before each round. A virtual machine's host moves its CPUs
    /// nearer and further apart from one second to the next, and the price of contention with them.
    transfers: Vec<f64>,
}

impl Outcome {
    pub fn transfer(&self) -> String {
        match self.transfers.as_slice() {
            [] => String::new(),
            transfers => format!("{:.0} ns", median(transfers)),
        }
    }
}

pub(crate) struct Runner<'a> {
    pub placement: &'a Placement,
    pub length: Duration,
    pub rounds: usize,
    pub steal: Steal,
    started: Instant,
}

impl<'a> Runner<'a> {
    /// The `placements` share the default time between them.
    pub fn new(options: &Options, placement: &'a Placement, placements: usize) -> Runner<'a> {
        Runner {
            placement,
            length: Duration::from_millis(options.millis.unwrap_or(MILLIS / placements) as u64),
            rounds: options.rounds.unwrap_or(ROUNDS),
            steal: Steal::new(placement.cpus.len()),
            started: Instant::now(),
        }
    }

    pub fn announce(&self, step: &str) {
        eprintln!("[{:3} s] {step}", self.started.elapsed().as_secs());
    }

    /// The outcome at each point.
    pub fn measure(&self, panel: &Panel) -> Result<Vec<Outcome>> {
        self.announce(&panel.name);
        let mut outcomes = Vec::new();
        for &point in &panel.axis.points {
            let mut rivals = Vec::new();
            for variant in &panel.variants {
                let case = panel.case(variant, point);
                let workload = (variant.build)(point.value).context(case.clone())?;
                rivals.push((case, workload));
            }
            outcomes.push(self.compare(&rivals, point.threads, self.rounds)?);
        }
        Ok(outcomes)
    }

    /// Runs the named workloads in turns, and checks each at the end.
    pub fn compare(
        &self,
        rivals: &[(String, Box<dyn Workload>)],
        threads: usize,
        rounds: usize,
    ) -> Result<Outcome> {
        let mut rates = vec![Rates::default(); rivals.len()];
        let mut tallies = vec![Vec::new(); rivals.len()];
        let mut transfers = Vec::new();
        let cpus = self.placement.cpus.len();
        // Threads that share a CPU need longer for each to have had its time slice.
        let (rounds, length) = if threads <= cpus {
            (rounds * CUTS, self.length / CUTS as u32)
        } else {
            (rounds, self.length * (threads / cpus / 16).clamp(1, 4) as u32)
        };
        for round in 0..rounds {
            transfers.extend(transfer::probe(self, PROBE)?);
            // Each round starts with another rival, so that none always has the same place.
            for index in (0..rivals.len()).map(|place| (place + round) % rivals.len()) {
                let (name, workload) = &rivals[index];
                rates[index].0.push(self.steal.avoid(|| {
                    // Each run has a seed of its own, or it would ask for the pages that the last one loaded.
                    let seed = tallies[index].len();
                    let (tally, time) =
                        self.run(&**workload, threads, length, seed).context(name.clone())?;
                    tallies[index].push(tally);
                    Ok(tally.operations as f64 / time.as_secs_f64())
                })?);
            }
        }
        for ((name, workload), tallies) in rivals.iter().zip(tallies) {
            workload.check(tallies.into_iter().sum()).context(name.clone())?;
        }
        Ok(Outcome { rates, transfers })
    }

    fn run(
        &self,
        workload: &dyn Workload,
        threads: usize,
        length: Duration,
        seed: usize,
    ) -> Result<(Tally, Duration)> {
        let stallers = usize::from(workload.stalls());
        let (tallies, time) = self.together(threads + stallers, length, |number, end| {
            let mut client = Client::new(number, seed);
            while number == threads && !end.is_reached() {
                workload.stall(&mut client)?;
            }
            workload.run(&mut client, end).map(|()| client.tally)
        })?;
        Ok((tallies.into_iter().sum(), time))
    }

    /// Starts `work` on pinned threads at one moment, and says how long after it the end came.
    pub fn together<T: Send>(
        &self,
        threads: usize,
        length: Duration,
        work: impl Fn(usize, &End) -> Result<T> + Sync,
    ) -> Result<(Vec<T>, Duration)> {
        let (gate, placement) = (&Gate::new(threads, length), self.placement);
        thread::scope(|scope| {
            let spawn = |number| {
                let work = &work;
                thread::Builder::new().spawn_scoped(scope, move || {
                    let pinned = placement.pin(number);
                    let end = gate.pass();
                    pinned.and_then(|()| work(number, end))
                })
            };
            let workers: Result<Vec<_>, _> = (0..threads).map(spawn).collect();
            let workers =
                workers.inspect_err(|_| gate.give_up()).context("cannot start a thread")?;
            let time = gate.time_the_run();
            let joined = workers.into_iter().map(|worker| worker.join());
            let results = joined.map(|result| result.map_err(|_| anyhow!("a thread panicked"))?);
            Ok((results.collect::<Result<_>>()?, time))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ratio_pairs_rounds_and_takes_the_best_rival() {
        let own = Rates(vec![10.0, 100.0, 40.0]);
        let rivals = [Rates(vec![5.0, 50.0, 100.0]), Rates(vec![1.0, 10.0, 4.0])];
        assert_eq!(own.against(&rivals), 2.0);
    }
}
