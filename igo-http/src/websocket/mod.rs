//! WebSockets that a drain closes and waits for.

mod closer;
mod socket;

use std::{fmt, pin::pin, sync::Arc};

use axum::{
    extract::{
        FromRequestParts,
        ws::{self, rejection::WebSocketUpgradeRejection},
    },
    response::Response,
};
use hyper::http::request::Parts;

use self::closer::{Closer, HandlerFate};
pub use self::socket::WebSocket;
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
            let socket = WebSocket::new(socket);
            let Some(connection) = self.connection else { return handler(socket).await };
            let closer = Closer::of(&socket, &connection);
            let handled = run_together(handler(socket), closer.run());
            connection.server.cut.run_until_cancelled(handled).await;
        })
    }
}

/// Runs both to their ends, unless the closer gives up on the handler.
async fn run_together(
    handler: impl Future<Output = ()>,
    closer: impl Future<Output = HandlerFate>,
) {
    let mut closer = pin!(closer);
    // The closer waits for the socket to be dropped, and even a future that has ended may hold it.
    let mut handler = Box::pin(handler);
    tokio::select! {
        () = &mut handler => {
            drop(handler);
            closer.await;
        }
        fate = &mut closer => {
            if fate == HandlerFate::Await {
                handler.await;
            }
        }
    }
}

impl fmt::Debug for WebSocketUpgrade {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}
