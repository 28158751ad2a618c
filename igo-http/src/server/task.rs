//! The task of one connection: do the TLS handshake, detect the protocol, serve it, and close.

use std::{
    future::poll_fn,
    sync::Arc,
    task::{Context, Poll, ready},
};

use super::{http1, http2};
use crate::{
    HttpService,
    connection::{CURRENT, Connection, Watch},
    exchange::{Dispatch, Observer},
};

const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

/// Every idle connection holds this task's memory, so futures that it does not need are boxed.
pub(super) fn spawn(
    connection: Arc<Connection>,
    service: impl HttpService,
    observer: Option<Arc<Observer>>,
) {
    let service = Dispatch::new(connection.clone(), service, observer);
    tokio::spawn(CURRENT.scope(connection.clone(), async move {
        if let Some(orderly) = serve(&connection, service).await
            && !connection.may_close_at_once(orderly)
        {
            Box::pin(connection.close_in_stages()).await;
        }
        connection.close();
    }));
}

/// Returns whether HTTP ended cleanly, or `None` if the connection timed out or was cut.
async fn serve(connection: &Arc<Connection>, service: Dispatch<impl HttpService>) -> Option<bool> {
    let mut watch = Watch::new(connection).await;
    if let Some(tls) = &connection.server.tls {
        Box::pin(connection.tls_handshake(tls, &mut watch)).await?;
    }
    let mut opening = Vec::new();
    poll_fn(|cx| watch.poll(cx, |cx, _| poll_opening(connection, cx, &mut opening))).await?;
    match opening.starts_with(PREFACE) {
        true => Box::pin(http2::serve(connection, &mut watch, opening, service)).await,
        false => http1::serve(connection, &mut watch, opening, service).await,
    }
}

/// Reads until the input either contains the whole HTTP/2 preface or differs from it.
fn poll_opening(connection: &Connection, cx: &mut Context<'_>, opening: &mut Vec<u8>) -> Poll<()> {
    while opening.len() < PREFACE.len() && PREFACE.starts_with(opening) {
        if !ready!(connection.poll_input(cx, |bytes| opening.extend_from_slice(bytes))) {
            break;
        }
    }
    Poll::Ready(())
}
