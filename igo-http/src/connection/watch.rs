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
    Connection, Inner,
    life::{Drain, Fate, Limit},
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
    /// Why there is a `drain`. With any cause but [`Limit::Drain`], it applies to this connection
    /// only. That is how one HTTP/2 connection is closed gracefully while the server keeps running.
    cause: Option<Limit>,
}

impl<'a> Watch<'a> {
    pub(crate) async fn new(connection: &'a Connection) -> Self {
        let waker = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
        connection.lock().task = waker;
        Self { connection, clock: None }
    }

    /// Polls `work`, and passes it whether the connection is draining. Fails when the connection
    /// times out or is cut. Until the connection is alerted, the overhead is one atomic load.
    #[inline]
    pub(crate) fn poll<T>(
        &mut self,
        cx: &mut Context<'_>,
        mut work: impl FnMut(&mut Context<'_>, bool) -> Poll<T>,
    ) -> Poll<Result<T, Limit>> {
        let connection = self.connection;
        let clock = if connection.is_alerted() { Some(self.clock()) } else { None };
        if clock.is_some() && connection.server.cut.is_cancelled() {
            return Poll::Ready(Err(Limit::Cut));
        }
        let is_draining = clock.as_ref().is_some_and(|clock| clock.drain.is_some());
        match (work(cx, is_draining), clock) {
            (Poll::Ready(outcome), _) => Poll::Ready(Ok(outcome)),
            (Poll::Pending, Some(clock)) => clock.poll_expiry(connection, cx).map(Err),
            (Poll::Pending, None) => Poll::Pending,
        }
    }

    /// Why the connection has been asked to close, if it has.
    pub(crate) fn drain_cause(&self) -> Option<Limit> {
        self.clock.as_ref()?.cause
    }

    /// Returns the clock, which from the server's drain on follows that drain.
    #[cold]
    fn clock(&mut self) -> &mut Clock {
        let clock = self.clock.get_or_insert_default();
        if let Some(&drain) = self.connection.server.drain()
            && clock.cause != Some(Limit::Drain)
        {
            clock.drain = Some(drain);
            clock.cause = Some(Limit::Drain);
            clock.due = Some(drain.began);
        }
        clock
    }
}

impl Clock {
    fn poll_expiry(&mut self, connection: &Connection, cx: &mut Context<'_>) -> Poll<Limit> {
        // If tokio's coop budget is used up, hyper may have yielded before starting a request that
        // it has already read, so the connection must not time out now.
        if coop::has_budget_remaining() && ready!(self.poll_fate(connection, cx)) == Fate::Close {
            return Poll::Ready(self.cause.unwrap_or_else(|| connection.lock().life.limit()));
        }
        // The state may have changed, so poll the work again before deciding anything.
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    fn poll_fate(&mut self, connection: &Connection, cx: &mut Context<'_>) -> Poll<Fate> {
        let inner = &mut *connection.lock();
        let now = Instant::now();
        let was_due = self.due.replace(now);
        if let (Some(drain), Some(was_due)) = (&mut self.drain, was_due) {
            inner.life.extend_for_late_poll(drain, was_due, now);
        }

        let timing = connection.server.timing(self.drain);
        let deadline = inner.life.deadline(&timing);
        let has_expired = deadline.is_some_and(|deadline| deadline <= now);
        let must_go = has_expired || inner.life.is_evicted();
        if must_go && inner.life.is_http2() && self.drain.is_none() {
            self.drain = Some(Drain::new(now, None).waiting(timing.idle_grace, Duration::ZERO));
            self.cause = Some(inner.life.limit());
            return Poll::Ready(Fate::Stay);
        }
        if has_expired {
            // Unsent handshake bytes are not a response, so we do not wait for them.
            let has_replied = !inner.slots.is_empty();
            let status = if has_replied && inner.transport.may_have_tail() {
                inner.transport.status_with_tail()
            } else {
                inner.transport.status()
            };
            return Poll::Ready(inner.life.expire(now, status, &timing));
        }

        let refusal = self.limit_streams(inner, now);
        let next = [deadline, refusal].into_iter().flatten().min();
        if !inner.life.must_read_more() {
            self.due = next;
        }
        let Some(next) = next else { return Poll::Pending };
        ready!(self.poll_alarm(next, cx));
        Poll::Ready(Fate::Stay)
    }

    /// Returns when a draining HTTP/2 connection will begin to refuse streams.
    fn limit_streams(&self, inner: &mut Inner, now: Instant) -> Option<Instant> {
        let drain = self.drain.as_ref()?;
        inner.life.limit_streams(now, drain, || inner.transport.status())
    }

    fn poll_alarm(&mut self, at: Instant, cx: &mut Context<'_>) -> Poll<()> {
        let alarm = self.alarm.get_or_insert_with(|| Box::pin(sleep_until(at)));
        alarm.as_mut().reset(at);
        alarm.as_mut().poll(cx)
    }
}
