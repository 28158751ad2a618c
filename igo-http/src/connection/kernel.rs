//! Socket queries and options that go directly to the kernel.

use std::io;

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::{ioctl_fionread, retry_on_intr},
};
use tokio::net::TcpStream;

use super::life::SocketStatus;

/// Queries the kernel directly, since tokio's cached readiness may be slightly out of date. It does
/// not look for unsent bytes.
pub(super) fn status(stream: &TcpStream) -> SocketStatus {
    status_from(stream, readiness(stream))
}

/// Also checks whether written bytes are still unsent. That works only before we have sent our FIN.
pub(super) fn status_with_tail(stream: &TcpStream) -> SocketStatus {
    let shows_tail = writable_only_when_all_is_sent(stream).is_ok();
    let flags = readiness(stream);
    let mut status = status_from(stream, flags);
    status.unsent = shows_tail && !status.broken && !flags.contains(PollFlags::OUT);
    status
}

fn status_from(stream: &TcpStream, flags: PollFlags) -> SocketStatus {
    if flags.intersects(PollFlags::ERR | PollFlags::HUP) {
        return SocketStatus::BROKEN;
    }
    let mut status = SocketStatus::default();
    if flags.contains(PollFlags::IN) {
        status.unread = ioctl_fionread(stream).unwrap_or(0);
    }
    status
}

fn readiness(stream: &TcpStream) -> PollFlags {
    ask(stream, PollFlags::IN | PollFlags::OUT)
}

#[cfg(target_os = "linux")]
pub(super) fn has_peer_closed(stream: &TcpStream) -> bool {
    ask(stream, PollFlags::RDHUP).contains(PollFlags::RDHUP)
}

/// Other systems show a FIN only once all input before it has been read.
#[cfg(not(target_os = "linux"))]
pub(super) fn has_peer_closed(_: &TcpStream) -> bool {
    false
}

fn ask(stream: &TcpStream, events: PollFlags) -> PollFlags {
    let mut sockets = [PollFd::new(stream, events)];
    // A signal handler may interrupt even a poll that does not wait.
    match retry_on_intr(|| poll(&mut sockets, Some(&Timespec::default()))) {
        Ok(_) => sockets[0].revents(),
        Err(_) => PollFlags::ERR,
    }
}

/// How many written bytes the peer has not acknowledged yet. Counting writes would miss a slow
/// reader's progress, since the kernel accepts more only when much of a large buffer has emptied.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
pub(super) fn undelivered(stream: &TcpStream) -> u64 {
    use std::os::fd::AsRawFd;

    let mut bytes: libc::c_int = 0;
    // SAFETY: the socket is open, and this request writes one `int` through the pointer.
    unsafe { libc::ioctl(stream.as_raw_fd(), libc::TIOCOUTQ, &raw mut bytes) };
    bytes.try_into().unwrap_or(0)
}

/// On other systems we know only whether the send buffer is full, so this returns 1 or 0.
#[cfg(not(target_os = "linux"))]
pub(super) fn undelivered(stream: &TcpStream) -> u64 {
    (!readiness(stream).contains(PollFlags::OUT)).into()
}

#[cfg(target_os = "linux")]
fn writable_only_when_all_is_sent(stream: &TcpStream) -> io::Result<()> {
    socket2::SockRef::from(stream).set_tcp_notsent_lowat(1)
}

#[cfg(not(target_os = "linux"))]
fn writable_only_when_all_is_sent(_: &TcpStream) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
