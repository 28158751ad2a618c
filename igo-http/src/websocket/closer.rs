//! Closes a WebSocket when the drain begins or its handler drops it.

use std::{future::poll_fn, sync::Arc, task::ready};

use axum::{
    Error,
    extract::ws::{CloseCode, CloseFrame, Message, close_code},
};
use futures_util::SinkExt;
use parking_lot::Mutex;
use tokio::{
    sync::watch,
    time::{Instant, sleep_until, timeout_at},
};

use super::socket::{CloseState, Reading, Shared, WebSocket};
use crate::connection::Connection;

pub(super) struct Closer<'a> {
    shared: Arc<Mutex<Shared>>,
    reading: watch::Receiver<Reading>,
    connection: &'a Connection,
}

/// What to do with a handler that still runs once its socket is closed.
#[derive(PartialEq, Eq)]
pub(super) enum HandlerFate {
    Await,
    /// It has never read from the socket, so it cannot be working on a client's message.
    Drop,
}

impl<'a> Closer<'a> {
    pub(super) fn of(socket: &WebSocket, connection: &'a Connection) -> Self {
        Self { shared: socket.shared.clone(), reading: socket.reading.subscribe(), connection }
    }

    pub(super) async fn run(mut self) -> HandlerFate {
        let server = &self.connection.server;
        server.draining.run_until_cancelled(self.socket_dropped()).await;

        // The close goes ahead whether or not the handler has answered its message in time.
        let answered = self.reading.wait_for(|reading| *reading != Reading::MessageInHand);
        let _ = timeout_at(server.wait_limit(), answered).await;

        let deadline = server.wait_limit();
        self.connection.limit_tail(deadline);
        self.shared.lock().advance(CloseState::CloseSent);
        // A client that has gone or has stopped reading gets no close frame.
        let _ = timeout_at(deadline, self.send_close(self.close_code())).await;

        self.wait_for_handler(deadline).await
    }

    /// Resolves once the handler has dropped its end of the socket.
    async fn socket_dropped(&mut self) {
        while self.reading.changed().await.is_ok() {}
    }

    fn close_code(&self) -> CloseCode {
        match self.shared.lock().fault {
            Some(code) => code,
            None if self.connection.server.draining.is_cancelled() => close_code::AWAY,
            None => close_code::NORMAL,
        }
    }

    async fn send_close(&self, code: CloseCode) -> Result<(), Error> {
        let mut is_queued = false;
        poll_fn(|cx| {
            let socket = &mut self.shared.lock().socket;
            if !is_queued {
                ready!(socket.poll_ready_unpin(cx))?;
                let frame = CloseFrame { code, reason: "".into() };
                // This fails if the client has closed first, and then the flush sends our answer.
                let _ = socket.start_send_unpin(Message::Close(Some(frame)));
                is_queued = true;
            }
            socket.poll_flush_unpin(cx)
        })
        .await
    }

    /// Lets the handler read the client's close until `deadline`, and then ends its stream.
    async fn wait_for_handler(&mut self, deadline: Instant) -> HandlerFate {
        tokio::select! {
            () = self.socket_dropped() => return HandlerFate::Await,
            () = sleep_until(deadline) => {}
        }
        self.shared.lock().advance(CloseState::Over);
        match *self.reading.borrow() {
            Reading::Never => HandlerFate::Drop,
            Reading::Waiting | Reading::MessageInHand => HandlerFate::Await,
        }
    }
}
