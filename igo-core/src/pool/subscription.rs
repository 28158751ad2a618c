//! Messages that a server pushes, on a connection that is reopened whenever it breaks.

use std::{
    fmt,
    pin::{Pin, pin},
    task::{Context, Poll},
    time::Duration,
};

use bb8::ManageConnection;
use futures_util::{Stream, StreamExt};
use tokio::{sync::mpsc, time::sleep};

use super::Pool;
use crate::{Result, Stage, isolation::unless};

/// How many messages may wait for the reader.
const BACKLOG: usize = 4096;
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(2);

/// An item that a [`Subscription`] yields. A reader has to handle both kinds, and no more will be
/// added.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Delivery<T> {
    /// One message.
    Message(T),
    /// Messages before this point may have been lost, because the connection broke or the reader
    /// was 4,096 messages behind. The subscription works again, so reload the current state now.
    Missed,
}

/// A stream of a channel's messages. It ends when the drain begins. Dropping it closes its connection.
pub struct Subscription<T>(mpsc::Receiver<Delivery<T>>);

impl<T> Subscription<T> {
    /// Returns the next delivery, or `None` once the drain has begun and the backlog has been read.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future loses no delivery.
    pub async fn recv(&mut self) -> Option<Delivery<T>> {
        self.0.recv().await
    }
}

/// Starts the task that feeds a subscription, until the drain begins or the subscription is dropped.
pub(super) fn start<M, S, Fut>(
    pool: Pool<M>,
    mut first: Option<S>,
    reconnect: impl Fn(Pool<M>) -> Fut + Send + Sync + 'static,
) -> Subscription<S::Item>
where
    M: ManageConnection,
    S: Stream<Item: Send> + Send + 'static,
    Fut: Future<Output = Result<S>> + Send,
{
    let (sender, receiver) = mpsc::channel(BACKLOG);
    let socket = pool.shared.sockets.hold();
    let runtime = pool.shared.app.life.runtime().clone();
    runtime.spawn(async move {
        let _socket = socket;
        let following = async {
            loop {
                let has_gap = first.is_none();
                let stream = match first.take() {
                    Some(stream) => stream,
                    None => pool.until_connected(&reconnect).await,
                };
                unless(pool.shared.retired.notified(), forward(stream, has_gap, &sender)).await;
            }
        };
        tokio::select! {
            biased;
            () = pool.shared.app.reached(Stage::Draining) => {}
            () = sender.closed() => {}
            () = following => {}
        }
    });
    Subscription(receiver)
}

impl<M: ManageConnection> Pool<M> {
    async fn until_connected<S, Fut>(&self, connect: &(impl Fn(Self) -> Fut + Sync)) -> S
    where
        Fut: Future<Output = Result<S>>,
    {
        let mut wait = FIRST_RETRY;
        loop {
            sleep(wait).await;
            match connect(self.clone()).await {
                Ok(stream) => return stream,
                Err(error) => {
                    tracing::debug!(target: "igo", "{} cannot subscribe: {error:#}", self.label());
                }
            }
            wait = LONGEST_RETRY.min(2 * wait);
        }
    }
}

/// Forwards `stream` to its end. It never waits for the reader, so a slow reader cannot hold up the
/// server. Messages that do not fit are dropped, and reported as `Delivery::Missed`.
async fn forward<S: Stream>(stream: S, mut has_gap: bool, to: &mpsc::Sender<Delivery<S::Item>>) {
    let mut stream = pin!(stream);
    loop {
        tokio::select! {
            biased;
            Ok(room) = to.reserve(), if has_gap => {
                room.send(Delivery::Missed);
                has_gap = false;
            }
            message = stream.next() => match message {
                Some(_) if has_gap => {}
                Some(message) => has_gap = to.try_send(Delivery::Message(message)).is_err(),
                None => return,
            },
        }
    }
}

impl<T> Stream for Subscription<T> {
    type Item = Delivery<T>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_recv(cx)
    }
}

impl<T> fmt::Debug for Subscription<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscription").finish_non_exhaustive()
    }
}
