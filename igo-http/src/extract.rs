//! What a handler can learn about its connection.

use std::{convert::Infallible, net::SocketAddr};

use axum::extract::FromRequestParts;
use hyper::{StatusCode, http::request::Parts};
use tokio_util::sync::CancellationToken;

use crate::connection::CURRENT;

/// The address of the connection's other end, as an extractor. Behind a proxy, that is the proxy.
///
/// ```
/// async fn whoami(igo_http::Peer(address): igo_http::Peer) -> String {
///     address.ip().to_string()
/// }
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Peer(pub SocketAddr);

impl Peer {
    /// Returns the peer of the request that this task is handling, for a service that has no
    /// extractors. Returns `None` in a task that the handler spawned, and outside igo's server.
    pub fn current() -> Option<Self> {
        // On a dual-stack socket, IPv4 clients appear as `::ffff:a.b.c.d`.
        let mut address = CURRENT.try_with(|connection| connection.peer).ok()?;
        address.set_ip(address.ip().to_canonical());
        Some(Self(address))
    }
}

impl<S: Sync> FromRequestParts<S> for Peer {
    type Rejection = (StatusCode, &'static str);

    async fn from_request_parts(_: &mut Parts, _: &S) -> Result<Self, Self::Rejection> {
        Self::current().ok_or((StatusCode::INTERNAL_SERVER_ERROR, "Peer needs igo's server"))
    }
}

/// An extractor for the certificate chain that the client presented, with its own certificate
/// first. With `http.tls.client_ca` the chain has been verified. Without that setting there is no
/// chain.
///
/// ```
/// async fn whoami(igo_http::PeerCertificates(chain): igo_http::PeerCertificates) -> Vec<u8> {
///     chain[0].to_vec()
/// }
/// ```
#[cfg(feature = "tls")]
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PeerCertificates(pub Vec<rustls::pki_types::CertificateDer<'static>>);

#[cfg(feature = "tls")]
impl PeerCertificates {
    /// Returns the client's certificates for the request that this task is handling, for a service
    /// that has no extractors.
    pub fn current() -> Option<Self> {
        let chain = CURRENT.try_with(|connection| connection.peer_certificates()).ok()?;
        chain.map(Self)
    }
}

#[cfg(feature = "tls")]
impl<S: Sync> FromRequestParts<S> for PeerCertificates {
    type Rejection = (StatusCode, &'static str);

    async fn from_request_parts(_: &mut Parts, _: &S) -> Result<Self, Self::Rejection> {
        Self::current().ok_or((StatusCode::FORBIDDEN, "this needs a client certificate"))
    }
}

/// An extractor that tells a long poll when the drain has begun, so that it can respond early.
///
/// ```
/// # async fn news() -> String { String::new() }
/// async fn poll(draining: igo_http::Draining) -> String {
///     tokio::select! {
///         news = news() => news,
///         () = draining.begun() => "ask again".into(),
///     }
/// }
/// ```
#[derive(Debug, Clone)]
pub struct Draining(CancellationToken);

impl Draining {
    /// Returns the drain signal of the server whose request this task is handling, for a service
    /// that has no extractors. Outside igo's server the signal never fires.
    pub fn current() -> Self {
        Self(CURRENT.try_with(|connection| connection.server.draining.clone()).unwrap_or_default())
    }

    /// Resolves once the drain has begun, which is after `shutdown.delay`.
    pub async fn begun(&self) {
        self.0.cancelled().await;
    }

    /// Whether the drain has begun.
    pub fn has_begun(&self) -> bool {
        self.0.is_cancelled()
    }
}

impl<S: Sync> FromRequestParts<S> for Draining {
    type Rejection = Infallible;

    async fn from_request_parts(_: &mut Parts, _: &S) -> Result<Self, Infallible> {
        Ok(Self::current())
    }
}
