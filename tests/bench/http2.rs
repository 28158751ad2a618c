//! Clients of HTTP/2 and gRPC that never send a request twice.

use std::{
    error::Error as _,
    net::SocketAddr,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{
    Request,
    client::conn::http2::{SendRequest, handshake},
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::TcpStream;

#[derive(Clone, Copy)]
pub(crate) enum Ask {
    Hello,
    HealthCheck,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Fate {
    Answered,
    /// HTTP/2 has promised that it was never run.
    Unsent,
    Lost,
}

pub(crate) struct Client(SendRequest<Full<Bytes>>);

impl Client {
    pub(crate) async fn connect(address: SocketAddr) -> Option<Self> {
        let stream = TcpStream::connect(address).await.ok()?;
        stream.set_nodelay(true).ok()?;
        let (sender, driver) = handshake(TokioExecutor::new(), TokioIo::new(stream)).await.ok()?;
        tokio::spawn(driver);
        Some(Self(sender))
    }

    pub(crate) async fn ask(&mut self, ask: Ask) -> Fate {
        let (request, expected): (_, &[u8]) = match ask {
            Ask::Hello => (Request::get("http://test/hello").body(Full::default()), b"hello"),
            Ask::HealthCheck => {
                let call = Request::post("http://test/grpc.health.v1.Health/Check");
                let call = call.header("content-type", "application/grpc").header("te", "trailers");
                (call.body(Bytes::from_static(&[0; 5]).into()), &[0, 0, 0, 0, 2, 8, 1])
            }
        };
        let error = match self.0.try_send_request(request.unwrap()).await {
            Ok(response) => {
                let is_whole =
                    response.collect().await.is_ok_and(|body| body.to_bytes() == expected);
                return if is_whole { Fate::Answered } else { Fate::Lost };
            }
            Err(error) => error,
        };
        let cause = error.error().source().and_then(|cause| cause.downcast_ref::<h2::Error>());
        let is_refused = cause
            .is_some_and(|it| it.is_go_away() || it.reason() == Some(h2::Reason::REFUSED_STREAM));
        if is_refused || error.message().is_some() { Fate::Unsent } else { Fate::Lost }
    }
}

/// Asks until the port refuses, and gives how many requests were lost.
pub(crate) async fn keep_asking(address: SocketAddr, ask: Ask, answered: &AtomicUsize) -> usize {
    let mut lost = 0;
    while let Some(mut client) = Client::connect(address).await {
        loop {
            match client.ask(ask).await {
                Fate::Answered => _ = answered.fetch_add(1, Relaxed),
                fate => break lost += usize::from(fate == Fate::Lost),
            }
        }
    }
    lost
}
