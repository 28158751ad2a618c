//! Detects a server that has vanished without sending a FIN.

use std::{io, os::fd::AsFd, time::Duration};

use socket2::{SockRef, TcpKeepalive};

/// How long a pool's server may acknowledge nothing before the kernel ends the connection. By
/// itself the kernel would retransmit for a quarter of an hour, and never probe an idle connection.
///
/// A connection that vanished while idle can be borrowed just before this timeout expires, and the
/// borrower then waits for the full timeout. So a pool recovers within twice this time.
pub const SILENCE: Duration = Duration::from_secs(14);

/// How often a quiet connection is probed.
pub const KEEPALIVE: Duration = Duration::from_secs(4);

/// Applies [`SILENCE`] and [`KEEPALIVE`] to a TCP socket.
pub fn give_up_on_silence(socket: &impl AsFd) -> io::Result<()> {
    let socket = SockRef::from(socket);
    #[cfg(target_os = "linux")]
    socket.set_tcp_user_timeout(Some(SILENCE))?;
    socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE).with_interval(KEEPALIVE))
}
