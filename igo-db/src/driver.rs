//! The task that owns a session's socket, and ends it so that nothing runs on.

use std::{future::poll_fn, time::Duration};

use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::{mpsc, oneshot},
    time::{sleep, timeout},
};
use tokio_postgres::{AsyncMessage, Connection, Socket};
use tokio_util::sync::CancellationToken;

use crate::{cancel::Canceller, error::explain};

/// How long the server has to end the work of a dropped session, before we just close the socket.
const GIVING_UP: Duration = Duration::from_secs(5);
/// A cancel that overtakes its statement does nothing, and a second statement may be queued.
const CANCEL_AGAIN: Duration = Duration::from_millis(100);

/// Where the payloads of a session's notifications go.
pub(crate) type Listener = mpsc::UnboundedSender<String>;

/// Once the client is gone, the socket sends Terminate and ends, unless a statement still runs.
/// Closing the socket would not stop that statement: only a cancel does.
pub(crate) async fn drive(
    socket: Connection<Socket, impl AsyncRead + AsyncWrite + Unpin>,
    listener: Option<Listener>,
    client_dropped: oneshot::Receiver<()>,
    canceller: Canceller,
) {
    let ended = CancellationToken::new();
    let mut reading = std::pin::pin!(async {
        read(socket, listener).await;
        ended.cancel();
    });
    tokio::select! {
        biased;
        () = &mut reading => return,
        _never_sent = client_dropped => {}
    }
    // A cancel that has been begun is seen through, also if the session ends meanwhile.
    let cancelling = async {
        tokio::task::yield_now().await;
        while !ended.is_cancelled() {
            canceller.clone().cancel().await;
            ended.run_until_cancelled(sleep(CANCEL_AGAIN)).await;
        }
    };
    let _given_up = timeout(GIVING_UP, async { tokio::join!(biased; reading, cancelling) }).await;
}

async fn read(
    mut socket: Connection<Socket, impl AsyncRead + AsyncWrite + Unpin>,
    listener: Option<Listener>,
) {
    while let Some(message) = poll_fn(|cx| socket.poll_message(cx)).await {
        match (message, &listener) {
            (Ok(AsyncMessage::Notification(notification)), Some(listener)) => {
                let _nobody_listens = listener.send(notification.payload().to_owned());
            }
            (Ok(AsyncMessage::Notice(notice)), _) => {
                let (severity, message) = (notice.severity(), notice.message());
                tracing::info!(target: "tokio_postgres::connection", "{severity}: {message}");
            }
            (Ok(_), _) => {}
            (Err(error), _) => {
                let cause = explain(&error);
                return tracing::warn!(target: "igo", "a database connection broke: {cause}");
            }
        }
    }
}
