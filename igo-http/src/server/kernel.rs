//! What only the kernel knows about a socket, or can do to it.

use std::{io, net::TcpListener, time::Duration};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::ioctl_fionread,
};
use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpStream;

use super::life::Look;

/// Asks the kernel itself, since tokio's view of the socket may be a moment old.
///
/// With `tail`, also whether written bytes have yet to leave. That only works before our FIN.
pub(super) fn look(stream: Option<&TcpStream>, tail: bool) -> Look {
    let broken = Look { broken: true, ..Look::default() };
    let Some(stream) = stream else { return broken };
    let tail = tail && writable_only_when_all_is_sent(stream).is_ok();
    let found = readiness(stream);
    if found.intersects(PollFlags::ERR | PollFlags::HUP) {
        return broken;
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
pub(super) fn undelivered(stream: Option<&TcpStream>) -> u64 {
    use std::os::fd::AsRawFd;

    let mut bytes: libc::c_int = 0;
    if let Some(stream) = stream {
        // SAFETY: the socket is open, and this request writes one `int` through the pointer.
        unsafe { libc::ioctl(stream.as_raw_fd(), libc::TIOCOUTQ, &raw mut bytes) };
    }
    bytes.try_into().unwrap_or(0)
}

/// Elsewhere, all that is known is whether the send buffer is full.
#[cfg(not(target_os = "linux"))]
pub(super) fn undelivered(stream: Option<&TcpStream>) -> u64 {
    stream.is_some_and(|stream| !readiness(stream).contains(PollFlags::OUT)).into()
}

/// Has the kernel probe a peer that has been silent for `idle`, and give up after as long again.
/// Zero turns that off.
pub(super) fn set_keepalive(listener: &TcpListener, idle: Duration) -> io::Result<()> {
    const PROBES: u32 = 4;
    let socket = SockRef::from(listener);
    if idle.is_zero() {
        return socket.set_keepalive(false);
    }
    let in_range = |time: Duration| time.clamp(Duration::from_secs(1), Duration::from_secs(32_767));
    let keepalive = TcpKeepalive::new().with_time(in_range(idle)).with_retries(PROBES);
    socket.set_tcp_keepalive(&keepalive.with_interval(in_range(idle / PROBES)))
}

#[cfg(target_os = "linux")]
fn writable_only_when_all_is_sent(stream: &TcpStream) -> io::Result<()> {
    SockRef::from(stream).set_tcp_notsent_lowat(1)
}

#[cfg(not(target_os = "linux"))]
fn writable_only_when_all_is_sent(_: &TcpStream) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Lets no new handshake begin, while those under way complete. A client whose SYN is dropped sends
/// it again a second later and is refused, which beats being accepted and then reset.
#[cfg(target_os = "linux")]
pub(super) fn drop_new_syns(listener: &TcpListener) -> io::Result<()> {
    use socket2::SockFilter;

    // Classic BPF. For a TCP socket the packet begins at the TCP header.
    const LOAD_BYTE: u16 = 0x30;
    const AND: u16 = 0x54;
    const JUMP_IF_EQUAL: u16 = 0x15;
    const KEEP_BYTES: u16 = 0x06;
    const FLAGS_OFFSET: u32 = 13;
    const SYN: u32 = 0x02;
    const ACK: u32 = 0x10;
    SockRef::from(listener).attach_filter(&[
        SockFilter::new(LOAD_BYTE, 0, 0, FLAGS_OFFSET),
        SockFilter::new(AND, 0, 0, SYN | ACK),
        SockFilter::new(JUMP_IF_EQUAL, 0, 1, SYN),
        SockFilter::new(KEEP_BYTES, 0, 0, 0),
        SockFilter::new(KEEP_BYTES, 0, 0, u32::MAX),
    ])
}

#[cfg(not(target_os = "linux"))]
pub(super) fn drop_new_syns(_: &TcpListener) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
