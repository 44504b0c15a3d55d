//! `quietline serve`: opens a store and serves it until a signal comes.

use std::io::{self, Write};
use std::num::NonZero;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use quietline::Database;
use quietline_server::{Server, Stopper};
use quietline_sql::{Budget, Engine};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::size;

/// Serve a store to PostgreSQL clients on this machine
#[derive(clap::Args)]
#[command(after_help = "Examples:
  quietline serve
  quietline serve --data /var/lib/quietline --socket-dir /tmp --memory 8GB")]
pub(crate) struct Arguments {
    /// The store's directory, which is created if it is missing
    #[arg(long, value_name = "DIR", env = "QUIETLINE_DATA", default_value = "./data")]
    data: PathBuf,

    /// The TCP port on the loopback addresses; 0 picks a free one
    #[arg(long, env = "QUIETLINE_PORT", default_value_t = 5433)]
    port: u16,

    /// Also listen on a Unix socket in this directory
    #[arg(long, value_name = "DIR", env = "QUIETLINE_SOCKET_DIR")]
    socket_dir: Option<PathBuf>,

    /// The memory for pages, buffers, sorts, plans and messages; at least 16MB
    #[arg(long, value_name = "SIZE", env = "QUIETLINE_MEMORY", default_value = "1GB", value_parser = size::parse)]
    memory: u64,

    /// The bound on the log, and so on the time that recovery takes
    #[arg(long, value_name = "SIZE", env = "QUIETLINE_MAX_LOG", default_value = "1GB", value_parser = size::parse)]
    max_log: u64,

    /// The number of event loops [default: one per hardware thread]
    #[arg(long, value_name = "N", env = "QUIETLINE_THREADS")]
    threads: Option<NonZero<u16>>,

    /// The most connections at once
    #[arg(long, value_name = "N", env = "QUIETLINE_MAX_CONNECTIONS", default_value = "10000")]
    max_connections: NonZero<usize>,
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let budget = Budget::new(usize::try_from(arguments.memory).unwrap_or(usize::MAX))
        .map_err(|error| anyhow!("--memory: {}", error.message()))?;
    raise_open_file_limit();
    // The sockets come first, so that a port in use leaves no new store behind.
    let server = bind(arguments)?;
    let engine = Engine::open(open_store(arguments, budget)?, budget)?;
    stop_on_signal(server.stopper())?;
    // The server is of use even if nobody reads this.
    let _ = greet(&server, &arguments.data);

    let served = server.run(&engine);
    engine.close()?;
    served?;
    tracing::info!("shut down cleanly");
    Ok(())
}

/// Each connection is a file, and the usual soft limit is 1,024.
fn raise_open_file_limit() {
    let hard = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: hard, maximum: hard });
}

fn bind(arguments: &Arguments) -> Result<Server> {
    let wanted = arguments.max_connections.get();
    let mut options = quietline_server::Options::new().port(arguments.port).max_connections(wanted);
    if let Some(dir) = &arguments.socket_dir {
        // Clients take only an absolute path for a socket's directory.
        options = options.socket_dir(std::path::absolute(dir)?);
    }
    if let Some(threads) = arguments.threads {
        options = options.threads(threads.into());
    }
    let server = options.bind()?;
    if server.max_connections() < wanted {
        tracing::warn!(
            "the limit on open files allows only {} connections",
            server.max_connections()
        );
    }
    Ok(server)
}

/// Opens the store. If it has to recover, that is logged, and shown as a bar on a terminal.
fn open_store(arguments: &Arguments, budget: Budget) -> Result<Database> {
    let style = ProgressStyle::with_template("Recovering {wide_bar} {percent}%, {eta} left")?;
    let bar = ProgressBar::with_draw_target(None, ProgressDrawTarget::stderr()).with_style(style);
    let progress = bar.clone();
    let opened = quietline::Options::new()
        .memory(budget.store())
        .max_log(arguments.max_log)
        .on_recovery_progress(move |done, total| {
            if progress.length().is_none() {
                tracing::info!("the store was not shut down cleanly; recovering from its log");
            }
            progress.set_length(total);
            progress.set_position(done);
        })
        .open(&arguments.data);
    if bar.length().is_some() {
        bar.finish_and_clear();
        if opened.is_ok() {
            tracing::info!("recovered in {:.1?}", bar.elapsed());
        }
    }
    Ok(opened?)
}

/// The first SIGINT or SIGTERM shuts down cleanly. A second ends the process as a crash would.
fn stop_on_signal(stopper: Stopper) -> io::Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    std::thread::Builder::new().name("signals".to_owned()).spawn(move || {
        let mut signals = signals.forever();
        signals.next();
        stopper.stop();
        tracing::info!("shutting down; a second signal stops at once");
        if let Some(signal) = signals.next() {
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    })?;
    Ok(())
}

/// Says how to connect. Scripts may take this output as the sign that the server is ready.
fn greet(server: &Server, data: &Path) -> io::Result<()> {
    let port = server.port();
    let mut text = format!(
        "Quietline {} is serving {}. Connect with:\n",
        env!("CARGO_PKG_VERSION"),
        data.display()
    );
    text += &format!("  psql postgres://postgres@127.0.0.1:{port}/postgres\n");
    if let Some(dir) = server.socket_path().and_then(Path::parent) {
        text += &format!("  psql -h {} -p {port} -U postgres\n", dir.display());
    }
    io::stdout().write_all(text.as_bytes())
}
