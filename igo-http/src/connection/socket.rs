//! The socket as hyper sees it: every read and flush is an event in the connection's life.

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
    /// What was read to tell the protocols apart, and has to be read again.
    opening: Vec<u8>,
}

impl Socket {
    pub(crate) fn lend(connection: Arc<Connection>, opening: Vec<u8>) -> Self {
        connection.lock().lent = true;
        Self { connection, opening }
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
    fn poll_read(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let Poll::Ready(outcome) = self.transport.poll_read(cx, buffer) else {
            self.wants_input = true;
            return Poll::Pending;
        };
        if buffer.filled().len() > before {
            self.life.received(buffer.filled().len() - before, Instant::now());
        } else {
            self.peer_closed |= buffer.remaining() > 0;
        }
        Poll::Ready(outcome)
    }
}

impl Connection {
    /// Passes on what has arrived, and tells whether the peer may still send more.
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
    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.connection.lock().life.flushed(Instant::now);
        Poll::Ready(Ok(()))
    }

    /// The FIN is part of the staged close, unless the socket is no longer hyper's.
    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut inner = self.connection.lock();
        if inner.upgraded { inner.transport.poll_shutdown(cx) } else { Poll::Ready(Ok(())) }
    }
}
