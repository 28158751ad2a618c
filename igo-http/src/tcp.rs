//! A TCP socket that counts its bytes, which under TLS nobody else can see.

use std::{
    io::{self, IoSlice},
    mem::{self, MaybeUninit},
    pin::Pin,
    task::{Context, Poll, ready},
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
};

/// The default is a socket that is closed.
#[derive(Default)]
pub(crate) struct Tcp {
    /// Taken when the connection closes, which a handler may outlive.
    stream: Option<TcpStream>,
    /// How many bytes have been read since the last call of `take_received`.
    received: u64,
    written: u64,
}

impl Tcp {
    pub(crate) fn new(stream: TcpStream) -> Self {
        Self { stream: Some(stream), received: 0, written: 0 }
    }

    /// Returns `None` once the socket is closed.
    pub(crate) fn stream(&self) -> Option<&TcpStream> {
        self.stream.as_ref()
    }

    pub(crate) fn close(&mut self) {
        self.stream = None;
    }

    /// How many bytes have been handed to the kernel in all.
    pub(crate) fn written(&self) -> u64 {
        self.written
    }

    /// How many bytes [`take_received`](Self::take_received) would return.
    pub(crate) fn received(&self) -> u64 {
        self.received
    }

    /// How many bytes have been read since the last call.
    #[inline]
    pub(crate) fn take_received(&mut self) -> u64 {
        mem::take(&mut self.received)
    }

    /// Waits for input without consuming it. Returns `false` if the peer will send no more.
    #[inline]
    pub(crate) fn poll_has_input(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<bool>> {
        let mut byte = [MaybeUninit::uninit()];
        let length = ready!(self.open()?.poll_peek(cx, &mut ReadBuf::uninit(&mut byte)))?;
        Poll::Ready(Ok(length > 0))
    }

    #[inline(always)]
    fn open(&mut self) -> io::Result<Pin<&mut TcpStream>> {
        match &mut self.stream {
            Some(stream) => Ok(Pin::new(stream)),
            None => Err(io::ErrorKind::NotConnected.into()),
        }
    }
}

impl AsyncRead for Tcp {
    #[inline(always)]
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(self.open()?.poll_read(cx, buffer))?;
        self.received += (buffer.filled().len() - before) as u64;
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Tcp {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    #[inline]
    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let length = ready!(self.open()?.poll_write_vectored(cx, slices))?;
        self.written += length as u64;
        Poll::Ready(Ok(length))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    #[inline]
    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.open()?.poll_shutdown(cx)
    }
}
