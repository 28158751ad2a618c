//! TLS on one socket.
//!
//! tokio-rustls does the I/O. This adds what a drain must know: which bytes have left the kernel
//! but have not reached hyper yet, and whether the close may look clean.

use std::{
    io::{self, BufRead, ErrorKind, IoSlice},
    mem,
    pin::Pin,
    task::{Context, Poll, ready},
};

use rustls::pki_types::CertificateDer;
use tokio::io::{AsyncBufRead, AsyncWrite, ReadBuf};
use tokio_rustls::{Accept, server::TlsStream};

use crate::tcp::Tcp;

pub(crate) struct Session {
    phase: Phase,
    /// Some bytes from the socket have been decrypted to plaintext that has not been read yet.
    has_plaintext: bool,
    may_notify: bool,
}

enum Phase {
    Handshake(Accept<Tcp>),
    Open(TlsStream<Tcp>),
}

impl Session {
    pub(super) fn new(handshake: Accept<Tcp>) -> Self {
        Self { phase: Phase::Handshake(handshake), has_plaintext: false, may_notify: true }
    }

    /// Returns `None` after a failed handshake, which closes the socket.
    pub(crate) fn tcp(&self) -> Option<&Tcp> {
        match &self.phase {
            Phase::Handshake(handshake) => handshake.get_ref(),
            Phase::Open(stream) => Some(stream.get_ref().0),
        }
    }

    #[inline]
    pub(crate) fn tcp_mut(&mut self) -> Option<&mut Tcp> {
        match &mut self.phase {
            Phase::Handshake(handshake) => handshake.get_mut(),
            Phase::Open(stream) => Some(stream.get_mut().0),
        }
    }

    pub(crate) fn is_handshaking(&self) -> bool {
        matches!(self.phase, Phase::Handshake(_))
    }

    pub(crate) fn peer_certificates(&self) -> Option<&[CertificateDer<'static>]> {
        let Phase::Open(stream) = &self.phase else { return None };
        let (_, tls) = stream.get_ref();
        tls.peer_certificates()
    }

    /// How many bytes from the socket have been consumed since the last call. Returns 0 while any
    /// of their plaintext is unread.
    #[inline]
    pub(crate) fn take_received(&mut self) -> u64 {
        if self.has_plaintext {
            return 0;
        }
        self.tcp_mut().map_or(0, Tcp::take_received)
    }

    /// Do not call this again once it has failed.
    pub(crate) fn poll_handshake(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if let Phase::Handshake(handshake) = &mut self.phase {
            let mut stream = ready!(Pin::new(handshake).poll(cx))?;
            // The first request may have arrived with the handshake's last message.
            let (_, tls) = stream.get_mut();
            self.has_plaintext = matches!(tls.reader().into_first_chunk(), Ok([_, ..]));
            self.phase = Phase::Open(stream);
        }
        Poll::Ready(Ok(()))
    }

    /// Waits for plaintext, and returns `false` if the peer will send no more.
    #[inline]
    pub(crate) fn poll_has_input(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<bool>> {
        self.has_plaintext = match ready!(self.stream()?.poll_fill_buf(cx)) {
            Ok(plaintext) => !plaintext.is_empty(),
            // Many clients send no `close_notify`. HTTP itself shows whether a request is whole.
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => false,
            Err(error) => {
                self.withhold_close_notify();
                return Poll::Ready(Err(error));
            }
        };
        Poll::Ready(Ok(self.has_plaintext))
    }

    /// Unlike tokio-rustls's `poll_read`, this does not go back to the socket once it has some
    /// plaintext, and it finds out whether any is left over.
    pub(crate) fn poll_read(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if !ready!(self.poll_has_input(cx))? {
            return Poll::Ready(Ok(()));
        }
        let (_, tls) = self.stream()?.get_mut().get_mut();
        let mut reader = tls.reader();
        while let Ok(plaintext @ [_, ..]) = reader.fill_buf() {
            if buffer.remaining() == 0 {
                return Poll::Ready(Ok(()));
            }
            let length = plaintext.len().min(buffer.remaining());
            buffer.put_slice(&plaintext[..length]);
            reader.consume(length);
        }
        self.has_plaintext = false;
        Poll::Ready(Ok(()))
    }

    /// What the kernel does not take stays in rustls, until the next write or flush.
    pub(crate) fn poll_write(
        &mut self,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.stream()?.poll_write_vectored(cx, slices)
    }

    pub(crate) fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream()?.poll_flush(cx)
    }

    /// Omits `close_notify`, which would tell the peer that a truncated response is complete.
    pub(crate) fn withhold_close_notify(&mut self) {
        self.may_notify = false;
    }

    /// Sends what is left in rustls, and then `close_notify` unless that is withheld.
    pub(crate) fn poll_close_notify(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if mem::take(&mut self.may_notify) {
            let (_, tls) = self.stream()?.get_mut().get_mut();
            tls.send_close_notify();
        }
        self.poll_flush(cx)
    }

    #[inline(always)]
    fn stream(&mut self) -> io::Result<Pin<&mut TlsStream<Tcp>>> {
        match &mut self.phase {
            Phase::Open(stream) => Ok(Pin::new(stream)),
            Phase::Handshake(_) => Err(ErrorKind::NotConnected.into()),
        }
    }
}
