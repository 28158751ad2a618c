//! WebSockets that a drain closes and waits for.

use std::{
    fmt,
    future::poll_fn,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, Waker, ready},
};

use axum::{
    Error,
    extract::{
        FromRequestParts,
        ws::{
            self, CloseCode, CloseFrame, Message, close_code, rejection::WebSocketUpgradeRejection,
        },
    },
    response::Response,
};
use futures_util::{Sink, SinkExt, Stream, StreamExt};
use hyper::http::request::Parts;
use parking_lot::Mutex;
use tokio::{
    sync::watch,
    time::{sleep_until, timeout_at},
};

use crate::connection::{CURRENT, Connection};

/// Use this in place of axum's extractor of the same name, whose sockets know nothing of a drain.
///
/// When the drain begins, the handler first gets 2 s to answer a message that it has already
/// received. Then igo sends the client close code 1001 and `send` starts to fail. `recv` returns
/// `None` once the client has closed too, or after another 2 s. The drain waits for the handler
/// before `on_shutdown` runs. The exception is a handler that has never read from the socket: it
/// cannot be working on a client's message, so it is dropped when those 2 s have passed.
///
/// After `recv` has failed on a bad frame, the close code says why: 1009 for a message that is too
/// large, 1007 for text that is not UTF-8, and 1002 for anything else.
///
/// ```
/// use igo_http::{WebSocketUpgrade, axum::response::Response};
///
/// async fn echo(upgrade: WebSocketUpgrade) -> Response {
///     upgrade.on_upgrade(async |mut socket| {
///         while let Some(Ok(message)) = socket.recv().await {
///             if socket.send(message).await.is_err() {
///                 break;
///             }
///         }
///     })
/// }
/// ```
pub struct WebSocketUpgrade {
    inner: ws::WebSocketUpgrade,
    connection: Option<Arc<Connection>>,
}

impl<S: Send + Sync> FromRequestParts<S> for WebSocketUpgrade {
    type Rejection = WebSocketUpgradeRejection;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Self::Rejection> {
        let inner = ws::WebSocketUpgrade::from_request_parts(parts, state).await?;
        Ok(Self { inner, connection: CURRENT.try_with(Arc::clone).ok() })
    }
}

impl WebSocketUpgrade {
    /// Sets subprotocols, size limits and the like, with axum's own methods.
    #[must_use]
    pub fn configure(
        self,
        with: impl FnOnce(ws::WebSocketUpgrade) -> ws::WebSocketUpgrade,
    ) -> Self {
        Self { inner: with(self.inner), ..self }
    }

    /// Returns the response that completes the handshake, and runs `handler` on the socket.
    pub fn on_upgrade<F, Fut>(self, handler: F) -> Response
    where
        F: FnOnce(WebSocket) -> Fut + Send + 'static,
        Fut: Future<Output = ()> + Send + 'static,
    {
        // axum spawns this as an untracked task. The drain still waits for it, because it holds a
        // reference to the connection.
        self.inner.on_upgrade(async move |socket| {
            let (reading, watched) = watch::channel(Reading::Never);
            let (reader, writer) = (Waker::noop().clone(), Waker::noop().clone());
            let shared =
                Shared { socket, close_state: CloseState::No, fault: None, reader, writer };
            let shared = Arc::new(Mutex::new(shared));
            let handler = handler(WebSocket { shared: shared.clone(), reading });
            let Some(connection) = self.connection else { return handler.await };

            let handled = async {
                let (abandon, abandoned) = tokio::sync::oneshot::channel();
                let handler = async {
                    tokio::select! {
                        () = handler => {}
                        Ok(()) = abandoned => {}
                    }
                };
                let closer = async {
                    if close_on_drain_or_drop(shared, watched, &connection).await == Reading::Never
                    {
                        let _has_ended = abandon.send(());
                    }
                };
                tokio::join!(handler, closer);
            };
            connection.server.cut.run_until_cancelled(handled).await;
        })
    }
}

/// An open WebSocket: a `Stream` and a `Sink` of axum's messages, so it can be split.
pub struct WebSocket {
    shared: Arc<Mutex<Shared>>,
    /// Dropping this tells [`close_on_drain_or_drop`] that the handler is done with the socket.
    reading: watch::Sender<Reading>,
}

struct Shared {
    socket: ws::WebSocket,
    close_state: CloseState,
    /// The close code to send after a bad frame from the client.
    fault: Option<CloseCode>,
    reader: Waker,
    writer: Waker,
}

#[derive(Clone, Copy, PartialEq)]
enum CloseState {
    No,
    CloseSent,
    Over,
}

#[derive(Clone, Copy, PartialEq)]
enum Reading {
    Never,
    Waiting,
    MessageInHand,
}

/// Closes the socket when the drain begins or the handler drops it. Returns the handler's reading
/// state if it still holds the socket at the end, and `Reading::Waiting` otherwise.
async fn close_on_drain_or_drop(
    shared: Arc<Mutex<Shared>>,
    mut reading: watch::Receiver<Reading>,
    connection: &Connection,
) -> Reading {
    let draining = &connection.server.draining;
    let mut released = reading.clone();
    let mut released = async || drop(released.wait_for(|_| false).await);
    draining.run_until_cancelled(released()).await;
    let answered = reading.wait_for(|now| *now != Reading::MessageInHand);
    drop(timeout_at(connection.server.wait_limit(), answered).await);

    let deadline = connection.server.wait_limit();
    connection.limit_tail(deadline);
    let usual = if draining.is_cancelled() { close_code::AWAY } else { close_code::NORMAL };
    let code = shared.lock().fault.unwrap_or(usual);
    let mut close = Some(Message::Close(Some(CloseFrame { code, reason: "".into() })));
    shared.lock().advance(CloseState::CloseSent);
    let send_close = poll_fn(|cx| {
        let socket = &mut shared.lock().socket;
        if close.is_some() {
            ready!(socket.poll_ready_unpin(cx))?;
            // This fails if the client has closed first, and then the flush sends our answer.
            drop(close.take().map(|close| socket.start_send_unpin(close)));
        }
        socket.poll_flush_unpin(cx)
    });
    drop(timeout_at(deadline, send_close).await);

    tokio::select! {
        () = released() => return Reading::Waiting,
        () = sleep_until(deadline) => shared.lock().advance(CloseState::Over),
    }
    *reading.borrow()
}

/// RFC 6455, section 7.4.1.
fn close_code_for(error: &Error) -> CloseCode {
    match std::error::Error::source(error).and_then(|source| source.downcast_ref()) {
        Some(tungstenite::Error::Capacity(_)) => close_code::SIZE,
        Some(tungstenite::Error::Utf8(_)) => close_code::INVALID,
        _ => close_code::PROTOCOL,
    }
}

impl Shared {
    fn advance(&mut self, close_state: CloseState) {
        self.close_state = close_state;
        self.reader.wake_by_ref();
        self.writer.wake_by_ref();
    }

    fn sink(&mut self) -> Result<&mut ws::WebSocket, Error> {
        match self.close_state {
            CloseState::No => Ok(&mut self.socket),
            _ => Err(Error::new("the WebSocket is closed: the application is shutting down")),
        }
    }
}

impl WebSocket {
    /// Returns the next message, or `None` once the socket has closed.
    ///
    /// # Cancel safety
    ///
    /// This method is cancel safe: dropping the future loses no message.
    pub async fn recv(&mut self) -> Option<Result<Message, Error>> {
        self.next().await
    }

    /// Sends a message.
    ///
    /// # Errors
    ///
    /// Fails once either side has begun to close.
    pub async fn send(&mut self, message: Message) -> Result<(), Error> {
        SinkExt::send(self, message).await
    }

    fn poll_sink(
        &self,
        cx: &mut Context<'_>,
        poll: fn(&mut ws::WebSocket, &mut Context<'_>) -> Poll<Result<(), Error>>,
    ) -> Poll<Result<(), Error>> {
        let mut shared = self.shared.lock();
        shared.writer.clone_from(cx.waker());
        poll(shared.sink()?, cx)
    }
}

impl Stream for WebSocket {
    type Item = Result<Message, Error>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let mut shared = self.shared.lock();
        if shared.close_state == CloseState::Over {
            return Poll::Ready(None);
        }
        shared.reader.clone_from(cx.waker());
        let polled = shared.socket.poll_next_unpin(cx);
        if let Poll::Ready(Some(Err(error))) = &polled {
            shared.fault = Some(close_code_for(error));
        }
        let in_hand =
            matches!(polled, Poll::Ready(Some(Ok(Message::Text(_) | Message::Binary(_)))));
        let now = if in_hand { Reading::MessageInHand } else { Reading::Waiting };
        self.reading.send_if_modified(|reading| std::mem::replace(reading, now) != now);
        polled
    }
}

impl Sink<Message> for WebSocket {
    type Error = Error;

    fn poll_ready(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.poll_sink(cx, SinkExt::poll_ready_unpin)
    }

    fn start_send(self: Pin<&mut Self>, message: Message) -> Result<(), Error> {
        self.shared.lock().sink()?.start_send_unpin(message)
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.poll_sink(cx, SinkExt::poll_flush_unpin)
    }

    fn poll_close(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.poll_sink(cx, SinkExt::poll_close_unpin)
    }
}

impl fmt::Debug for WebSocketUpgrade {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}

impl fmt::Debug for WebSocket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WebSocket").finish_non_exhaustive()
    }
}
