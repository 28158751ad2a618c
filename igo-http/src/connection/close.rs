//! Closes a connection in a way that lets the client receive all of the last response.

use std::{
    future::poll_fn,
    mem,
    task::{Context, Poll, ready},
};

use igo_core::Stage;
use tokio::time::{Instant, sleep, timeout};

use super::{Connection, life::TAIL_POLL, watch::Watch};

impl Connection {
    /// Whether the staged close can be skipped: no response can be waiting in the kernel, and no
    /// more input is expected.
    pub(crate) fn may_close_at_once(&self, orderly: bool) -> bool {
        let inner = self.lock();
        let asked_to_close = || {
            orderly
                && !inner.had_body
                && self.server.app.stage() == Stage::Ready
                && inner.transport.status(false).unread == 0
        };
        !inner.upgraded
            && !inner.transport.may_have_tail()
            && (inner.peer_closed || asked_to_close())
    }

    /// Waits until the response has been sent, sends a FIN, and then reads until the client's FIN
    /// (RFC 9112, section 9.6). Closing a socket with unread input would send a reset, which
    /// discards the data that is still on its way to the client.
    pub(crate) async fn close_in_stages(&self) {
        poll_fn(|_| if self.lock().lent { Poll::Pending } else { Poll::Ready(()) }).await;
        if !self.wait_until_sent().await {
            return;
        }
        self.lock().life.sent_fin(Instant::now());
        self.alert();
        let (mut watch, mut has_sent_fin) = (Watch::new(self).await, false);
        let mut linger = |cx: &mut Context<'_>, _| {
            if !has_sent_fin {
                let inner = &mut *self.lock();
                has_sent_fin = ready!(inner.transport.poll_shutdown(cx)).is_ok();
                if inner.peer_closed || !has_sent_fin {
                    return Poll::Ready(());
                }
            }
            self.poll_discard_input(cx)
        };
        poll_fn(|cx| watch.poll(cx, &mut linger)).await;
    }

    pub(crate) fn close(&self) {
        let mut inner = self.lock();
        if !inner.life.is_idle() {
            inner.transport.withhold_close_notify();
        }
        inner.transport.close();
    }

    /// Waits until the kernel has sent all that was written. Returns `false` on a timeout.
    async fn wait_until_sent(&self) -> bool {
        let (server, began) = (&self.server, Instant::now());
        let mut undelivered = 0;
        while self.lock().transport.status(true).unsent {
            {
                let inner = &mut *self.lock();
                let before = mem::replace(&mut undelivered, inner.transport.undelivered());
                if undelivered < before {
                    inner.tail_limit = inner.tail_limit.map(|_| server.wait_limit());
                }
                let limit = match server.drain() {
                    Some(drain) => inner.tail_limit.map(|limit| drain.bound(limit)),
                    // Outside a drain the kernel can finish sending after we close, since the host
                    // is not going away.
                    None => Some(began + server.settings.idle_timeout),
                };
                if limit.is_some_and(|limit| Instant::now() >= limit) {
                    return false;
                }
                inner.life.found_tail(Instant::now());
            }
            if timeout(TAIL_POLL, poll_fn(|cx| self.poll_discard_input(cx))).await.is_ok() {
                sleep(TAIL_POLL).await;
            }
            self.lock().life.reply_left(Instant::now());
        }
        true
    }

    fn poll_discard_input(&self, cx: &mut Context<'_>) -> Poll<()> {
        while ready!(self.poll_input(cx, |_| ())) {}
        Poll::Ready(())
    }
}
