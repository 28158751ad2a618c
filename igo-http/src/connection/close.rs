//! Closes a connection in a way that lets the client receive all of the last response.

use std::{
    future::poll_fn,
    task::{Context, Poll, ready},
};

use igo_core::Stage;
use tokio::time::{Instant, sleep, timeout};

use super::{Connection, ending::Ending, life::TAIL_POLL, watch::Watch};

impl Connection {
    /// Whether a response may still be waiting in the kernel, or more input may arrive. Otherwise
    /// the connection can be closed at once.
    pub(crate) fn needs_staged_close(&self, ending: &Ending) -> bool {
        // Before a limit expires, `Watch` has done the waiting that the limit allows.
        if matches!(ending, Ending::Expired(_) | Ending::HandshakeFailed(_)) {
            return false;
        }
        let inner = self.lock();
        if inner.upgraded || inner.transport.may_have_tail() {
            return true;
        }
        if inner.peer_closed {
            return false;
        }
        let asked_to_close = ending.is_orderly()
            && !inner.had_body
            && self.server.app.stage() == Stage::Ready
            && inner.transport.status().unread == 0;
        !asked_to_close
    }

    /// Waits until the response has been sent, sends a FIN, and then reads until the client's FIN
    /// (RFC 9112, section 9.6). Closing a socket with unread input would send a reset, which
    /// discards the data that is still on its way to the client.
    pub(crate) async fn close_in_stages(&self) {
        self.socket_returned().await;
        if self.wait_until_sent().await {
            self.linger().await;
        }
    }

    pub(crate) fn close(&self) {
        let mut inner = self.lock();
        if !inner.life.is_idle() {
            inner.transport.withhold_close_notify();
        }
        inner.transport.close();
    }

    /// Resolves once the owner of an upgraded socket has dropped it, which wakes this task.
    async fn socket_returned(&self) {
        poll_fn(|_| if self.lock().lent { Poll::Pending } else { Poll::Ready(()) }).await;
    }

    /// Waits until the kernel has sent all that was written. Returns `false` on a timeout.
    async fn wait_until_sent(&self) -> bool {
        let began = Instant::now();
        let mut last_undelivered = 0;
        while self.lock().transport.status_with_tail().unsent {
            let undelivered = self.lock().transport.undelivered();
            if undelivered < last_undelivered {
                self.renew_tail_limit();
            }
            last_undelivered = undelivered;
            if self.tail_deadline(began).is_some_and(|deadline| Instant::now() >= deadline) {
                return false;
            }

            self.lock().life.found_tail(Instant::now());
            let discarding = poll_fn(|cx| self.poll_discard_input(cx));
            let input_has_ended = timeout(TAIL_POLL, discarding).await.is_ok();
            if input_has_ended {
                sleep(TAIL_POLL).await;
            }
            self.lock().life.reply_left(Instant::now());
        }
        true
    }

    /// Gives more time to a peer that is still reading.
    fn renew_tail_limit(&self) {
        if let Some(limit) = &mut self.lock().tail_limit {
            *limit = self.server.wait_limit();
        }
    }

    /// When to stop a wait for unsent bytes that has gone on since `began`.
    fn tail_deadline(&self, began: Instant) -> Option<Instant> {
        match self.server.drain() {
            Some(drain) => self.lock().tail_limit.map(|limit| drain.bound(limit)),
            // Outside a drain the kernel can finish sending after we close, since the host is not
            // going away.
            None => Some(began + self.server.settings.idle_timeout),
        }
    }

    /// Sends our FIN, and discards input until the client's FIN or a timeout.
    async fn linger(&self) {
        self.lock().life.sent_fin(Instant::now());
        self.alert();
        let mut watch = Watch::new(self).await;
        let mut has_sent_fin = false;
        let mut poll_linger = |cx: &mut Context<'_>, _| {
            if !has_sent_fin {
                let mut inner = self.lock();
                let shutdown = ready!(inner.transport.poll_shutdown(cx));
                if shutdown.is_err() || inner.peer_closed {
                    return Poll::Ready(());
                }
                has_sent_fin = true;
            }
            self.poll_discard_input(cx)
        };
        // The connection is closed next, whether or not the client's FIN came in time.
        let _ = poll_fn(|cx| watch.poll(cx, &mut poll_linger)).await;
    }

    /// Resolves once the peer will send no more.
    fn poll_discard_input(&self, cx: &mut Context<'_>) -> Poll<()> {
        while ready!(self.poll_input(cx, |_| ())) {}
        Poll::Ready(())
    }
}
