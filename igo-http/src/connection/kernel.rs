//! What only the kernel knows about a socket, or can do to it.

use std::io;

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::ioctl_fionread,
};
use tokio::net::TcpStream;

use super::life::Look;

/// Asks the kernel itself, since tokio's view of the socket may be a moment old.
///
/// With `tail`, also whether written bytes have yet to leave. That only works before our FIN.
pub(super) fn look(stream: &TcpStream, tail: bool) -> Look {
    let tail = tail && writable_only_when_all_is_sent(stream).is_ok();
    let found = readiness(stream);
    if found.intersects(PollFlags::ERR | PollFlags::HUP) {
        return Look { broken: true, ..Look::default() };
    }
    let unread =
        if found.contains(PollFlags::IN) { ioctl_fionread(stream).unwrap_or(0) } else { 0 };
    Look { unread, unsent: tail && !found.contains(PollFlags::OUT), broken: false }
}

fn readiness(stream: &TcpStream) -> PollFlags {
    let mut asked = [PollFd::new(stream, PollFlags::IN | PollFlags::OUT)];
    // A signal handler may interrupt even a poll that does not wait.
    let answered = rustix::io::retry_on_intr(|| poll(&mut asked, Some(&Timespec::default())));
    answered.map_or(PollFlags::ERR, |_| asked[0].revents())
}

/// How many written bytes the peer has yet to acknowledge. Writes alone would hide a slow reader's
/// progress, since the kernel takes more only when much of a large buffer has emptied.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
pub(super) fn undelivered(stream: &TcpStream) -> u64 {
    use std::os::fd::AsRawFd;

    let mut bytes: libc::c_int = 0;
    // SAFETY: the socket is open, and this request writes one `int` through the pointer.
    unsafe { libc::ioctl(stream.as_raw_fd(), libc::TIOCOUTQ, &raw mut bytes) };
    bytes.try_into().unwrap_or(0)
}

/// Elsewhere, all that is known is whether the send buffer is full.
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
