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
    /// Gives `None` if the handshake fails, or if the connection expires or is cut.
    pub(crate) async fn shake_hands(&self, tls: &Tls, watch: &mut Watch<'_>) -> Option<()> {
        // A client that sends nothing takes no turn, and no memory for a session.
        let has_input = |cx: &mut Context<'_>, _| self.lock().transport.poll_has_input(cx);
        poll_fn(|cx| watch.poll(cx, has_input)).await?.ok().filter(|has_input| *has_input)?;
        let mut turn = pin!(tls.turns().acquire());
        // In a drain nobody waits, or each batch of stalled handshakes would hold it anew.
        let mut wait = |cx: &mut Context<'_>, leaving| match leaving {
            true => Poll::Ready(None),
            false => turn.as_mut().poll(cx).map(Some),
        };
        let _turn = poll_fn(|cx| watch.poll(cx, &mut wait)).await?;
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
            inner.life.shook_hands(Instant::now());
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
