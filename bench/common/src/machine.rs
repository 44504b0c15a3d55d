//! The hardware and operating system that a result belongs to.

use std::num::NonZero;
use std::path::Path;
use std::{fmt, fs};

use serde::Serialize;

/// What Linux tells of the machine. Other systems leave the optional fields empty.
#[derive(Serialize)]
pub struct Machine {
    cpu: Option<String>,
    architecture: &'static str,
    hardware_threads: usize,
    memory_kib: Option<u64>,
    kernel: String,
    /// The type of the file system that the run writes to.
    pub file_system: Option<String>,
}

impl Machine {
    /// Describes this machine, and the file system that holds `dir` if the run has one.
    pub fn describe(dir: Option<&Path>) -> Self {
        let uname = rustix::system::uname();
        let memory = field("/proc/meminfo", "MemTotal");
        Self {
            cpu: field("/proc/cpuinfo", "model name"),
            architecture: std::env::consts::ARCH,
            hardware_threads: hardware_threads(),
            memory_kib: memory.and_then(|text| text.trim_end_matches(" kB").parse().ok()),
            kernel: format!(
                "{} {}",
                uname.sysname().to_string_lossy(),
                uname.release().to_string_lossy()
            ),
            file_system: dir.and_then(file_system),
        }
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let cpu = self.cpu.as_deref().unwrap_or(self.architecture);
        write!(f, "{cpu}, {} hardware threads", self.hardware_threads)?;
        if let Some(kib) = self.memory_kib {
            write!(f, ", {:.0} GiB", kib as f64 / f64::from(1 << 20))?;
        }
        if let Some(file_system) = &self.file_system {
            write!(f, ", {file_system}")?;
        }
        write!(f, ", {}", self.kernel)
    }
}

/// The hardware threads that this process may use.
pub fn hardware_threads() -> usize {
    std::thread::available_parallelism().map_or(1, NonZero::get)
}

/// The value on the first `name: value` line of a file.
fn field(file: &str, name: &str) -> Option<String> {
    let text = fs::read_to_string(file).ok()?;
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    fields.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim().to_owned())
}

/// The type of the innermost mount around `dir`.
fn file_system(dir: &Path) -> Option<String> {
    let dir = dir.canonicalize().ok()?;
    let mounts = fs::read_to_string("/proc/mounts").ok()?;
    let around = mounts.lines().filter_map(|line| {
        let mut fields = line.split(' ').skip(1);
        let (point, kind) = (fields.next()?, fields.next()?);
        dir.starts_with(point).then_some((point.len(), kind))
    });
    around.max_by_key(|(depth, _)| *depth).map(|(_, kind)| kind.to_owned())
}
