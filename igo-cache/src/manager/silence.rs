//! Notices a server that has stopped answering, whether or not anybody still waits for it.

use std::{
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    time::{Instant, sleep},
};

/// The time since a connection's first write after which the server has sent nothing.
#[derive(Clone, Default)]
pub(crate) struct Silence {
    since: Arc<Mutex<Option<Instant>>>,
}

/// A socket whose reads and writes keep a [`Silence`] up to date.
pub(super) struct Watched<S> {
    socket: S,
    silence: Silence,
}

impl Silence {
    pub(super) fn watch<S>(&self, socket: S) -> Watched<S> {
        Watched { socket, silence: self.clone() }
    }

    /// It is zero on an idle connection.
    pub(crate) fn length(&self) -> Duration {
        self.since.lock().map_or(Duration::ZERO, |since| since.elapsed())
    }

    /// Resolves once the server has been silent for `limit`.
    pub(crate) async fn reaches(&self, limit: Duration) {
        while let Some(left) = limit.checked_sub(self.length()) {
            sleep(left).await;
        }
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Watched<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let polled = Pin::new(&mut self.socket).poll_read(cx, buffer);
        if polled.is_ready() {
            *self.silence.since.lock() = None;
        }
        polled
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Watched<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        // A write that has to wait counts too, since the server is then not even reading.
        self.silence.since.lock().get_or_insert_with(Instant::now);
        Pin::new(&mut self.socket).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
}
