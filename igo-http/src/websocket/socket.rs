//! The handler's end of a WebSocket.

use std::{
    error::Error as _,
    fmt, mem,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, Waker},
};

use axum::{
    Error,
    extract::ws::{self, CloseCode, Message, close_code},
};
use futures_util::{Sink, SinkExt, Stream, StreamExt};
use parking_lot::Mutex;
use tokio::sync::watch;

/// An open WebSocket: a `Stream` and a `Sink` of axum's messages, so it can be split.
pub struct WebSocket {
    pub(super) shared: Arc<Mutex<Shared>>,
    /// Dropping this tells the closer that the handler is done with the socket.
    pub(super) reading: watch::Sender<Reading>,
}

/// What the handler and the closer both use.
pub(super) struct Shared {
    pub(super) socket: ws::WebSocket,
    close_state: CloseState,
    /// The close code to send after a bad frame from the client.
    pub(super) fault: Option<CloseCode>,
    reader: Waker,
    writer: Waker,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum CloseState {
    Open,
    /// The handler can still receive, but no longer send.
    CloseSent,
    /// The handler can do neither.
    Over,
}

/// What the handler's last read returned.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reading {
    Never,
    Waiting,
    MessageInHand,
}

/// RFC 6455, section 7.4.1.
fn close_code_for(error: &Error) -> CloseCode {
    match error.source().and_then(|source| source.downcast_ref()) {
        Some(tungstenite::Error::Capacity(_)) => close_code::SIZE,
        Some(tungstenite::Error::Utf8(_)) => close_code::INVALID,
        _ => close_code::PROTOCOL,
    }
}

impl Shared {
    pub(super) fn advance(&mut self, close_state: CloseState) {
        self.close_state = close_state;
        self.reader.wake_by_ref();
        self.writer.wake_by_ref();
    }

    fn sink(&mut self) -> Result<&mut ws::WebSocket, Error> {
        match self.close_state {
            CloseState::Open => Ok(&mut self.socket),
            _ => Err(Error::new("the WebSocket is closed: the application is shutting down")),
        }
    }
}

impl WebSocket {
    pub(super) fn new(socket: ws::WebSocket) -> Self {
        let shared = Shared {
            socket,
            close_state: CloseState::Open,
            fault: None,
            reader: Waker::noop().clone(),
            writer: Waker::noop().clone(),
        };
        Self { shared: Arc::new(Mutex::new(shared)), reading: watch::Sender::new(Reading::Never) }
    }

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
        let now = match &polled {
            Poll::Ready(Some(Ok(Message::Text(_) | Message::Binary(_)))) => Reading::MessageInHand,
            _ => Reading::Waiting,
        };
        self.reading.send_if_modified(|reading| {
            let before = mem::replace(reading, now);
            before != now
        });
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

impl fmt::Debug for WebSocket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WebSocket").finish_non_exhaustive()
    }
}
