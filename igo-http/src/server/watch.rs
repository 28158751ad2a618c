//! Holds a connection to the deadlines of its life.

use std::{
    future::poll_fn,
    pin::Pin,
    task::{Context, Poll, ready},
};

use tokio::time::{Instant, Sleep, sleep_until};

use super::{
    Connection, kernel,
    life::{Drain, Fate, Timing},
};

pub(super) struct Watch<'a> {
    connection: &'a Connection,
    alarm: Option<Pin<Box<Sleep>>>,
    /// An HTTP/2 connection that has been idle for too long leaves as it would in a drain.
    retiring: Option<Box<Drain>>,
}

impl<'a> Watch<'a> {
    pub(super) async fn new(connection: &'a Connection) -> Self {
        connection.lock().task = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
        Self { connection, alarm: None, retiring: None }
    }

    /// Polls `work`, which is told whether the connection is on its way out. Gives `None` when the
    /// connection expires or is cut. Until it is alerted, all of this costs one atomic load.
    #[inline]
    pub(super) fn poll<T>(
        &mut self,
        cx: &mut Context<'_>,
        mut work: impl FnMut(&mut Context<'_>, bool) -> Poll<T>,
    ) -> Poll<Option<T>> {
        let alerted = self.connection.is_alerted();
        if alerted && self.connection.server.cut.is_cancelled() {
            return Poll::Ready(None);
        }
        match work(cx, alerted && self.timing().drain.is_some()) {
            Poll::Pending if alerted => self.poll_expiry(cx).map(|()| None),
            outcome => outcome.map(Some),
        }
    }

    fn timing(&self) -> Timing {
        let timing = self.connection.server.timing();
        Timing { drain: timing.drain.or(self.retiring.as_deref().copied()), ..timing }
    }

    fn poll_expiry(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let (timing, now) = (self.timing(), Instant::now());
        let inner = &mut *self.connection.lock();
        let Some(deadline) = inner.life.deadline(&timing) else { return Poll::Pending };
        if deadline > now {
            let alarm = self.alarm.get_or_insert_with(|| Box::pin(sleep_until(deadline)));
            alarm.as_mut().reset(deadline);
            ready!(alarm.as_mut().poll(cx));
        } else if inner.life.http2 && timing.drain.is_none() {
            self.retiring = Some(Box::new(Drain::new(now, None)));
        } else {
            let look = inner.stream.as_ref().map(|it| kernel::look(it, inner.may_have_tail()));
            if inner.life.expire(now, look.unwrap_or_default(), &timing) == Fate::Close {
                return Poll::Ready(());
            }
        }
        // Something has changed, and the work gets to see it first.
        cx.waker().wake_by_ref();
        Poll::Pending
    }
}
