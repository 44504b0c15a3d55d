//! A server that answers pgbench's selects without doing any work.
//!
//! Its rate is the limit that the client and the kernel leave to any database, so it is tuned as
//! hard as one: see the harness's README for what each choice is worth. It shares no code with
//! the engine.

mod answer;

use std::io::{self, Read, Write};
use std::num::NonZero;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use mio::net::UnixStream;
use mio::{Events, Interest, Poll, Token, Waker};
use slab::Slab;

use crate::answer::Conversation;

const ARRIVALS: Token = Token(usize::MAX);

/// After this many requests in a row from one connection, a loop polls for the next one.
const SOLO_STREAK: u32 = 16;
const SOLO_POLL: Duration = Duration::from_micros(100);

/// Serves on a Unix socket until the process is ended, with one event loop per hardware thread.
/// `scale` is what pgbench is told when it counts the branches.
pub fn serve(socket: &Path, scale: u32) -> io::Result<()> {
    let listener = UnixListener::bind(socket)?;
    let mut loops = Vec::new();
    for _ in 0..thread::available_parallelism().map_or(1, NonZero::get) {
        let poll = Poll::new()?;
        let (sender, arrivals) = mpsc::channel();
        loops.push((sender, Waker::new(poll.registry(), ARRIVALS)?));
        thread::spawn(move || run(poll, &arrivals, scale).expect("an event loop failed"));
    }
    for (stream, (sender, waker)) in listener.incoming().zip(loops.iter().cycle()) {
        let stream = stream?;
        stream.set_nonblocking(true)?;
        sender.send(UnixStream::from_std(stream)).map_err(io::Error::other)?;
        waker.wake()?;
    }
    Ok(())
}

fn run(mut poll: Poll, arrivals: &Receiver<UnixStream>, scale: u32) -> io::Result<()> {
    never_preempt();
    let mut events = Events::with_capacity(256);
    let mut connections = Slab::new();
    let mut output = Vec::new();
    let (mut last, mut streak) = (ARRIVALS, 0u32);
    loop {
        match wait(&mut poll, &mut events, streak > SOLO_STREAK) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            outcome => outcome?,
        }
        for event in &events {
            streak = if event.token() == last { streak.saturating_add(1) } else { 0 };
            last = event.token();
            if last == ARRIVALS {
                for mut stream in arrivals.try_iter() {
                    let slot = connections.vacant_entry();
                    poll.registry().register(&mut stream, Token(slot.key()), Interest::READABLE)?;
                    slot.insert(Connection::new(stream, scale));
                }
            } else if event.is_read_closed() || connections[last.0].serve(&mut output).is_err() {
                connections.remove(last.0);
            }
        }
    }
}

fn wait(poll: &mut Poll, events: &mut Events, solo: bool) -> io::Result<()> {
    if solo {
        let start = Instant::now();
        while start.elapsed() < SOLO_POLL {
            poll.poll(events, Some(Duration::ZERO))?;
            if !events.is_empty() {
                return Ok(());
            }
            thread::yield_now();
        }
    }
    poll.poll(events, None)
}

/// Lets a client on the same core finish sending before this thread answers.
fn never_preempt() {
    #[cfg(target_os = "linux")]
    // SAFETY: all zeros is a valid `sched_param`, and the call only reads it.
    unsafe {
        libc::pthread_setschedparam(libc::pthread_self(), libc::SCHED_BATCH, &std::mem::zeroed());
    }
}

struct Connection {
    stream: UnixStream,
    conversation: Conversation,
    input: Box<[u8]>,
    filled: usize,
}

impl Connection {
    fn new(stream: UnixStream, scale: u32) -> Self {
        let input = vec![0; 16 * 1024].into();
        Self { stream, conversation: Conversation::new(scale), input, filled: 0 }
    }

    /// One read and one write. The workloads' requests and answers are far smaller than the
    /// buffers, so a connection that overfills one is closed.
    fn serve(&mut self, output: &mut Vec<u8>) -> io::Result<()> {
        self.filled += match self.stream.read(&mut self.input[self.filled..]) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(()),
            outcome => outcome?,
        };
        if self.filled == self.input.len() {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        output.clear();
        let used = self.conversation.answer(&self.input[..self.filled], output)?;
        self.input.copy_within(used..self.filled, 0);
        self.filled -= used;
        self.stream.write_all(output)
    }
}
