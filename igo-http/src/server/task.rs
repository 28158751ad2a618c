//! The task of one connection: shake hands, tell the protocol, serve it, close in stages.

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

/// An idle connection pays for the size of this task, so whatever it does not need is boxed.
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

/// Gives whether HTTP ended in good order, or `None` if the connection expired or was cut.
async fn serve(connection: &Arc<Connection>, service: Dispatch<impl HttpService>) -> Option<bool> {
    let mut watch = Watch::new(connection).await;
    if let Some(tls) = &connection.server.tls {
        Box::pin(connection.shake_hands(tls, &mut watch)).await?;
    }
    let mut opening = Vec::new();
    poll_fn(|cx| watch.poll(cx, |cx, _| poll_opening(connection, cx, &mut opening))).await?;
    match opening.starts_with(PREFACE) {
        true => Box::pin(http2::serve(connection, &mut watch, opening, service)).await,
        false => http1::serve(connection, &mut watch, opening, service).await,
    }
}

/// Reads until what has come is not the beginning of the HTTP/2 preface, or is all of it.
fn poll_opening(connection: &Connection, cx: &mut Context<'_>, opening: &mut Vec<u8>) -> Poll<()> {
    while opening.len() < PREFACE.len() && PREFACE.starts_with(opening) {
        if !ready!(connection.poll_input(cx, |bytes| opening.extend_from_slice(bytes))) {
            break;
        }
    }
    Poll::Ready(())
}
