//! TLS on one socket.
//!
//! We use rustls directly because a drain has to inspect both the socket and the TLS buffers.
//! tokio-rustls would own the socket and hide the buffers.

use std::{
    io::{self, BufRead, ErrorKind, IoSlice, Read, Write},
    mem,
    pin::Pin,
    task::{Context, Poll, ready},
};

use rustls::{ServerConnection, pki_types::CertificateDer};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
};

pub(crate) struct Session {
    tls: ServerConnection,
    /// Bytes from the socket that have not been reported as received.
    arrived: u64,
    /// Some of those bytes have been decrypted to plaintext that has not been read yet.
    has_text: bool,
    written: u64,
    /// Handshake messages are waiting to be sent. The read path has to flush them.
    owes_handshake: bool,
    may_notify: bool,
}

impl Session {
    pub(super) fn new(tls: ServerConnection) -> Self {
        Self {
            tls,
            arrived: 0,
            has_text: false,
            written: 0,
            owes_handshake: false,
            may_notify: true,
        }
    }

    pub(crate) fn is_handshaking(&self) -> bool {
        self.tls.is_handshaking()
    }

    pub(crate) fn peer_certificates(&self) -> Option<&[CertificateDer<'static>]> {
        self.tls.peer_certificates()
    }

    /// How many bytes have been read from the socket but still count as unread.
    pub(crate) fn buffered(&self) -> u64 {
        self.arrived
    }

    /// How many bytes from the socket have been consumed since the last call. Returns 0 while any
    /// of their plaintext is unread.
    pub(crate) fn take_received(&mut self) -> u64 {
        if self.has_text { 0 } else { mem::take(&mut self.arrived) }
    }

    /// How many bytes have been handed to the kernel in all.
    pub(crate) fn written(&self) -> u64 {
        self.written
    }

    /// Waits for plaintext, and returns `false` if the peer will send no more. This also drives the
    /// handshake.
    pub(crate) fn poll_has_input(
        &mut self,
        stream: &mut TcpStream,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<bool>> {
        loop {
            if self.owes_handshake {
                self.owes_handshake = self.poll_flush(stream, cx)?.is_pending();
            }
            let text = self.tls.reader().into_first_chunk().map(|text| !text.is_empty());
            self.has_text = matches!(text, Ok(true));
            match text.map_err(|error| error.kind()) {
                Err(ErrorKind::WouldBlock) => {}
                // Many clients send no `close_notify`. HTTP itself shows whether a request is whole.
                text => return Poll::Ready(Ok(text == Ok(true))),
            }
            self.arrived += ready!(as_poll(self.tls.read_tls(&mut SyncIo(stream, cx))))? as u64;
            self.owes_handshake |= self.tls.is_handshaking();
            if let Err(error) = self.tls.process_new_packets() {
                let _alert_is_sent_if_it_fits = self.poll_flush(stream, cx);
                self.may_notify = false;
                return Poll::Ready(Err(io::Error::new(ErrorKind::InvalidData, error)));
            }
        }
    }

    pub(crate) fn poll_read(
        &mut self,
        stream: &mut TcpStream,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if ready!(self.poll_has_input(stream, cx))? {
            let mut reader = self.tls.reader();
            self.has_text = loop {
                let Ok(text @ [_, ..]) = reader.fill_buf() else { break false };
                let length = text.len().min(buffer.remaining());
                if length == 0 {
                    break true;
                }
                buffer.put_slice(&text[..length]);
                reader.consume(length);
            };
        }
        Poll::Ready(Ok(()))
    }

    /// What the kernel does not take stays in rustls, until the next write or flush.
    pub(crate) fn poll_write(
        &mut self,
        stream: &mut TcpStream,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        ready!(self.poll_flush(stream, cx))?;
        let taken = self.tls.writer().write_vectored(slices)?;
        let _may_be_left_over = self.poll_flush(stream, cx)?;
        Poll::Ready(Ok(taken))
    }

    pub(crate) fn poll_flush(
        &mut self,
        stream: &mut TcpStream,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<()>> {
        while self.tls.wants_write() {
            match ready!(as_poll(self.tls.write_tls(&mut SyncIo(stream, cx))))? {
                0 => return Poll::Ready(Err(ErrorKind::WriteZero.into())),
                written => self.written += written as u64,
            }
        }
        Poll::Ready(Ok(()))
    }

    /// Omits `close_notify`, which would tell the peer that a truncated response is complete.
    pub(crate) fn withhold_close_notify(&mut self) {
        self.may_notify = false;
    }

    pub(crate) fn queue_close_notify(&mut self) {
        if mem::take(&mut self.may_notify) {
            self.tls.send_close_notify();
        }
    }
}

/// Adapts the socket to `std::io`'s traits, which rustls needs. `Pending` becomes `WouldBlock`.
struct SyncIo<'a, 'b>(&'a mut TcpStream, &'a mut Context<'b>);

impl Read for SyncIo<'_, '_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let mut buffer = ReadBuf::new(bytes);
        as_result(Pin::new(&mut *self.0).poll_read(self.1, &mut buffer))?;
        Ok(buffer.filled().len())
    }
}

impl Write for SyncIo<'_, '_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        as_result(Pin::new(&mut *self.0).poll_write_vectored(self.1, slices))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn as_result<T>(polled: Poll<io::Result<T>>) -> io::Result<T> {
    match polled {
        Poll::Ready(outcome) => outcome,
        Poll::Pending => Err(ErrorKind::WouldBlock.into()),
    }
}

fn as_poll<T>(outcome: io::Result<T>) -> Poll<io::Result<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Poll::Pending,
        outcome => Poll::Ready(outcome),
    }
}
