//! The transport under HTTP: TCP, with or without TLS. All use of a connection's socket goes
//! through it.

use std::{
    io::{self, IoSlice},
    mem,
    net::Shutdown,
    pin::Pin,
    task::{Context, Poll, Waker, ready},
    time::Duration,
};

use socket2::SockRef;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
};

use super::{kernel, life::SocketStatus};
use crate::{
    tcp::Tcp,
    tls::{Session, Tls},
};

/// This many bytes always fit in the peer's initial window, so none stay unsent in the kernel.
const ONE_SEGMENT: u64 = 1400;

pub(super) enum Transport {
    Clear(Tcp),
    Secure(Box<Session>),
}

impl Transport {
    pub(super) fn new(stream: TcpStream) -> Self {
        Self::Clear(Tcp::new(stream))
    }

    /// Begins a handshake. From here on, every byte passes through TLS.
    pub(super) fn secure(&mut self, tls: &Tls) {
        if let Self::Clear(tcp) = self {
            *self = Self::Secure(tls.accept(mem::take(tcp)));
        }
    }

    pub(super) fn is_handshaking(&self) -> bool {
        matches!(self, Self::Secure(session) if session.is_handshaking())
    }

    pub(super) fn is_open(&self) -> bool {
        self.stream().is_some()
    }

    /// How many bytes have been handed to the kernel in all.
    pub(super) fn written(&self) -> u64 {
        self.tcp().map_or(0, Tcp::written)
    }

    pub(super) fn may_have_tail(&self) -> bool {
        self.written() > ONE_SEGMENT
    }

    /// Returns how much input is unread, and whether the connection is broken.
    pub(super) fn status(&self) -> SocketStatus {
        self.status_by(kernel::status)
    }

    /// Also finds out whether written bytes are still unsent.
    pub(super) fn status_with_tail(&self) -> SocketStatus {
        self.status_by(kernel::status_with_tail)
    }

    fn status_by(&self, ask_kernel: fn(&TcpStream) -> SocketStatus) -> SocketStatus {
        let mut status = self.stream().map_or(SocketStatus::BROKEN, ask_kernel);
        if !status.broken {
            // TLS may have read bytes from the kernel that hyper does not have yet.
            status.unread += self.tcp().map_or(0, Tcp::received);
        }
        status
    }

    /// Whether the peer's FIN has arrived, even behind input that has not been read.
    pub(super) fn has_peer_closed(&self) -> bool {
        self.stream().is_some_and(kernel::has_peer_closed)
    }

    /// How many written bytes the peer has yet to acknowledge.
    pub(super) fn undelivered(&self) -> u64 {
        self.stream().map_or(0, kernel::undelivered)
    }

    /// How many bytes from the socket have been consumed since the last call. Under TLS that
    /// differs from the number of bytes that the reads have returned.
    #[inline(always)]
    pub(super) fn take_received(&mut self) -> u64 {
        match self {
            Self::Clear(tcp) => tcp.take_received(),
            Self::Secure(session) => session.take_received(),
        }
    }

    pub(super) fn poll_handshake(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        match self {
            Self::Clear(_) => Poll::Ready(Ok(())),
            Self::Secure(session) => session.poll_handshake(cx),
        }
    }

    #[inline(always)]
    pub(super) fn poll_read(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        match self {
            Self::Clear(tcp) => Pin::new(tcp).poll_read(cx, buffer),
            Self::Secure(session) => session.poll_read(cx, buffer),
        }
    }

    /// Waits for input without consuming it. Returns `false` if the peer will send no more.
    #[inline(always)]
    pub(super) fn poll_has_input(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<bool>> {
        match self {
            Self::Clear(tcp) => tcp.poll_has_input(cx),
            Self::Secure(session) => session.poll_has_input(cx),
        }
    }

    #[inline]
    pub(super) fn poll_write(
        &mut self,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        match self {
            Self::Clear(tcp) => Pin::new(tcp).poll_write_vectored(cx, slices),
            Self::Secure(session) => session.poll_write(cx, slices),
        }
    }

    /// Resolves once the kernel has all that was written.
    #[inline]
    pub(super) fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        match self {
            Self::Clear(_) => Poll::Ready(Ok(())),
            Self::Secure(session) => session.poll_flush(cx),
        }
    }

    /// Tells the peer that nothing more will be sent.
    pub(super) fn poll_shutdown(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if let Self::Secure(session) = self {
            ready!(session.poll_close_notify(cx))?;
        }
        let tcp = self.tcp_mut().ok_or(io::ErrorKind::NotConnected)?;
        Pin::new(tcp).poll_shutdown(cx)
    }

    /// Omits TLS's `close_notify`, so that a peer with a partial response does not see a clean
    /// close.
    pub(super) fn withhold_close_notify(&mut self) {
        if let Self::Secure(session) = self {
            session.withhold_close_notify();
        }
    }

    /// Shuts down both directions at once, even if another task is using the connection.
    pub(super) fn shutdown_both(&self) {
        if let Some(stream) = self.stream() {
            // This fails only if the connection is already closed.
            let _ = SockRef::from(stream).shutdown(Shutdown::Both);
        }
    }

    /// Makes the close a reset, which frees what the kernel holds for the peer.
    pub(super) fn reset_on_close(&self) {
        if let Some(stream) = self.stream() {
            // This fails only if the connection is already closed.
            let _ = SockRef::from(stream).set_linger(Some(Duration::ZERO));
        }
    }

    pub(super) fn close(&mut self) {
        if let Self::Secure(session) = self {
            // There is no waiting here, so it is sent only if the kernel has room for it.
            let _ = session.poll_close_notify(&mut Context::from_waker(Waker::noop()));
        }
        if let Some(tcp) = self.tcp_mut() {
            tcp.close();
        }
    }

    fn stream(&self) -> Option<&TcpStream> {
        self.tcp()?.stream()
    }

    fn tcp(&self) -> Option<&Tcp> {
        match self {
            Self::Clear(tcp) => Some(tcp),
            Self::Secure(session) => session.tcp(),
        }
    }

    fn tcp_mut(&mut self) -> Option<&mut Tcp> {
        match self {
            Self::Clear(tcp) => Some(tcp),
            Self::Secure(session) => session.tcp_mut(),
        }
    }
}
