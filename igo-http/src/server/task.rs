//! The task of one connection: do the TLS handshake, detect the protocol, serve it, and close.

use std::{
    future::poll_fn,
    sync::Arc,
    task::{Context, Poll, ready},
};

use super::{http1, http2};
use crate::{
    HttpService,
    connection::{CURRENT, Connection, Ending, Watch},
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
        let ending = serve(&connection, service).await;
        if connection.needs_staged_close(&ending) {
            Box::pin(connection.close_in_stages()).await;
        }
        connection.log_ending(ending);
        connection.close();
    }));
}

async fn serve(connection: &Arc<Connection>, service: Dispatch<impl HttpService>) -> Ending {
    let mut watch = Watch::new(connection).await;
    if let Some(tls) = &connection.server.tls
        && let Err(ending) = Box::pin(connection.tls_handshake(tls, &mut watch)).await
    {
        return ending;
    }

    let mut opening = Vec::new();
    if let Err(limit) =
        poll_fn(|cx| watch.poll(cx, |cx, _| poll_opening(connection, cx, &mut opening))).await
    {
        return Ending::Expired(limit);
    }

    let served = if opening.starts_with(PREFACE) {
        Box::pin(http2::serve(connection, &mut watch, opening, service)).await
    } else {
        http1::serve(connection, &mut watch, opening, service).await
    };
    match served {
        Ok(Ending::Finished) => watch.drain_cause().map_or(Ending::Finished, Ending::Retired),
        Ok(ending) => ending,
        Err(limit) => Ending::Expired(limit),
    }
}

/// Reads until the input either contains the whole HTTP/2 preface or differs from it.
fn poll_opening(connection: &Connection, cx: &mut Context<'_>, opening: &mut Vec<u8>) -> Poll<()> {
    while opening.len() < PREFACE.len() && PREFACE.starts_with(opening) {
        let is_open = ready!(connection.poll_input(cx, |bytes| opening.extend_from_slice(bytes)));
        if !is_open {
            break;
        }
    }
    Poll::Ready(())
}
