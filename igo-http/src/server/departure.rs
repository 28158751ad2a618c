//! Noticing that an HTTP/1 client has gone while its request is being worked on.
//!
//! hyper can do this itself, but only by reading. The request still refers to the read buffer then,
//! so every request would allocate a new one. A peek needs none.

use std::{
    mem::MaybeUninit,
    task::{Context, Poll, ready},
};

use tokio::{io::ReadBuf, sync::OwnedSemaphorePermit};

use super::{Connection, life::State};

#[derive(Default)]
pub(super) struct Departure {
    /// Counts a handler that runs on without its client, and on this connection.
    permit: Option<OwnedSemaphorePermit>,
}

impl Departure {
    /// Resolves when the client has gone, and the connection should follow.
    #[inline(always)]
    pub(super) fn poll(&mut self, connection: &Connection, cx: &mut Context<'_>) -> Poll<()> {
        let mut inner = connection.lock();
        if !matches!(inner.life.state, State::Working { .. }) {
            return Poll::Pending;
        }
        if let (false, Some(stream)) = (inner.peer_closed, &inner.stream) {
            let mut byte = [MaybeUninit::uninit()];
            // Input that hyper has yet to ask for hides whatever follows it.
            if let Ok(1) = ready!(stream.poll_peek(cx, &mut ReadBuf::uninit(&mut byte))) {
                return Poll::Pending;
            }
            inner.peer_closed = true;
        }
        // hyper may hold the end of the body, without which the handler could not run to its end.
        if inner.feeds_handler && self.permit.is_none() {
            self.permit = connection.server.detached.clone().try_acquire_owned().ok();
        }
        if inner.feeds_handler && self.permit.is_some() { Poll::Pending } else { Poll::Ready(()) }
    }
}
