//! What only the kernel knows about a socket, or can do to it.

use std::{io, net::TcpListener};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tokio::net::TcpStream;

use super::life::Look;

/// Asks the kernel itself, since tokio's view of the socket may be a moment old.
///
/// With `tail`, also whether written bytes have yet to leave. That only works before our FIN.
pub(super) fn look(stream: &TcpStream, tail: bool) -> Look {
    let tail = tail && writable_only_when_all_is_sent(stream).is_ok();
    let mut asked = [PollFd::new(stream, PollFlags::IN | PollFlags::OUT)];
    let answered = poll(&mut asked, Some(&Timespec::default())).is_ok();
    let found = asked[0].revents();
    if !answered || found.intersects(PollFlags::ERR | PollFlags::HUP) {
        return Look::default();
    }
    Look { arrived: found.contains(PollFlags::IN), unsent: tail && !found.contains(PollFlags::OUT) }
}

#[cfg(target_os = "linux")]
fn writable_only_when_all_is_sent(stream: &TcpStream) -> io::Result<()> {
    socket2::SockRef::from(stream).set_tcp_notsent_lowat(1)
}

#[cfg(not(target_os = "linux"))]
fn writable_only_when_all_is_sent(_: &TcpStream) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Lets no new handshake begin, while those under way complete. A client whose SYN is dropped sends
/// it again a second later and is refused, which beats being accepted and then reset.
#[cfg(target_os = "linux")]
pub(super) fn drop_new_syns(listener: &TcpListener) -> io::Result<()> {
    use socket2::{SockFilter, SockRef};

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
