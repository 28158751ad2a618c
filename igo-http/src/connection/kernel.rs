//! Socket queries and options that go directly to the kernel.

use std::io;

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::ioctl_fionread,
};
use tokio::net::TcpStream;

use super::life::SocketStatus;

/// Queries the kernel directly, since tokio's cached readiness may be slightly out of date.
///
/// With `tail`, it also checks whether written bytes are still unsent. That check works only before
/// we have sent our FIN.
pub(super) fn status(stream: &TcpStream, tail: bool) -> SocketStatus {
    let tail = tail && writable_only_when_all_is_sent(stream).is_ok();
    let found = readiness(stream);
    if found.intersects(PollFlags::ERR | PollFlags::HUP) {
        return SocketStatus { broken: true, ..SocketStatus::default() };
    }
    let unread =
        if found.contains(PollFlags::IN) { ioctl_fionread(stream).unwrap_or(0) } else { 0 };
    SocketStatus { unread, unsent: tail && !found.contains(PollFlags::OUT), broken: false }
}

fn readiness(stream: &TcpStream) -> PollFlags {
    let mut asked = [PollFd::new(stream, PollFlags::IN | PollFlags::OUT)];
    // A signal handler may interrupt even a poll that does not wait.
    let answered = rustix::io::retry_on_intr(|| poll(&mut asked, Some(&Timespec::default())));
    answered.map_or(PollFlags::ERR, |_| asked[0].revents())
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
