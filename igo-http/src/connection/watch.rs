//! Enforces a connection's deadlines from within its task.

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
    /// Created when the connection is first alerted.
    clock: Option<Box<Clock>>,
}

#[derive(Default)]
struct Clock {
    alarm: Option<Pin<Box<Sleep>>>,
    /// When the task should be polled next, at the latest.
    due: Option<Instant>,
    /// This connection's copy of the drain. It is postponed when the task is polled late.
    drain: Option<Drain>,
    /// Whether `drain` applies to this connection only. That is how one HTTP/2 connection is closed
    /// gracefully while the server keeps running.
    retiring: bool,
}

impl<'a> Watch<'a> {
    pub(crate) async fn new(connection: &'a Connection) -> Self {
        connection.lock().task = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
        Self { connection, clock: None }
    }

    /// Polls `work`, and passes it whether the connection is draining. Returns `None` when the
    /// connection times out or is cut. Until the connection is alerted, the overhead is one atomic
    /// load.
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
        // If tokio's coop budget is used up, hyper may have yielded before starting a request that
        // it has already read, so the connection must not time out now.
        if coop::has_budget_remaining() && ready!(self.poll_fate(connection, cx)) == Fate::Close {
            return Poll::Ready(());
        }
        // The state may have changed, so poll the work again before deciding anything.
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    fn poll_fate(&mut self, connection: &Connection, cx: &mut Context<'_>) -> Poll<Fate> {
        let (inner, now) = (&mut *connection.lock(), Instant::now());
        if let (Some(drain), Some(due)) = (&mut self.drain, self.due.replace(now)) {
            inner.life.extend_for_late_poll(drain, due, now);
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
            // Unsent handshake bytes are not a response, so we do not wait for them.
            let has_replied = !inner.slots.is_empty();
            let status = inner.transport.status(has_replied && inner.transport.may_have_tail());
            return Poll::Ready(inner.life.expire(now, status, &timing));
        }

        let status = || inner.transport.status(false);
        let refusal = self.drain.and_then(|drain| inner.life.limit_streams(now, &drain, status));
        let next = deadline.into_iter().chain(refusal).min();
        if !inner.life.must_read_more() {
            self.due = next;
        }
        let Some(next) = next else { return Poll::Pending };
        let alarm = self.alarm.get_or_insert_with(|| Box::pin(sleep_until(next)));
        alarm.as_mut().reset(next);
        alarm.as_mut().poll(cx).map(|()| Fate::Stay)
    }
}
