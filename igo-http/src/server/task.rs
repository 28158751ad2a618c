//! The task of one connection: tell the protocol, serve it, close in stages.

use std::{
    future::poll_fn,
    mem,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use hyper::server::conn::{http1, http2};
use hyper_util::rt::{TokioIo, TokioTimer};

use crate::{
    HttpService,
    connection::{CURRENT, Connection, Departure, Socket, Watch},
    exchange::{Dispatch, DispatchStreams, Observer},
};

const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
/// hyper only sends the pings. Its own time-out would also drop a peer whose answer we are late to
/// read, or whose ping waits behind a slow download.
const NEVER: Duration = Duration::from_secs(1 << 30);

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
            // Boxed, since most connections never get here and all would pay for its size.
            Box::pin(connection.close_in_stages()).await;
        }
        connection.close();
    }));
}

/// Gives whether HTTP ended in good order, or `None` if the connection expired or was cut.
async fn serve(connection: &Arc<Connection>, service: Dispatch<impl HttpService>) -> Option<bool> {
    let mut watch = Watch::new(connection).await;
    let mut opening = Vec::new();
    poll_fn(|cx| watch.poll(cx, |cx, _| poll_opening(connection, cx, &mut opening))).await?;

    let max_head = connection.server.settings.max_head_bytes;
    let is_http2 = opening.starts_with(PREFACE);
    let socket = TokioIo::new(Socket::lend(connection.clone(), opening));
    if is_http2 {
        connection.speaks_http2();
        let pings = Some(connection.server.settings.keepalive).filter(|every| !every.is_zero());
        let mut http = Box::pin(
            http2::Builder::new(Streams(connection.clone()))
                .max_header_list_size(max_head)
                .timer(TokioTimer::new())
                .keep_alive_interval(pings)
                .keep_alive_timeout(NEVER)
                .serve_connection(socket, DispatchStreams(service)),
        );
        let mut warned = false;
        let mut serve = |cx: &mut Context<'_>, leaving: bool| {
            if leaving && !mem::replace(&mut warned, true) {
                http.as_mut().graceful_shutdown();
            }
            http.as_mut().poll(cx).map(|outcome| outcome.is_ok())
        };
        poll_fn(|cx| watch.poll(cx, &mut serve)).await
    } else {
        // hyper's `graceful_shutdown` would close under a request that is on its way. Replies say
        // `Connection: close` instead, and the watch ends a connection that stays quiet.
        let mut http = http1::Builder::new()
            .half_close(true)
            .header_read_timeout(None)
            .max_header_size(max_head as usize)
            .serve_connection(socket, service)
            .with_upgrades();
        let mut departure = Departure::default();
        let mut serve = |cx: &mut Context<'_>, _| match Pin::new(&mut http).poll(cx) {
            Poll::Ready(outcome) => Poll::Ready(outcome.is_ok()),
            Poll::Pending => departure.poll(connection, cx).map(|()| false),
        };
        poll_fn(|cx| watch.poll(cx, &mut serve)).await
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

/// Spawns the tasks of a connection's HTTP/2 streams.
#[derive(Clone)]
struct Streams(Arc<Connection>);

impl<F: Future<Output = ()> + Send + 'static> hyper::rt::Executor<F> for Streams {
    fn execute(&self, stream: F) {
        tokio::spawn(CURRENT.scope(self.0.clone(), stream));
    }
}
