//! The TLS handshake, which counts as part of the first request's head.

use std::{
    future::poll_fn,
    pin::pin,
    task::{Context, Poll},
};

use tokio::{io::ReadBuf, time::Instant};

use super::{Connection, watch::Watch};
use crate::tls::Tls;

impl Connection {
    /// Performs the handshake. Returns `None` if it fails, or if the connection times out or is
    /// cut.
    pub(crate) async fn tls_handshake(&self, tls: &Tls, watch: &mut Watch<'_>) -> Option<()> {
        // Wait for input first, so that a silent client uses neither a permit nor a session's
        // memory.
        let has_input = |cx: &mut Context<'_>, _| self.lock().transport.poll_has_input(cx);
        poll_fn(|cx| watch.poll(cx, has_input)).await?.ok().filter(|has_input| *has_input)?;
        let mut permit = pin!(tls.handshake_permits().acquire());
        // During a drain, connections do not wait for a permit. Otherwise each batch of stalled
        // handshakes would extend the drain again.
        let mut wait = |cx: &mut Context<'_>, is_draining| match is_draining {
            true => Poll::Ready(None),
            false => permit.as_mut().poll(cx).map(Some),
        };
        let _permit = poll_fn(|cx| watch.poll(cx, &mut wait)).await?;
        let session = tls.session()?;
        self.lock().transport.secure(session);
        poll_fn(|cx| watch.poll(cx, |cx, _| self.poll_handshake(cx))).await?
    }

    fn poll_handshake(&self, cx: &mut Context<'_>) -> Poll<Option<()>> {
        let mut inner = self.lock();
        let polled = inner.poll_read(cx, &mut ReadBuf::new(&mut []));
        let is_complete = inner.transport.tls().is_some_and(|tls| !tls.is_handshaking());
        if let Poll::Ready(Err(error)) = &polled {
            drop(inner);
            tracing::debug!(target: "igo", peer = %self.peer, "a TLS handshake failed: {error}");
            return Poll::Ready(None);
        } else if is_complete {
            inner.life.handshake_completed(Instant::now());
            return Poll::Ready(Some(()));
        }
        polled.map(|_closed| None)
    }

    #[cfg(feature = "tls")]
    pub(crate) fn peer_certificates(
        &self,
    ) -> Option<Vec<rustls::pki_types::CertificateDer<'static>>> {
        self.lock().transport.tls()?.peer_certificates().map(<[_]>::to_vec)
    }
}
