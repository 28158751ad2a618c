//! The bytes under HTTP. Nothing else touches a connection's socket.

use std::{
    io::{self, IoSlice},
    mem::MaybeUninit,
    net::Shutdown,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use socket2::SockRef;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
};

use super::{kernel, life::Look};

/// This much always fits the peer's first window, so it leaves no tail in the kernel.
const ONE_SEGMENT: u64 = 1400;

pub(super) struct Transport {
    /// Taken when the connection closes, which a handler may outlive.
    stream: Option<TcpStream>,
    written: u64,
}

impl Transport {
    pub(super) fn new(stream: TcpStream) -> Self {
        Self { stream: Some(stream), written: 0 }
    }

    pub(super) fn is_open(&self) -> bool {
        self.stream.is_some()
    }

    /// How many bytes have been handed to the kernel in all.
    pub(super) fn written(&self) -> u64 {
        self.written
    }

    pub(super) fn may_have_tail(&self) -> bool {
        self.written > ONE_SEGMENT
    }

    /// What has arrived and, with `tail`, whether written bytes have yet to leave.
    pub(super) fn look(&self, tail: bool) -> Look {
        let broken = Look { broken: true, ..Look::default() };
        self.stream.as_ref().map_or(broken, |stream| kernel::look(stream, tail))
    }

    /// How many written bytes the peer has yet to acknowledge.
    pub(super) fn undelivered(&self) -> u64 {
        self.stream.as_ref().map_or(0, kernel::undelivered)
    }

    #[inline(always)]
    pub(super) fn poll_read(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.stream()?.poll_read(cx, buffer)
    }

    /// Waits for input without taking it, and gives `false` if the peer will send no more.
    #[inline(always)]
    pub(super) fn poll_has_input(&mut self, cx: &mut Context<'_>) -> Poll<bool> {
        let (Some(stream), mut byte) = (&self.stream, [MaybeUninit::uninit()]) else {
            return Poll::Ready(false);
        };
        stream.poll_peek(cx, &mut ReadBuf::uninit(&mut byte)).map(|peeked| matches!(peeked, Ok(1)))
    }

    #[inline]
    pub(super) fn poll_write(
        &mut self,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = ready!(self.stream()?.poll_write_vectored(cx, slices))?;
        self.written += written as u64;
        Poll::Ready(Ok(written))
    }

    /// Tells the peer that nothing more will be sent.
    pub(super) fn poll_shutdown(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream()?.poll_shutdown(cx)
    }

    /// Ends both directions at once, whoever is using the connection.
    pub(super) fn sever(&self) {
        if let Some(stream) = &self.stream {
            let _already_closed = SockRef::from(stream).shutdown(Shutdown::Both);
        }
    }

    /// Makes the close a reset, which frees what the kernel holds for the peer.
    pub(super) fn reset_on_close(&self) {
        if let Some(stream) = &self.stream {
            let _already_closed = SockRef::from(stream).set_linger(Some(Duration::ZERO));
        }
    }

    pub(super) fn close(&mut self) {
        self.stream = None;
    }

    #[inline]
    fn stream(&mut self) -> io::Result<Pin<&mut TcpStream>> {
        self.stream.as_mut().map(Pin::new).ok_or_else(|| io::ErrorKind::NotConnected.into())
    }
}
