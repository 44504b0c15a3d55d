//! The listening sockets: loopback TCP, and a Unix socket where PostgreSQL's clients look for it.

use std::fs;
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr, TcpListener};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use crate::Error;

/// Room for a large pool that connects all at once. The system may lower it.
const BACKLOG: i32 = 4096;

#[derive(Debug)]
pub(crate) enum Listener {
    Tcp(TcpListener),
    /// Its file is removed on drop.
    Unix(UnixListener, PathBuf),
}

impl Listener {
    /// Listens on `port` of both loopback addresses, and returns the port, which 0 leaves to the system.
    pub fn loopback(port: u16) -> Result<(Vec<Self>, u16), Error> {
        let failure = |cause: io::Error| match cause.kind() {
            ErrorKind::AddrInUse => Error::PortInUse { port },
            _ => Error::io(format!("listen on port {port}"))(cause),
        };
        let v4 = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map_err(failure)?;
        let bound = v4.local_addr().map_err(failure)?.port();
        let mut listeners = vec![Self::Tcp(v4)];
        match TcpListener::bind((Ipv6Addr::LOCALHOST, bound)) {
            Ok(v6) => listeners.push(Self::Tcp(v6)),
            // Clients of `localhost` would reach the other program.
            Err(cause) if cause.kind() == ErrorKind::AddrInUse && port != 0 => {
                return Err(failure(cause));
            }
            // Many machines have no IPv6.
            Err(_) => {}
        }
        listeners.iter().try_for_each(Self::prepare).map_err(failure)?;
        Ok((listeners, bound))
    }

    /// Listens in `dir`, in place of a socket that a killed server left there.
    pub fn unix(dir: &Path, port: u16) -> Result<Self, Error> {
        let path = dir.join(format!(".s.PGSQL.{port}"));
        let failure = |cause: io::Error| match cause.kind() {
            ErrorKind::AddrInUse => Error::SocketInUse { path: path.clone() },
            _ => Error::io(format!("create the socket {}", path.display()))(cause),
        };
        if is_stale(&path) {
            fs::remove_file(&path).map_err(failure)?;
        }
        let listener = Self::Unix(UnixListener::bind(&path).map_err(failure)?, path.clone());
        // As with PostgreSQL, the directory decides who may connect.
        fs::set_permissions(&path, fs::Permissions::from_mode(0o777)).map_err(failure)?;
        listener.prepare().map_err(failure)?;
        Ok(listener)
    }

    fn prepare(&self) -> io::Result<()> {
        rustix::net::listen(self, BACKLOG)?;
        Ok(rustix::io::ioctl_fionbio(self, true)?)
    }

    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::Tcp(_) => None,
            Self::Unix(_, path) => Some(path),
        }
    }

    /// Returns a non-blocking connection, or `WouldBlock`.
    pub fn accept(&self) -> io::Result<OwnedFd> {
        let connection = match self {
            Self::Tcp(listener) => {
                let (stream, _) = listener.accept()?;
                // These fail only on a connection that is already dead, which its first read finds.
                let _ = stream.set_nodelay(true);
                let _ = rustix::net::sockopt::set_socket_keepalive(&stream, true);
                OwnedFd::from(stream)
            }
            Self::Unix(listener, _) => listener.accept()?.0.into(),
        };
        rustix::io::ioctl_fionbio(&connection, true)?;
        Ok(connection)
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match self {
            Self::Tcp(listener) => listener.as_fd(),
            Self::Unix(listener, _) => listener.as_fd(),
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Some(path) = self.path() {
            let _ = fs::remove_file(path);
        }
    }
}

/// Whether `path` is a socket that nobody listens on.
fn is_stale(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket())
        && UnixStream::connect(path)
            .is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
}
