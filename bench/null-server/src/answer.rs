//! Canned answers to the PostgreSQL protocol: the right messages, with no work behind them.

use std::io;

/// The start-up code of protocol 3.0. Every other code here asks for encryption.
const PROTOCOL_3: u32 = 3 << 16;

/// One `int4` column, in text.
const DESCRIPTION: &[u8] = b"\0\x01value\0\0\0\0\0\0\0\0\0\0\x17\0\x04\xff\xff\xff\xff\0\0";

/// What a statement is answered with.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// One row that holds zero.
    Row,
    /// One row that holds the scale, which pgbench counts before a run.
    Scale,
    /// An error, which pgbench accepts from its query about partitions.
    Refused,
}

impl Kind {
    /// pgbench writes its workloads in upper case and its opening questions in lower case.
    fn of(sql: &[u8]) -> Self {
        if sql.starts_with(b"SELECT") {
            Self::Row
        } else if sql.starts_with(b"select count(*)") {
            Self::Scale
        } else {
            Self::Refused
        }
    }
}

/// The protocol state of one connection.
pub(crate) struct Conversation {
    started: bool,
    scale: u32,
}

impl Conversation {
    pub(crate) fn new(scale: u32) -> Self {
        Self { started: false, scale }
    }

    /// Answers every whole message in `input`, and returns how many bytes they took.
    pub(crate) fn answer(&mut self, input: &[u8], out: &mut Vec<u8>) -> io::Result<usize> {
        let mut rest = input;
        loop {
            let header = usize::from(self.started);
            let Some(length) = rest.get(header..).and_then(<[u8]>::first_chunk) else {
                break;
            };
            let end = header + u32::from_be_bytes(*length) as usize;
            if end < header + 4 {
                return Err(io::ErrorKind::InvalidData.into());
            }
            let Some(body) = rest.get(header + 4..end) else {
                break;
            };
            if self.started {
                self.message(rest[0], body, out);
            } else {
                self.start(body, out);
            }
            rest = &rest[end..];
        }
        Ok(input.len() - rest.len())
    }

    fn start(&mut self, body: &[u8], out: &mut Vec<u8>) {
        if !body.starts_with(&PROTOCOL_3.to_be_bytes()) {
            out.push(b'N');
            return;
        }
        self.started = true;
        put(out, b'R', &[0; 4]);
        put(out, b'S', b"server_version\x0018.0\0");
        put(out, b'S', b"client_encoding\0UTF8\0");
        put(out, b'Z', b"I");
    }

    fn message(&self, tag: u8, body: &[u8], out: &mut Vec<u8>) {
        match tag {
            b'Q' => {
                let kind = Kind::of(body);
                if kind != Kind::Refused {
                    put(out, b'T', DESCRIPTION);
                }
                self.result(kind, out);
                put(out, b'Z', b"I");
            }
            b'P' => put(out, b'1', b""),
            b'B' => put(out, b'2', b""),
            b'C' => put(out, b'3', b""),
            b'D' => put(out, b'T', DESCRIPTION),
            b'E' => self.result(Kind::Row, out),
            b'S' => put(out, b'Z', b"I"),
            _ => {}
        }
    }

    fn result(&self, kind: Kind, out: &mut Vec<u8>) {
        match kind {
            Kind::Row => put(out, b'D', b"\0\x01\0\0\0\x010"),
            Kind::Scale => {
                let text = self.scale.to_string();
                let length = (text.len() as u32).to_be_bytes();
                put(out, b'D', &[b"\0\x01", &length[..], text.as_bytes()].concat());
            }
            Kind::Refused => {
                return put(out, b'E', b"SERROR\0C0A000\0Mthis server does nothing\0\0");
            }
        }
        put(out, b'C', b"SELECT 1\0");
    }
}

fn put(out: &mut Vec<u8>, tag: u8, body: &[u8]) {
    out.push(tag);
    out.extend_from_slice(&(body.len() as u32 + 4).to_be_bytes());
    out.extend_from_slice(body);
}
