//! Runs the `quietline` binary.

#![allow(dead_code, reason = "each test program uses its own part")]

#[path = "../../../server/tests/protocol/client.rs"]
pub mod client;

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use self::client::{Client, PATIENCE};

pub const BINARY: &str = env!("CARGO_BIN_EXE_quietline");

/// A command that runs in `dir` and takes no settings from the environment of the tests.
pub fn command(program: &str, dir: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(dir).env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    command
}

/// `quietline serve` in `dir`, on a free port and with a small pool unless flags say otherwise.
pub fn serve(dir: &Path) -> Command {
    let mut command = command(BINARY, dir);
    command.arg("serve").env("QUIETLINE_PORT", "0").env("QUIETLINE_MEMORY", "64MB");
    command
}

/// Waits for something that another process is about to bring about.
#[track_caller]
pub fn eventually(what: &str, mut happened: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !happened() {
        assert!(Instant::now() < deadline, "waited in vain until {what}");
        sleep(Duration::from_millis(10));
    }
}

/// A running server, which a drop kills.
pub struct Server {
    child: Child,
    log: PathBuf,
    pub port: u16,
}

impl Server {
    /// Starts a server, and waits for it to say how to connect.
    pub fn start(command: &mut Command) -> Self {
        let log = command.get_current_dir().unwrap().join("server.log");
        let child =
            command.stdout(Stdio::piped()).stderr(File::create(&log).unwrap()).spawn().unwrap();
        let mut server = Self { child, log, port: 0 };
        let mut lines = BufReader::new(server.child.stdout.take().unwrap()).lines();
        let port = lines.find_map(|line| {
            line.ok()?.split_once("127.0.0.1:")?.1.strip_suffix("/postgres")?.parse().ok()
        });
        server.port = port.unwrap_or_else(|| panic!("the server did not start:\n{}", server.log()));
        server
    }

    pub fn connect(&self) -> Client {
        Client::tcp(self.port).logged_in()
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    /// Sends a signal, and waits for the server to end.
    pub fn stop(&mut self, signal: Signal) -> ExitStatus {
        kill_process(self.pid(), signal).unwrap();
        eventually("the server ended", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("the server's log:\n{}", fs::read_to_string(&self.log).unwrap_or_default());
        }
    }
}
