//! Holds a connection to the deadlines of its life.

use std::{
    future::poll_fn,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use tokio::{
    task::coop,
    time::{Instant, Sleep, sleep_until},
};

use super::{
    Connection,
    life::{Drain, Fate},
};

pub(crate) struct Watch<'a> {
    connection: &'a Connection,
    /// Made at the first alert.
    clock: Option<Box<Clock>>,
}

#[derive(Default)]
struct Clock {
    alarm: Option<Pin<Box<Sleep>>>,
    /// When the task should be polled next, at the latest.
    due: Option<Instant>,
    /// The drain as it applies to this connection, which our own lateness postpones.
    drain: Option<Drain>,
    /// That drain is this connection's alone: it is how HTTP/2 closes while the server goes on.
    retiring: bool,
}

impl<'a> Watch<'a> {
    pub(crate) async fn new(connection: &'a Connection) -> Self {
        connection.lock().task = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
        Self { connection, clock: None }
    }

    /// Polls `work`, which is told whether the connection is on its way out. Gives `None` when the
    /// connection expires or is cut. Until it is alerted, all of this costs one atomic load.
    #[inline]
    pub(crate) fn poll<T>(
        &mut self,
        cx: &mut Context<'_>,
        mut work: impl FnMut(&mut Context<'_>, bool) -> Poll<T>,
    ) -> Poll<Option<T>> {
        let connection = self.connection;
        let mut clock = connection.is_alerted().then(|| self.clock());
        if clock.is_some() && connection.server.cut.is_cancelled() {
            return Poll::Ready(None);
        }
        match (work(cx, clock.as_ref().is_some_and(|it| it.drain.is_some())), &mut clock) {
            (Poll::Pending, Some(clock)) => clock.poll_expiry(connection, cx).map(|()| None),
            (outcome, _) => outcome.map(Some),
        }
    }

    #[cold]
    fn clock(&mut self) -> &mut Clock {
        let clock = self.clock.get_or_insert_default();
        if let Some(&drain) = self.connection.server.drain()
            && (clock.drain.is_none() || clock.retiring)
        {
            (clock.drain, clock.due, clock.retiring) = (Some(drain), Some(drain.began), false);
        }
        clock
    }
}

impl Clock {
    fn poll_expiry(&mut self, connection: &Connection, cx: &mut Context<'_>) -> Poll<()> {
        // Without budget, hyper may have stopped short of a request that it has already read.
        if coop::has_budget_remaining() && ready!(self.poll_fate(connection, cx)) == Fate::Close {
            return Poll::Ready(());
        }
        // Something has changed, and the work gets to see it first.
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    fn poll_fate(&mut self, connection: &Connection, cx: &mut Context<'_>) -> Poll<Fate> {
        let (inner, now) = (&mut *connection.lock(), Instant::now());
        if let (Some(drain), Some(due)) = (&mut self.drain, self.due.replace(now)) {
            inner.life.excuse_lateness(drain, due, now);
        }
        let timing = connection.server.timing(self.drain);
        let deadline = inner.life.deadline(&timing);
        let has_expired = deadline.is_some_and(|deadline| deadline <= now);
        if inner.life.is_http2() && self.drain.is_none() && (has_expired || inner.life.is_evicted())
        {
            self.drain = Some(Drain::new(now, None).waiting(timing.idle_grace, Duration::ZERO));
            self.retiring = true;
            return Poll::Ready(Fate::Stay);
        }
        if has_expired {
            // What a handshake has left in the kernel is no reply, and nothing to wait for.
            let has_replied = !inner.slots.is_empty();
            let look = inner.transport.look(has_replied && inner.transport.may_have_tail());
            return Poll::Ready(inner.life.expire(now, look, &timing));
        }

        let look = || inner.transport.look(false);
        let refusal = self.drain.and_then(|drain| inner.life.limit_streams(now, &drain, look));
        let next = deadline.into_iter().chain(refusal).min();
        if !inner.life.owes_a_read() {
            self.due = next;
        }
        let Some(next) = next else { return Poll::Pending };
        let alarm = self.alarm.get_or_insert_with(|| Box::pin(sleep_until(next)));
        alarm.as_mut().reset(next);
        alarm.as_mut().poll(cx).map(|()| Fate::Stay)
    }
}
