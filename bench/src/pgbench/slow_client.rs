//! A client that takes a large result more slowly than the server could send it.
//!
//! psql reads a whole result at full speed before it prints any, so this speaks the protocol itself.

use std::io::{BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use crate::process;
use crate::servers::Server;

/// It reads nothing for a while, and then pauses after every so many rows.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_millis(1);
const ROWS_BETWEEN_PAUSES: u64 = 2000;

/// Reads every account, and checks that they are those from 1 to `accounts`, in order.
pub(super) fn read_accounts(server: &Server, accounts: u64) -> Result<()> {
    let mut stream = UnixStream::connect(server.address.socket())?;
    stream.set_read_timeout(Some(Duration::from_secs(60)))?;
    let framed = |body: &[u8]| [&(body.len() as u32 + 4).to_be_bytes(), body].concat();
    let (login, select) =
        (b"\0\x03\0\0user\0postgres\0\0", b"SELECT * FROM pgbench_accounts ORDER BY aid\0");
    stream.write_all(&[framed(login), b"Q".to_vec(), framed(select)].concat())?;
    sleep(FIRST_PAUSE);

    let (mut stream, mut body, mut rows) =
        (BufReader::with_capacity(64 << 10, stream), Vec::new(), 0);
    loop {
        let mut header = [0; 5];
        stream.read_exact(&mut header)?;
        let [tag, length @ ..] = header;
        body.resize((u32::from_be_bytes(length) as usize).saturating_sub(4), 0);
        stream.read_exact(&mut body)?;
        match tag {
            b'D' => {
                rows += 1;
                ensure!(first_number(&body) == Some(rows), "row {rows} is {}", body.escape_ascii());
                if rows % ROWS_BETWEEN_PAUSES == 0 {
                    process::check_interrupt()?;
                    sleep(PAUSE);
                }
            }
            b'E' => bail!("the select failed: {}", body.escape_ascii()),
            b'C' => return (rows == accounts).then_some(()).context("the select lost rows"),
            _ => {}
        }
    }
}

fn first_number(row: &[u8]) -> Option<u64> {
    let (length, rest) = row.get(2..)?.split_first_chunk()?;
    str::from_utf8(rest.get(..u32::from_be_bytes(*length) as usize)?).ok()?.parse().ok()
}
