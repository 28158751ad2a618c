//! The transport under HTTP: TCP, with or without TLS. All use of a connection's socket goes
//! through it.

use std::{
    io::{self, IoSlice},
    mem::MaybeUninit,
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
use crate::tls::Session;

/// This many bytes always fit in the peer's initial window, so none stay unsent in the kernel.
const ONE_SEGMENT: u64 = 1400;

pub(super) struct Transport {
    /// Taken when the connection closes, which a handler may outlive.
    stream: Option<TcpStream>,
    tls: Option<Box<Session>>,
    written_in_the_clear: u64,
}

impl Transport {
    pub(super) fn new(stream: TcpStream) -> Self {
        Self { stream: Some(stream), tls: None, written_in_the_clear: 0 }
    }

    /// From here on, every byte passes through `session`.
    pub(super) fn secure(&mut self, session: Box<Session>) {
        self.tls = Some(session);
    }

    pub(super) fn tls(&self) -> Option<&Session> {
        self.tls.as_deref()
    }

    pub(super) fn is_open(&self) -> bool {
        self.stream.is_some()
    }

    /// How many bytes have been handed to the kernel in all.
    pub(super) fn written(&self) -> u64 {
        self.tls().map_or(self.written_in_the_clear, Session::written)
    }

    pub(super) fn may_have_tail(&self) -> bool {
        self.written() > ONE_SEGMENT
    }

    /// Returns how much input is unread and, with `tail`, whether written bytes are still unsent.
    pub(super) fn status(&self, tail: bool) -> SocketStatus {
        let broken = SocketStatus { broken: true, ..SocketStatus::default() };
        let status = self.stream.as_ref().map_or(broken, |stream| kernel::status(stream, tail));
        let buffered = self.tls().filter(|_| !status.broken).map_or(0, Session::buffered);
        SocketStatus { unread: status.unread + buffered, ..status }
    }

    /// How many written bytes the peer has yet to acknowledge.
    pub(super) fn undelivered(&self) -> u64 {
        self.stream.as_ref().map_or(0, kernel::undelivered)
    }

    /// Reads into `buffer`, and also returns how many bytes from the socket were consumed. Under
    /// TLS that differs from the number of bytes put in `buffer`.
    #[inline(always)]
    pub(super) fn poll_read(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> (Poll<io::Result<()>>, u64) {
        match self.parts() {
            Ok((stream, None)) => {
                let before = buffer.filled().len();
                (Pin::new(stream).poll_read(cx, buffer), (buffer.filled().len() - before) as u64)
            }
            Ok((stream, Some(tls))) => (tls.poll_read(stream, cx, buffer), tls.take_received()),
            Err(error) => (Poll::Ready(Err(error)), 0),
        }
    }

    /// Waits for input without consuming it. Returns `false` if the peer will send no more.
    #[inline(always)]
    pub(super) fn poll_has_input(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<bool>> {
        match self.parts()? {
            (stream, Some(tls)) => tls.poll_has_input(stream, cx),
            (stream, None) => {
                let mut byte = [MaybeUninit::uninit()];
                stream.poll_peek(cx, &mut ReadBuf::uninit(&mut byte)).map_ok(|length| length > 0)
            }
        }
    }

    #[inline]
    pub(super) fn poll_write(
        &mut self,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        match self.parts()? {
            (stream, Some(tls)) => tls.poll_write(stream, cx, slices),
            (stream, None) => {
                let written = ready!(Pin::new(stream).poll_write_vectored(cx, slices))?;
                self.written_in_the_clear += written as u64;
                Poll::Ready(Ok(written))
            }
        }
    }

    /// Resolves once the kernel has all that was written.
    #[inline]
    pub(super) fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        match (&mut self.tls, &mut self.stream) {
            (Some(tls), Some(stream)) => tls.poll_flush(stream, cx),
            _ => Poll::Ready(Ok(())),
        }
    }

    /// Tells the peer that nothing more will be sent.
    pub(super) fn poll_shutdown(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.tls.iter_mut().for_each(|tls| tls.queue_close_notify());
        ready!(self.poll_flush(cx))?;
        Pin::new(self.parts()?.0).poll_shutdown(cx)
    }

    /// Omits TLS's `close_notify`, so that a peer with a partial response does not see a clean
    /// close.
    pub(super) fn withhold_close_notify(&mut self) {
        self.tls.iter_mut().for_each(|tls| tls.withhold_close_notify());
    }

    /// Shuts down both directions at once, even if another task is using the connection.
    pub(super) fn shutdown_both(&self) {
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
        if let Ok((stream, Some(tls))) = self.parts() {
            tls.queue_close_notify();
            let _sent_if_it_fits = tls.poll_flush(stream, &mut Context::from_waker(Waker::noop()));
        }
        self.stream = None;
    }

    #[inline(always)]
    fn parts(&mut self) -> io::Result<(&mut TcpStream, Option<&mut Session>)> {
        let stream = self.stream.as_mut().ok_or(io::ErrorKind::NotConnected)?;
        Ok((stream, self.tls.as_deref_mut()))
    }
}
