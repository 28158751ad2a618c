//! Cancels the statement that is running in a session.
//!
//! tokio-postgres closes the socket as soon as it has written the cancel request. PgBouncer then
//! drops the request, and version 1.18 may crash. This module therefore waits for the server to
//! close the socket, as libpq does.

use std::{
    io,
    mem::MaybeUninit,
    net::SocketAddr,
    path::PathBuf,
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures_util::{TryFutureExt, future::MapOk};
use igo_core::{__private::Renewable, Result};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::{TcpStream, UnixStream},
};
use tokio_postgres::{
    CancelToken,
    tls::{ChannelBinding, MakeTlsConnect, TlsConnect, TlsStream},
};
use tokio_postgres_rustls::MakeRustlsConnect;

/// One place where a server listens.
#[derive(Clone, PartialEq)]
pub(crate) enum Address {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

#[derive(Clone)]
pub(crate) struct Canceller {
    pub(crate) token: CancelToken,
    /// The address that the session is connected to. The host name may resolve to a different
    /// server by the time of the cancel.
    pub(crate) address: Address,
    pub(crate) host: String,
    pub(crate) tls: Renewable<MakeRustlsConnect>,
}

impl Canceller {
    pub(crate) async fn cancel(self) {
        // If the server cannot be reached, there is nothing more to try.
        let _ = self.try_cancel().await;
    }

    async fn try_cancel(&self) -> Result {
        match &self.address {
            Address::Tcp(address) => self.send(TcpStream::connect(address).await?).await,
            Address::Unix(path) => self.send(UnixStream::connect(path).await?).await,
        }
    }

    async fn send<S: AsyncRead + AsyncWrite + Unpin + Send + 'static>(&self, socket: S) -> Result {
        let mut tls = self.tls.refreshed();
        let tls = MakeTlsConnect::<ClosesLast<S>>::make_tls_connect(&mut tls, &self.host)?;
        Ok(self.token.cancel_query_raw(ClosesLast(socket), ClosesLast(tls)).await?)
    }
}

/// A stream whose shutdown waits until the peer has closed the connection. When it wraps a TLS
/// connector, it wraps the streams that the connector makes in the same way.
struct ClosesLast<S>(S);

impl<S: AsyncRead + Unpin> AsyncRead for ClosesLast<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(cx, buffer)
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncWrite for ClosesLast<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    /// The server never answers a cancel request, so a read completes only when the server closes
    /// the connection.
    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut byte = [MaybeUninit::uninit()];
        // An error also means that the connection has closed.
        let _ = ready!(self.poll_read(cx, &mut ReadBuf::uninit(&mut byte)));
        Poll::Ready(Ok(()))
    }
}

impl<S: TlsStream + Unpin> TlsStream for ClosesLast<S> {
    fn channel_binding(&self) -> ChannelBinding {
        self.0.channel_binding()
    }
}

impl<S, T: TlsConnect<S>> TlsConnect<S> for ClosesLast<T> {
    type Stream = ClosesLast<T::Stream>;
    type Error = T::Error;
    type Future = MapOk<T::Future, fn(T::Stream) -> Self::Stream>;

    fn connect(self, socket: S) -> Self::Future {
        self.0.connect(socket).map_ok(ClosesLast)
    }
}
