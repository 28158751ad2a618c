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

use super::{Connection, Inner, ServerState, UnsafeRequest, life::State, transport::Transport};

/// How often to check for a reset. After the FIN, tokio has no readiness event left to report it.
const RESET_POLL: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(crate) struct Departure {
    half_closed: Option<Box<HalfClosed>>,
}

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
        if !inner.peer_closed && matches!(ready!(inner.transport.poll_has_input(cx)), Ok(true)) {
            return Poll::Pending;
        }
        inner.peer_closed = true;
        ready!(self.poll_after_fin(&connection.server, &inner, cx));
        Poll::Ready(Pause::Departed)
    }

    /// Resolves once the client counts as disconnected.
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
        let half_closed = self.half_closed.get_or_insert_with(|| HalfClosed::new(&inner.transport));
        if inner.unsafe_request == UnsafeRequest::Running {
            half_closed.poll_running(server)
        } else {
            half_closed.poll_answered(server, &inner.transport, cx)
        }
    }
}

impl HalfClosed {
    fn new(transport: &Transport) -> Box<Self> {
        Box::new(Self {
            permit: None,
            written: transport.written(),
            give_up_at: None,
            timer: Box::pin(sleep(RESET_POLL)),
        })
    }

    /// The handler may go on if there is a permit for it.
    fn poll_running(&mut self, server: &ServerState) -> Poll<()> {
        if self.permit.is_none() {
            self.permit = server.detached.clone().try_acquire_owned().ok();
        }
        if self.permit.is_some() { Poll::Pending } else { Poll::Ready(()) }
    }

    /// The response's body may go on until the client answers with a reset. If nothing is written
    /// that could provoke one, we give up after a while.
    fn poll_answered(
        &mut self,
        server: &ServerState,
        transport: &Transport,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        self.permit = None;
        let now = Instant::now();
        let mut next_check = now + RESET_POLL;
        let may_provoke_reset = transport.written() > self.written || transport.undelivered() > 0;
        if !may_provoke_reset {
            let give_up_at = *self.give_up_at.get_or_insert_with(|| server.wait_limit());
            if give_up_at <= now {
                return Poll::Ready(());
            }
            next_check = next_check.min(give_up_at);
        }
        if transport.status().broken {
            return Poll::Ready(());
        }

        self.timer.as_mut().reset(next_check);
        if self.timer.as_mut().poll(cx).is_ready() {
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    }
}
