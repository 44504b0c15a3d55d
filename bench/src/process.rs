//! Child processes that never outlive the harness, and waits that a signal ends.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

/// Rare enough to disturb no run, and fine enough to time a load.
const POLL: Duration = Duration::from_millis(10);

/// How long a process has to stop before it is killed.
const GRACE: Duration = Duration::from_secs(30);

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// Turns the signals that end a program into errors, so that every destructor runs.
pub(crate) fn catch_signals() -> io::Result<()> {
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register(signal, Arc::clone(&INTERRUPTED))?;
    }
    Ok(())
}

pub(crate) fn check_interrupt() -> Result<()> {
    ensure!(!INTERRUPTED.load(Ordering::Relaxed), "interrupted");
    Ok(())
}

/// Runs a command to its end, and returns its standard output.
pub(crate) fn output(command: &mut Command) -> Result<String> {
    Process::spawn(command, Signal::TERM)?.output()
}

/// A running program, which a drop stops.
pub(crate) struct Process {
    name: String,
    child: Child,
    stop: Signal,
    stdout: File,
    stderr: File,
}

impl Process {
    /// Starts a program that the signal `stop` ends.
    pub fn spawn(command: &mut Command, stop: Signal) -> Result<Self> {
        let name = command.get_program().to_string_lossy().into_owned();
        let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
        command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
        // In a group of its own, a child is stopped by the harness and not by the terminal.
        command.process_group(0);
        // The user's settings must neither redirect a client nor tune a server.
        for (name, _) in std::env::vars_os() {
            let text = name.to_string_lossy();
            let setting = text.starts_with("PG") || text.starts_with("QUIETLINE_");
            if setting && command.get_envs().all(|(own, _)| own != name) {
                command.env_remove(name);
            }
        }
        command.env("LC_ALL", "C");
        // This covers a harness that is killed outright.
        #[cfg(target_os = "linux")]
        // SAFETY: the closure makes one system call and allocates nothing, as is required after a fork.
        unsafe {
            command.pre_exec(move || {
                Ok(rustix::process::set_parent_process_death_signal(Some(stop))?)
            });
        }
        let child = command.spawn().with_context(|| format!("cannot run {name}"))?;
        Ok(Self { name, child, stop, stdout, stderr })
    }

    /// Waits until `ready` succeeds. Fails if the program ends first, or takes too long.
    pub fn wait_until<T>(&mut self, mut ready: impl FnMut() -> Result<T>) -> Result<T> {
        let deadline = Instant::now() + Duration::from_secs(60);
        loop {
            self.check_alive()?;
            match ready() {
                Err(_) if Instant::now() < deadline => sleep(POLL),
                outcome => return outcome.with_context(|| format!("{} did not start", self.name)),
            }
        }
    }

    /// Waits for the program to succeed, and returns its standard output.
    pub fn output(mut self) -> Result<String> {
        loop {
            if let Some(status) = self.poll()? {
                ensure!(status.success(), "{}", self.epitaph(status));
                return Ok(contents(&self.stdout));
            }
            sleep(POLL);
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Sends a signal unless the program has ended, and waits until it has.
    pub fn end(&mut self, signal: Signal) {
        let deadline = Instant::now() + GRACE;
        if matches!(self.child.try_wait(), Ok(None)) {
            let _ = kill_process(Pid::from_child(&self.child), signal);
        }
        while matches!(self.child.try_wait(), Ok(None)) {
            if Instant::now() > deadline {
                let _ = self.child.kill();
            }
            sleep(POLL);
        }
    }

    /// Ends the program in its usual way.
    pub fn stop(&mut self) {
        self.end(self.stop);
    }

    pub fn check_alive(&mut self) -> Result<()> {
        match self.poll()? {
            Some(status) => Err(anyhow::anyhow!(self.epitaph(status))),
            None => Ok(()),
        }
    }

    fn poll(&mut self) -> Result<Option<ExitStatus>> {
        check_interrupt()?;
        Ok(self.child.try_wait()?)
    }

    /// How the program ended, with its last words.
    fn epitaph(&self, status: ExitStatus) -> String {
        let errors = contents(&self.stderr);
        let lines: Vec<&str> = errors.lines().collect();
        format!(
            "{} ended ({status}):\n{}",
            self.name,
            lines[lines.len().saturating_sub(20)..].join("\n")
        )
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.stop();
    }
}

fn contents(mut file: &File) -> String {
    let mut bytes = Vec::new();
    let _ = file.rewind().and_then(|()| file.read_to_end(&mut bytes));
    String::from_utf8_lossy(&bytes).into_owned()
}
