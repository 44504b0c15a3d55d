//! Starting and stopping: the options, the event loops' threads, and the loop that accepts.

use std::io::{self, ErrorKind};
use std::num::NonZero;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token, Waker};
use quietline_sql::{Context, Engine};

use crate::event_loop::{Arrival, EventLoop, Mailbox};
use crate::listen::Listener;
use crate::{Error, connection, os};

const STOP: Token = Token(usize::MAX);

/// What a main thread has, since statements are bound and evaluated by recursion.
const LOOP_STACK: usize = 8 << 20;

/// Descriptors that connections leave to the store's files, or half of all if that is less.
const RESERVED_FILES: usize = 1024;

/// Connections past the limit that are kept for long enough to be told so. Any more are just closed.
const REFUSALS_AT_ONCE: usize = 16;

/// The pause after the system fails to accept a connection, which stays in its queue meanwhile.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// How a [`Server`] listens and runs.
#[derive(Clone, Debug)]
#[must_use]
pub struct Options {
    port: u16,
    socket_dir: Option<PathBuf>,
    threads: NonZero<usize>,
    max_connections: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self::new()
    }
}

impl Options {
    /// Port 5433, no Unix socket, an event loop per hardware thread, and 10,000 connections.
    pub fn new() -> Self {
        Self {
            port: 5433,
            socket_dir: None,
            threads: thread::available_parallelism().unwrap_or(NonZero::<usize>::MIN),
            max_connections: 10_000,
        }
    }

    /// The TCP port, on the loopback addresses. With 0 the system picks one: see [`Server::port`].
    pub fn port(mut self, port: u16) -> Self {
        self.port = port;
        self
    }

    /// Also listens on a Unix socket in this directory, under the name that PostgreSQL would use.
    pub fn socket_dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.socket_dir = Some(dir.into());
        self
    }

    /// The number of event loops.
    pub fn threads(mut self, threads: NonZero<usize>) -> Self {
        self.threads = threads;
        self
    }

    /// The most connections at once. The process's limit on open files may lower it.
    pub fn max_connections(mut self, connections: usize) -> Self {
        self.max_connections = connections;
        self
    }

    /// Opens the sockets. Clients that connect wait until [`Server::run`] is called.
    ///
    /// # Errors
    /// The port or the socket's path is in use, or cannot be listened on.
    pub fn bind(self) -> Result<Server, Error> {
        let (mut listeners, port) = Listener::loopback(self.port)?;
        if let Some(dir) = &self.socket_dir {
            listeners.push(Listener::unix(dir, port)?);
        }
        let (poll, waker) = watch(&listeners).map_err(Error::io("wait for connections"))?;
        let files = os::open_file_limit();
        Ok(Server {
            listeners,
            port,
            poll,
            stopper: Stopper(Arc::new(waker)),
            threads: self.threads.get(),
            max_connections: self.max_connections.min(files - RESERVED_FILES.min(files / 2)),
            accepted: 0,
        })
    }
}

fn watch(listeners: &[Listener]) -> io::Result<(Poll, Waker)> {
    let poll = Poll::new()?;
    for (index, listener) in listeners.iter().enumerate() {
        let fd = listener.as_fd().as_raw_fd();
        poll.registry().register(&mut SourceFd(&fd), Token(index), Interest::READABLE)?;
    }
    let waker = Waker::new(poll.registry(), STOP)?;
    Ok((poll, waker))
}

/// Stops a [`Server`] from any thread.
#[derive(Clone, Debug)]
pub struct Stopper(Arc<Waker>);

impl Stopper {
    /// Makes [`Server::run`] end every connection and return, even if it has not been called yet.
    pub fn stop(&self) {
        if let Err(error) = self.0.wake() {
            tracing::error!(%error, "cannot tell the server to stop");
        }
    }
}

/// Stops the server when an event loop ends, however that happens.
struct StopOnDrop(Stopper);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.stop();
    }
}

/// A server that has its sockets, and is ready to run.
#[derive(Debug)]
pub struct Server {
    listeners: Vec<Listener>,
    port: u16,
    poll: Poll,
    stopper: Stopper,
    threads: usize,
    max_connections: usize,
    accepted: u32,
}

impl Server {
    /// The TCP port that it listens on.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// The path of its Unix socket, if it has one.
    pub fn socket_path(&self) -> Option<&Path> {
        self.listeners.iter().find_map(Listener::path)
    }

    /// The most connections that it takes at once.
    pub fn max_connections(&self) -> usize {
        self.max_connections
    }

    /// A handle that stops it.
    pub fn stopper(&self) -> Stopper {
        self.stopper.clone()
    }

    /// Serves until it is stopped. By the time it returns, every client has been sent `57P01` and
    /// every open transaction is rolled back, so the engine can be closed.
    ///
    /// # Errors
    /// The system refuses a thread, or fails a wait for events.
    pub fn run(mut self, engine: &Engine) -> Result<(), Error> {
        thread::scope(|scope| {
            let (mut mailboxes, mut threads) = (Vec::new(), Vec::new());
            let started = (0..self.threads).try_for_each(|index| {
                let (event_loop, mailbox) = EventLoop::new()?;
                let guard = StopOnDrop(self.stopper());
                let thread = thread::Builder::new()
                    .name(format!("quietline-loop-{index}"))
                    .stack_size(LOOP_STACK);
                threads.push(thread.spawn_scoped(scope, move || {
                    let _guard = guard;
                    let context = Context::new(engine);
                    event_loop
                        .run(|socket, ticket| connection::serve(socket, ticket, context.clone()))
                })?);
                mailboxes.push(mailbox);
                Ok(())
            });
            let mut outcome = started
                .map_err(Error::io("start an event loop"))
                .and_then(|()| self.accept(&mailboxes).map_err(Error::io("wait for connections")));

            self.listeners.clear();
            mailboxes.iter().for_each(|mailbox| mailbox.stop());
            for thread in threads {
                let ended = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
                outcome = outcome.and(ended.map_err(Error::io("run an event loop")));
            }
            outcome
        })
    }

    fn accept(&mut self, loops: &[Arc<Mailbox>]) -> io::Result<()> {
        let mut events = Events::with_capacity(self.listeners.len() + 1);
        let (mut timeout, mut failing) = (None, false);
        loop {
            match self.poll.poll(&mut events, timeout.take()) {
                Err(error) if error.kind() != ErrorKind::Interrupted => return Err(error),
                _ if events.iter().any(|event| event.token() == STOP) => return Ok(()),
                _ => {}
            }
            // One connection from each listener at a time, so that a flood on one holds up neither
            // the others nor a stop.
            for index in 0..self.listeners.len() {
                match self.listeners[index].accept() {
                    Ok(socket) => {
                        self.place(socket, loops);
                        (timeout, failing) = (Some(Duration::ZERO), false);
                    }
                    Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                    Err(error) if error.kind() == ErrorKind::ConnectionAborted => {
                        timeout = Some(Duration::ZERO);
                    }
                    Err(error) => {
                        if !std::mem::replace(&mut failing, true) {
                            tracing::warn!(%error, "cannot accept connections for now");
                        }
                        timeout = timeout.or(Some(ACCEPT_RETRY));
                    }
                }
            }
        }
    }

    fn place(&mut self, socket: OwnedFd, loops: &[Arc<Mailbox>]) {
        let open: usize = loops.iter().map(|mailbox| mailbox.connections()).sum();
        if open >= self.max_connections.saturating_add(REFUSALS_AT_ONCE) {
            return;
        }
        self.accepted = self.accepted % i32::MAX as u32 + 1;
        let ticket = (open < self.max_connections).then_some(self.accepted);
        let emptiest = loops.iter().min_by_key(|mailbox| mailbox.connections());
        emptiest.expect("there is at least one loop").deliver(Arrival { socket, ticket });
    }
}
