//! The socket that hyper uses. It reports every read and flush to the connection's state machine.

use std::{
    io::{self, IoSlice},
    mem::MaybeUninit,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    time::Instant,
};

use super::{Connection, Inner};

pub(crate) struct Socket {
    connection: Arc<Connection>,
    /// Bytes that were read before hyper had the socket. hyper's first reads return them.
    opening: Vec<u8>,
}

impl Socket {
    pub(crate) fn lend(connection: Arc<Connection>, opening: Vec<u8>) -> Self {
        connection.lock().lent = true;
        Self { connection, opening }
    }

    /// Returns the bytes of `opening` that hyper has not read.
    pub(crate) fn into_unread(mut self) -> Vec<u8> {
        std::mem::take(&mut self.opening)
    }

    #[cold]
    fn replay(&mut self, buffer: &mut ReadBuf<'_>) {
        let (now, later) = self.opening.split_at(self.opening.len().min(buffer.remaining()));
        buffer.put_slice(now);
        self.opening = later.to_vec();
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        let mut inner = self.connection.lock();
        inner.lent = false;
        if inner.upgraded {
            inner.task.wake_by_ref();
        }
    }
}

impl Inner {
    #[inline(always)]
    pub(super) fn poll_read(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let polled = self.transport.poll_read(cx, buffer);
        let received = self.transport.take_received();
        let has_input = buffer.filled().len() > before;
        if has_input || received > 0 {
            self.life.received(received, Instant::now());
        }
        if polled.is_pending() {
            self.wants_input = true;
            self.life.found_no_input();
        } else if !has_input && buffer.remaining() > 0 {
            self.peer_closed = true;
        }
        polled
    }
}

impl Connection {
    /// Reads input and passes it to `sink`. Returns whether the peer may still send more.
    pub(crate) fn poll_input(&self, cx: &mut Context<'_>, sink: impl FnOnce(&[u8])) -> Poll<bool> {
        let mut bytes = [MaybeUninit::uninit(); 4096];
        let mut buffer = ReadBuf::uninit(&mut bytes);
        let read = ready!(self.lock().poll_read(cx, &mut buffer));
        sink(buffer.filled());
        Poll::Ready(read.is_ok() && !buffer.filled().is_empty())
    }
}

impl AsyncRead for Socket {
    #[inline]
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.opening.is_empty() {
            return self.connection.lock().poll_read(cx, buffer);
        }
        self.replay(buffer);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    #[inline]
    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.connection.lock().transport.poll_write(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    /// hyper calls this only once its own buffer is empty.
    #[inline]
    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut inner = self.connection.lock();
        ready!(inner.transport.poll_flush(cx))?;
        inner.life.flushed(Instant::now);
        Poll::Ready(Ok(()))
    }

    /// Does nothing unless the connection was upgraded. Otherwise the staged close sends the FIN.
    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut inner = self.connection.lock();
        if inner.upgraded { inner.transport.poll_shutdown(cx) } else { Poll::Ready(Ok(())) }
    }
}
