//! A connection's view of its event loop: its socket, its deadline and its turn.
//!
//! The loop polls a connection after every event on its socket, so these waits register no waker.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::future::poll_fn;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::rc::Rc;
use std::task::Poll;
use std::time::Instant;

use mio::event::Event;
use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};
use rustix::buffer::spare_capacity;
use rustix::io::Errno;
use rustix::net::{RecvFlags, recv, send};

use crate::os;

/// The work that a connection may do before the others have their turn, counted in messages.
/// It lets a pipeline of a hundred statements be answered in one write.
const TURN: u64 = 512;

/// What a read or a write counts for. Each moves up to tens of kilobytes.
const TRANSFER: u64 = 64;

/// What the connections of one loop share with it.
pub(super) struct Reactor {
    pub registry: Registry,
    pub deadlines: RefCell<BTreeSet<(Instant, usize)>>,
    pub stopping: Cell<bool>,
}

pub(crate) struct Socket {
    fd: OwnedFd,
    slot: usize,
    reactor: Rc<Reactor>,
    readable: Cell<bool>,
    writable: Cell<bool>,
    /// Room to write is asked for only while a write waits for it. Otherwise a Unix socket would
    /// wake the loop whenever its client reads.
    watching_writes: Cell<bool>,
    hung_up: Cell<bool>,
    deadline: Cell<Option<Instant>>,
    expired: Cell<bool>,
    work: Cell<u64>,
    turn_ends: Cell<u64>,
}

impl Socket {
    pub(super) fn register(fd: OwnedFd, slot: usize, reactor: &Rc<Reactor>) -> io::Result<Self> {
        reactor.registry.register(
            &mut SourceFd(&fd.as_raw_fd()),
            Token(slot),
            Interest::READABLE,
        )?;
        Ok(Self {
            fd,
            slot,
            reactor: Rc::clone(reactor),
            readable: Cell::new(true),
            writable: Cell::new(true),
            watching_writes: Cell::new(false),
            hung_up: Cell::new(false),
            deadline: Cell::new(None),
            expired: Cell::new(false),
            work: Cell::new(0),
            turn_ends: Cell::new(0),
        })
    }

    pub(super) fn note(&self, event: &Event) {
        let closed = event.is_read_closed() || event.is_error();
        self.hung_up.set(self.hung_up.get() | closed);
        self.readable.set(self.readable.get() | closed | event.is_readable());
        self.writable.set(self.writable.get() | closed | event.is_writable());
    }

    pub(super) fn begin_turn(&self) {
        self.turn_ends.set(self.work.get() + TURN);
    }

    pub(super) fn expire(&self) {
        self.expired.set(true);
    }

    /// Whether the server is shutting down.
    pub fn is_stopping(&self) -> bool {
        self.reactor.stopping.get()
    }

    /// Whether the client has closed its side. What it sent before may still be unread.
    pub fn has_hung_up(&self) -> bool {
        self.hung_up.get()
    }

    /// Has the connection polled at `deadline`, with [`Self::has_expired`] true from then on.
    pub fn set_deadline(&self, deadline: Option<Instant>) {
        let mut deadlines = self.reactor.deadlines.borrow_mut();
        if let Some(old) = self.deadline.replace(deadline) {
            deadlines.remove(&(old, self.slot));
        }
        deadlines.extend(deadline.map(|new| (new, self.slot)));
        self.expired.set(false);
    }

    pub fn has_expired(&self) -> bool {
        self.expired.get()
    }

    /// A count that rises with every message and every transfer.
    pub fn work(&self) -> u64 {
        self.work.get()
    }

    /// Counts one step of work. If that ends the turn, waits for the next.
    pub async fn take_turns(&self) {
        self.work.set(self.work.get() + 1);
        poll_fn(|task| {
            if self.work.get() < self.turn_ends.get() {
                return Poll::Ready(());
            }
            task.waker().wake_by_ref();
            Poll::Pending
        })
        .await;
    }

    pub fn is_readable(&self) -> bool {
        self.readable.get()
    }

    pub async fn readable(&self) {
        poll_fn(|_| if self.readable.get() { Poll::Ready(()) } else { Poll::Pending }).await;
    }

    pub async fn writable(&self) {
        poll_fn(|_| if self.writable.get() { Poll::Ready(()) } else { Poll::Pending }).await;
    }

    /// Appends what has arrived, if anything, within the buffer's capacity, of which some must be
    /// spare. The end of the stream is an error.
    pub fn receive(&self, buffer: &mut Vec<u8>) -> io::Result<()> {
        match recv(&self.fd, spare_capacity(buffer), RecvFlags::empty()) {
            Ok((0, _)) => return Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(_) => {
                self.work.set(self.work.get() + TRANSFER);
                // A short read has emptied the socket, so no second call is spent on learning that.
                // The end of the stream raises no further event, though.
                self.readable.set(buffer.len() == buffer.capacity() || self.hung_up.get());
            }
            Err(Errno::AGAIN) => self.readable.set(false),
            Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    /// Sends as much as the socket has room for, and returns how much that was.
    pub fn send(&self, bytes: &[u8]) -> io::Result<usize> {
        let mut sent = 0;
        while sent < bytes.len() && self.writable.get() {
            match send(&self.fd, &bytes[sent..], os::SEND_FLAGS) {
                Ok(count) => {
                    sent += count;
                    self.work.set(self.work.get() + TRANSFER);
                }
                Err(Errno::AGAIN) => self.writable.set(false),
                Err(Errno::INTR) => {}
                Err(error) => return Err(error.into()),
            }
        }
        let blocked = sent < bytes.len();
        if self.watching_writes.replace(blocked) != blocked {
            let interest =
                if blocked { Interest::READABLE | Interest::WRITABLE } else { Interest::READABLE };
            let source = &mut SourceFd(&self.fd.as_raw_fd());
            self.reactor.registry.reregister(source, Token(self.slot), interest)?;
        }
        Ok(sent)
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.set_deadline(None);
        // Closing is not enough while a child process that is being started holds a copy.
        let _ = self.reactor.registry.deregister(&mut SourceFd(&self.fd.as_raw_fd()));
    }
}
