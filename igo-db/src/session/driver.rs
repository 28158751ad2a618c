//! The task that owns a session's socket. When the session is dropped, the task cancels any
//! statement that is still running on the server.

use std::{future::poll_fn, pin::pin, time::Duration};

use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::{mpsc, oneshot},
    time::{sleep, timeout},
};
use tokio_postgres::{AsyncMessage, Connection, Socket};
use tokio_util::sync::CancellationToken;

use super::cancel::Canceller;
use crate::error::explain;

/// How long the server has to end the work of a dropped session. After that, the socket is closed
/// regardless.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(5);
/// The pause between cancel requests. One request is not enough: it has no effect if it arrives
/// before its statement, and a second statement may be queued.
const CANCEL_RETRY_INTERVAL: Duration = Duration::from_millis(100);

/// Where the payloads of a session's notifications go.
pub(crate) type Listener = mpsc::UnboundedSender<String>;

/// Drives the socket until the session ends.
///
/// Once the client is dropped, tokio-postgres sends Terminate and finishes, unless a statement is
/// still running. Closing the socket would not stop that statement, so this function cancels it.
pub(crate) async fn drive(
    socket: Connection<Socket, impl AsyncRead + AsyncWrite + Unpin>,
    listener: Option<Listener>,
    client_dropped: oneshot::Receiver<()>,
    canceller: Canceller,
) {
    let ended = CancellationToken::new();
    let mut reading = pin!(async {
        read(socket, listener).await;
        ended.cancel();
    });
    tokio::select! {
        biased;
        () = &mut reading => return,
        _ = client_dropped => {}
    }
    // A cancel request that has started runs to completion, even if the session ends meanwhile.
    let cancelling = async {
        tokio::task::yield_now().await;
        while !ended.is_cancelled() {
            canceller.clone().cancel().await;
            ended.run_until_cancelled(sleep(CANCEL_RETRY_INTERVAL)).await;
        }
    };
    let both = async { tokio::join!(biased; reading, cancelling) };
    // If the time runs out, returning closes the socket.
    let _ = timeout(CANCEL_TIMEOUT, both).await;
}

async fn read(
    mut socket: Connection<Socket, impl AsyncRead + AsyncWrite + Unpin>,
    listener: Option<Listener>,
) {
    while let Some(message) = poll_fn(|cx| socket.poll_message(cx)).await {
        match message {
            Ok(AsyncMessage::Notification(notification)) => {
                if let Some(listener) = &listener {
                    // The subscription may have just been dropped.
                    let _ = listener.send(notification.payload().to_owned());
                }
            }
            Ok(AsyncMessage::Notice(notice)) => {
                let severity = notice.severity();
                let message = notice.message();
                tracing::info!(target: "tokio_postgres::connection", "{severity}: {message}");
            }
            Ok(_) => {}
            Err(error) => {
                tracing::warn!(target: "igo", "a database connection broke: {}", explain(&error));
                return;
            }
        }
    }
}
