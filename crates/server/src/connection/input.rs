//! Cuts a client's bytes into messages.
//!
//! The buffer grows with the bytes that arrive, never with the length that a message claims, and
//! shrinks again when the connection falls idle.

use quietline_sql::Error;

use super::Ending;
use super::output::Output;
use crate::event_loop::Socket;
use crate::wire::{code, frontend};

/// What an idle connection keeps.
const IDLE_CAPACITY: usize = 8 << 10;

/// The most that one read takes from a stream of small messages.
const STREAM_CAPACITY: usize = 64 << 10;

pub(super) struct Input<'a> {
    socket: &'a Socket,
    output: &'a Output<'a>,
    buffer: Vec<u8>,
    /// Where the next message begins.
    start: usize,
}

impl<'a> Input<'a> {
    pub fn new(socket: &'a Socket, output: &'a Output<'a>) -> Self {
        Self { socket, output, buffer: Vec::with_capacity(IDLE_CAPACITY), start: 0 }
    }

    /// Whether the client has sent more than has been returned.
    pub fn has_more(&self) -> bool {
        self.start < self.buffer.len()
    }

    /// The body of the next start-up packet.
    pub async fn packet(&mut self) -> Result<&[u8], Ending> {
        Ok(&self.frame(frontend::packet_size).await?[4..])
    }

    /// The type and the body of the next message.
    #[inline]
    pub async fn message(&mut self) -> Result<(u8, &[u8]), Ending> {
        let frame = self.frame(frontend::message_size).await?;
        Ok((frame[0], &frame[5..]))
    }

    #[inline]
    async fn frame<const HEADER: usize>(
        &mut self,
        size: impl Fn([u8; HEADER]) -> Result<usize, Error>,
    ) -> Result<&[u8], Ending> {
        loop {
            self.socket.take_turns().await;
            let unread = &self.buffer[self.start..];
            let needed = unread.first_chunk().map_or(Ok(HEADER), |header| size(*header))?;
            if needed <= unread.len() {
                self.start += needed;
                return Ok(&self.buffer[self.start - needed..self.start]);
            }
            self.read(needed).await?;
        }
    }

    /// Reads once, towards a frame of `needed` bytes. The answers so far are sent only when the
    /// socket has nothing more, so that a whole pipeline is answered in one write.
    async fn read(&mut self, needed: usize) -> Result<(), Ending> {
        let was_full = self.buffer.len() == self.buffer.capacity();
        self.buffer.drain(..self.start);
        self.start = 0;
        if was_full {
            let capacity = (2 * self.buffer.capacity()).min(needed.max(STREAM_CAPACITY));
            self.buffer.try_reserve_exact(capacity - self.buffer.len()).map_err(|_| {
                Error::new(
                    code::OUT_OF_MEMORY,
                    format!("out of memory for a message of {needed} bytes"),
                )
            })?;
        }
        if !self.socket.is_readable() {
            self.output.flush().await?;
            self.output.shrink();
            if needed <= IDLE_CAPACITY {
                self.buffer.shrink_to(IDLE_CAPACITY);
            }
            self.socket.readable().await;
        }
        Ok(self.socket.receive(&mut self.buffer)?)
    }
}
