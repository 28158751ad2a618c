//! One connection to the server, over HTTP/1 or HTTP/2, with or without TLS.

use std::{
    error::Error as _,
    io::{self, ErrorKind},
    net::SocketAddr,
};

use bytes::Bytes;
use http_body_util::Full;
use hyper::{
    Response,
    body::Incoming,
    client::conn::{http1, http2},
    header::{CONNECTION, HOST, HeaderValue},
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};
use tokio_rustls::TlsConnector;

use super::{reply::RequestOutcome, request::Request};

/// One port of the server.
#[derive(Clone)]
pub(super) struct Port {
    pub(super) address: SocketAddr,
    pub(super) tls: Option<TlsConnector>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Protocol {
    Http1,
    Http2,
}

/// What a client does with its connection after a response.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reuse {
    KeepAlive,
    Close,
}

pub(super) enum Connection {
    Http1 { sender: http1::SendRequest<Full<Bytes>>, host: HeaderValue },
    Http2 { sender: http2::SendRequest<Full<Bytes>>, origin: String },
}

impl Connection {
    pub(super) async fn open(port: &Port, protocol: Protocol) -> io::Result<Self> {
        let address = port.address;
        let stream = connect(address).await?;
        let Some(tls) = &port.tls else {
            return Self::over(stream, "http", address, protocol).await;
        };
        let alpn = match protocol {
            Protocol::Http1 => "http/1.1",
            Protocol::Http2 => "h2",
        };
        let handshake = tls.with_alpn(vec![alpn.into()]).connect(address.ip().into(), stream);
        // If the connection closes during the handshake, no request was sent, so this counts as
        // refused.
        let stream = handshake.await.map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof | ErrorKind::BrokenPipe => ErrorKind::ConnectionReset.into(),
            _ => error,
        })?;
        Self::over(stream, "https", address, protocol).await
    }

    async fn over(
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        scheme: &str,
        address: SocketAddr,
        protocol: Protocol,
    ) -> io::Result<Self> {
        let stream = TokioIo::new(stream);
        let reset = |error| io::Error::new(ErrorKind::ConnectionReset, error);
        if protocol == Protocol::Http2 {
            let (sender, driver) =
                http2::handshake(TokioExecutor::new(), stream).await.map_err(reset)?;
            tokio::spawn(driver);
            return Ok(Self::Http2 { sender, origin: format!("{scheme}://{address}") });
        }
        let (sender, driver) = http1::handshake(stream).await.map_err(reset)?;
        tokio::spawn(driver.with_upgrades());
        Ok(Self::Http1 { sender, host: address.to_string().parse().map_err(io::Error::other)? })
    }

    /// Sends the request, and returns the response as soon as its headers arrive. If none arrives,
    /// the error says whether the request was lost or unsent.
    pub(super) async fn send(
        &mut self,
        request: &Request,
        number: u64,
        reuse: Reuse,
    ) -> Result<Response<Incoming>, RequestOutcome> {
        let sent = match self {
            Self::Http1 { sender, host } => {
                let mut request = request.build("", number);
                request.headers_mut().entry(HOST).or_insert(host.clone());
                if reuse == Reuse::Close {
                    request.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                }
                sender.ready().await.map_err(|_| RequestOutcome::Unsent)?;
                sender.try_send_request(request).await
            }
            Self::Http2 { sender, origin } => {
                sender.ready().await.map_err(|_| RequestOutcome::Unsent)?;
                sender.try_send_request(request.build(origin, number)).await
            }
        };
        sent.map_err(|error| {
            let is_handed_back = error.message().is_some();
            if is_handed_back || was_never_run(error.error()) {
                RequestOutcome::Unsent
            } else {
                RequestOutcome::Lost
            }
        })
    }
}

/// Whether the server guarantees that it did not process the request. An HTTP/2 server does so by
/// refusing the stream or by leaving it out of a GOAWAY.
fn was_never_run(error: &hyper::Error) -> bool {
    error.source().and_then(|cause| cause.downcast_ref::<h2::Error>()).is_some_and(|error| {
        error.is_remote()
            && (error.is_go_away() || error.reason() == Some(h2::Reason::REFUSED_STREAM))
    })
}

pub(super) async fn connect(address: SocketAddr) -> io::Result<TcpStream> {
    let stream = TcpStream::connect(address).await?;
    // On loopback, the kernel can pick the closed destination port as the source port, so that the
    // socket connects to itself.
    if stream.local_addr()? == address {
        return Err(ErrorKind::ConnectionRefused.into());
    }
    stream.set_nodelay(true)?;
    Ok(stream)
}

pub(super) fn is_refusal(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::ConnectionRefused | ErrorKind::ConnectionReset)
}
