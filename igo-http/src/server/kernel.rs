//! What the kernel can do to a listening socket.

use std::{io, net::TcpListener, time::Duration};

use socket2::{SockRef, TcpKeepalive};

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
