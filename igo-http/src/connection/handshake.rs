//! The TLS handshake, which counts as part of the first request's head.

use std::{
    future::poll_fn,
    io::{self, ErrorKind},
    pin::pin,
    task::{Context, Poll, ready},
};

use tokio::time::Instant;

use super::{Connection, ending::Ending, watch::Watch};
use crate::tls::Tls;

impl Connection {
    /// Performs the handshake, or returns how the connection ended instead.
    pub(crate) async fn tls_handshake(
        &self,
        tls: &Tls,
        watch: &mut Watch<'_>,
    ) -> Result<(), Ending> {
        // Wait for input first, so that a silent client uses neither a permit nor a session's
        // memory.
        let first_byte = poll_fn(|cx| watch.poll(cx, |cx, _| self.poll_first_byte(cx))).await?;
        first_byte.map_err(Ending::HandshakeFailed)?;

        // During a drain, connections do not wait for a permit. Otherwise each batch of stalled
        // handshakes would extend the drain again.
        let mut acquire = pin!(tls.handshake_permits().acquire());
        let mut poll_permit = |cx: &mut Context<'_>, is_draining| {
            if is_draining { Poll::Ready(None) } else { acquire.as_mut().poll(cx).map(Some) }
        };
        let _permit = poll_fn(|cx| watch.poll(cx, &mut poll_permit)).await?;

        self.lock().transport.secure(tls);
        let handshake = poll_fn(|cx| watch.poll(cx, |cx, _| self.poll_handshake(cx))).await?;
        handshake.map_err(Ending::HandshakeFailed)
    }

    fn poll_first_byte(&self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let has_input = ready!(self.lock().transport.poll_has_input(cx))?;
        Poll::Ready(if has_input { Ok(()) } else { Err(ErrorKind::UnexpectedEof.into()) })
    }

    fn poll_handshake(&self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut inner = self.lock();
        let polled = inner.transport.poll_handshake(cx);
        let received = inner.transport.take_received();
        if received > 0 {
            inner.life.received(received, Instant::now());
        }
        ready!(polled)?;
        inner.life.handshake_completed(Instant::now());
        Poll::Ready(Ok(()))
    }

    #[cfg(feature = "tls")]
    pub(crate) fn peer_certificates(
        &self,
    ) -> Option<Vec<rustls::pki_types::CertificateDer<'static>>> {
        match &self.lock().transport {
            super::Transport::Secure(session) => Some(session.peer_certificates()?.to_vec()),
            super::Transport::Clear(_) => None,
        }
    }
}
