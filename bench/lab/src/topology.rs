//! Which CPUs there are, and which thread runs on which.

use std::collections::BTreeSet;
use std::{fmt, fs};

use anyhow::Result;

/// A hardware thread.
#[derive(Clone, Copy)]
struct Cpu {
    number: usize,
    socket: usize,
    /// The core's number within its socket.
    core: usize,
}

/// The hardware threads that this process may use.
pub(crate) struct Topology(Vec<Cpu>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Span {
    OnlySocket,
    OneSocket,
    AllSockets,
}

/// The CPUs of a run, in the order that its threads take them.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Placement {
    pub span: Span,
    pub cpus: Vec<usize>,
}

impl Topology {
    pub fn discover() -> Result<Topology> {
        let read = |cpu: usize, name: &str| {
            let path = format!("/sys/devices/system/cpu/cpu{cpu}/topology/{name}");
            fs::read_to_string(path).ok()?.trim().parse().ok()
        };
        let describe = |number| Cpu {
            number,
            socket: read(number, "physical_package_id").unwrap_or(0),
            core: read(number, "core_id").unwrap_or(number),
        };
        Ok(Topology(os::allowed()?.into_iter().map(describe).collect()))
    }

    /// The one socket; or else the largest socket, and then all of them.
    pub fn placements(&self) -> Vec<Placement> {
        let sockets: Vec<Vec<usize>> =
            self.sockets().into_iter().map(|socket| self.cores_first(socket)).collect();
        let largest = sockets.iter().rev().max_by_key(|cpus| cpus.len());
        let cpus = largest.cloned().unwrap_or_default();
        if sockets.len() == 1 {
            return vec![Placement { span: Span::OnlySocket, cpus }];
        }
        // Sockets take turns, so that even two threads are far apart.
        let turn = |place| sockets.iter().filter_map(move |cpus| cpus.get(place).copied());
        let across = (0..cpus.len()).flat_map(turn).collect();
        vec![
            Placement { span: Span::OneSocket, cpus },
            Placement { span: Span::AllSockets, cpus: across },
        ]
    }

    fn sockets(&self) -> BTreeSet<usize> {
        self.0.iter().map(|cpu| cpu.socket).collect()
    }

    /// A socket's CPUs, with every core used once before any is used twice: two threads of one
    /// core share its cache, and would hide the cost of sharing a line.
    fn cores_first(&self, socket: usize) -> Vec<usize> {
        let cpus: Vec<&Cpu> = self.0.iter().filter(|cpu| cpu.socket == socket).collect();
        let rank = |cpu: &Cpu| {
            cpus.iter().filter(|other| other.core == cpu.core && other.number < cpu.number).count()
        };
        let mut ranked: Vec<_> = cpus.iter().map(|cpu| (rank(cpu), cpu.number)).collect();
        ranked.sort_unstable();
        ranked.into_iter().map(|(_, number)| number).collect()
    }
}

impl fmt::Display for Topology {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let cores: BTreeSet<_> = self.0.iter().map(|cpu| (cpu.socket, cpu.core)).collect();
        let count = |n: usize, noun| format!("{n} {noun}{}", if n == 1 { "" } else { "s" });
        write!(f, "{} on {}", count(cores.len(), "core"), count(self.sockets().len(), "socket"))
    }
}

impl Placement {
    /// Binds the calling thread to the CPU of the run's thread number `thread`.
    pub fn pin(&self, thread: usize) -> Result<()> {
        os::pin(self.cpus[thread % self.cpus.len()])
    }
}

impl fmt::Display for Placement {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self.span {
            _ if !cfg!(target_os = "linux") => "threads not pinned",
            Span::OnlySocket => "threads pinned",
            Span::OneSocket => "threads pinned within one socket",
            Span::AllSockets => "threads pinned across all sockets",
        })
    }
}

#[cfg(target_os = "linux")]
mod os {
    use anyhow::{Context, Result};
    use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

    pub fn allowed() -> Result<Vec<usize>> {
        let set = sched_getaffinity(None).context("cannot list this process's CPUs")?;
        Ok((0..CpuSet::MAX_CPU).filter(|&cpu| set.is_set(cpu)).collect())
    }

    pub fn pin(cpu: usize) -> Result<()> {
        let mut set = CpuSet::new();
        set.set(cpu);
        sched_setaffinity(None, &set).with_context(|| format!("cannot pin a thread to CPU {cpu}"))
    }
}

#[cfg(not(target_os = "linux"))]
mod os {
    use anyhow::Result;

    pub fn allowed() -> Result<Vec<usize>> {
        Ok((0..bench_common::hardware_threads()).collect())
    }

    pub fn pin(_: usize) -> Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// From each CPU's socket and core, in the order of their numbers.
    fn topology(cpus: &[(usize, usize)]) -> Topology {
        let cpu = |(number, &(socket, core))| Cpu { number, socket, core };
        Topology(cpus.iter().enumerate().map(cpu).collect())
    }

    #[test]
    fn one_socket_is_run_once_with_cores_before_their_siblings() {
        let machine = topology(&[(0, 0), (0, 0), (0, 1), (0, 1)]);
        assert_eq!(machine.to_string(), "2 cores on 1 socket");
        let only = Placement { span: Span::OnlySocket, cpus: vec![0, 2, 1, 3] };
        assert_eq!(machine.placements(), [only]);
    }

    #[test]
    fn several_sockets_are_run_within_one_and_then_in_turns() {
        let machine = topology(&[(0, 0), (0, 1), (1, 0), (1, 1), (0, 0), (0, 1), (1, 0), (1, 1)]);
        assert_eq!(machine.to_string(), "4 cores on 2 sockets");
        let within = Placement { span: Span::OneSocket, cpus: vec![0, 1, 4, 5] };
        let across = Placement { span: Span::AllSockets, cpus: vec![0, 2, 1, 3, 4, 6, 5, 7] };
        assert_eq!(machine.placements(), [within, across]);
    }

    #[test]
    fn uneven_sockets_lose_no_cpu() {
        let within = Placement { span: Span::OneSocket, cpus: vec![1, 2, 3] };
        let across = Placement { span: Span::AllSockets, cpus: vec![0, 1, 2, 3] };
        assert_eq!(topology(&[(0, 0), (3, 0), (3, 1), (3, 2)]).placements(), [within, across]);
    }
}
