//! Detects that an HTTP/1 client has disconnected while its request is being handled.
//!
//! hyper can detect this itself, but only by reading. The request still refers to the read buffer
//! at that point, so every request would allocate a new buffer. A peek needs no buffer.
//!
//! A client that has disconnected and one that has only closed its sending half both send a FIN. We
//! can tell them apart only by writing: the disconnected client then answers with a reset.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use tokio::{
    sync::OwnedSemaphorePermit,
    time::{Instant, Sleep, sleep},
};

use super::{Connection, Inner, ServerState, UnsafeRequest, life::State};

/// How often to check for a reset. After the FIN, tokio has no readiness event left to report it.
const RESET_POLL: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(crate) struct Departure(Option<Box<HalfClosed>>);

/// A connection that stays open after the client's FIN, for the reply to an unsafe method.
struct HalfClosed {
    /// Counts the handler against `http.max_detached`, since its client may have disconnected.
    permit: Option<OwnedSemaphorePermit>,
    /// How many bytes had been written when the FIN was seen.
    written: u64,
    /// When to abandon a streamed response, unless more of it has been written since the FIN.
    give_up_at: Option<Instant>,
    timer: Pin<Box<Sleep>>,
}

/// The reason to stop polling hyper before it has finished.
pub(crate) enum Pause {
    /// The client has disconnected, and the connection should be closed.
    Departed,
    /// The connection is idle and is now parked, so hyper's state can be freed.
    Parked,
}

impl Departure {
    /// Call this whenever hyper is pending.
    #[inline(always)]
    pub(crate) fn poll(&mut self, connection: &Connection, cx: &mut Context<'_>) -> Poll<Pause> {
        let mut inner = connection.lock();
        if !matches!(inner.life.state(), State::Working { .. }) {
            return if inner.life.park() { Poll::Ready(Pause::Parked) } else { Poll::Pending };
        }
        // A peek cannot see a FIN behind input that hyper has not read yet.
        if !inner.peer_closed && ready!(inner.transport.poll_has_input(cx)).unwrap_or(false) {
            return Poll::Pending;
        }
        inner.peer_closed = true;
        self.poll_after_fin(&connection.server, &inner, cx).map(|()| Pause::Departed)
    }

    #[cold]
    fn poll_after_fin(
        &mut self,
        server: &ServerState,
        inner: &Inner,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        if inner.unsafe_request == UnsafeRequest::None {
            return Poll::Ready(());
        }
        let this = self.0.get_or_insert_with(|| {
            let (written, timer) = (inner.transport.written(), Box::pin(sleep(RESET_POLL)));
            Box::new(HalfClosed { permit: None, written, give_up_at: None, timer })
        });
        if inner.unsafe_request == UnsafeRequest::Running {
            let acquire = || server.detached.clone().try_acquire_owned().ok();
            this.permit = this.permit.take().or_else(acquire);
            return if this.permit.is_some() { Poll::Pending } else { Poll::Ready(()) };
        }

        this.permit = None;
        let is_read = inner.transport.written() > this.written || inner.transport.undelivered() > 0;
        let now = Instant::now();
        let give_up_at = (!is_read).then(|| *this.give_up_at.get_or_insert(server.wait_limit()));
        if give_up_at.is_some_and(|at| at <= now) || inner.transport.status(false).broken {
            return Poll::Ready(());
        }
        let next = give_up_at.map_or(now + RESET_POLL, |at| at.min(now + RESET_POLL));
        this.timer.as_mut().reset(next);
        if this.timer.as_mut().poll(cx).is_ready() {
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    }
}
