//! Takes ownership of the file descriptors that the environment names.

use std::{
    collections::BTreeSet,
    io,
    net::TcpListener,
    os::{
        fd::{BorrowedFd, FromRawFd, OwnedFd, RawFd},
        unix::net::UnixStream,
    },
    path::Path,
};

use rustix::io::{FdFlags, fcntl_setfd};
use socket2::{SockRef, Type};

/// Hands out each inherited descriptor once, if it is a socket of the kind that is asked for. Any
/// other is left as it is, since it may belong to something else in the program.
#[derive(Default)]
pub(super) struct Descriptors {
    taken: BTreeSet<RawFd>,
}

impl Descriptors {
    pub(super) fn take_listener(&mut self, fd: RawFd) -> io::Result<TcpListener> {
        self.adopt(fd, "a listening TCP socket", is_tcp_listener).map(TcpListener::from)
    }

    pub(super) fn take_channel(&mut self, fd: RawFd) -> io::Result<UnixStream> {
        self.adopt(fd, "a connected Unix socket", is_unix_stream).map(UnixStream::from)
    }

    /// This also sets close-on-exec, so that child processes do not inherit the descriptor.
    #[allow(unsafe_code)]
    fn adopt(
        &mut self,
        fd: RawFd,
        kind: &str,
        is_of_kind: fn(&SockRef<'_>) -> io::Result<bool>,
    ) -> io::Result<OwnedFd> {
        let is_open = Path::new(&format!("/dev/fd/{fd}")).symlink_metadata().is_ok();
        if fd < 3 || !is_open {
            return Err(io::Error::other(format!("descriptor {fd} was not inherited")));
        }
        // SAFETY: it is open, as just checked, and igo has no other thread yet that could close it.
        let borrowed = unsafe { BorrowedFd::borrow_raw(fd) };
        if !is_of_kind(&SockRef::from(&borrowed)).unwrap_or(false) {
            return Err(io::Error::other(format!("descriptor {fd} is not {kind}")));
        }
        if !self.taken.insert(fd) {
            return Err(io::Error::other(format!("descriptor {fd} is named twice")));
        }
        // SAFETY: the parent named it as ours to own, and it has not been taken before. Descriptors
        // are taken first thing in `App::run`, before igo opens any that could have this number.
        let owned = unsafe { OwnedFd::from_raw_fd(fd) };
        fcntl_setfd(&owned, FdFlags::CLOEXEC)?;
        Ok(owned)
    }
}

fn is_tcp_listener(socket: &SockRef<'_>) -> io::Result<bool> {
    // Other systems cannot say whether a socket listens.
    #[cfg(target_os = "linux")]
    if !socket.is_listener()? {
        return Ok(false);
    }
    Ok(socket.r#type()? == Type::STREAM && socket.local_addr()?.as_socket().is_some())
}

fn is_unix_stream(socket: &SockRef<'_>) -> io::Result<bool> {
    Ok(socket.r#type()? == Type::STREAM && socket.peer_addr()?.is_unix())
}
