//! The task of one connection: tell the protocol, serve it, close in stages.

use std::{
    future::poll_fn,
    mem,
    net::Shutdown,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use hyper::server::conn::{http1, http2};
use hyper_util::rt::{TokioIo, TokioTimer};
use igo_core::Stage;
use socket2::SockRef;
use tokio::time::{Instant, sleep, timeout};

use super::{
    CURRENT, Connection,
    departure::Departure,
    kernel,
    life::{State, TAIL_POLL},
    socket::Socket,
    watch::Watch,
};
use crate::{
    HttpService,
    exchange::{Dispatch, DispatchStreams},
};

const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
/// hyper only sends the pings. Its own time-out would also drop a peer whose answer we are late to
/// read, or whose ping waits behind a slow download.
const NEVER: Duration = Duration::from_secs(1 << 30);

pub(super) fn spawn(connection: Arc<Connection>, service: impl HttpService) {
    tokio::spawn(CURRENT.scope(connection.clone(), async move {
        if let Some(orderly) = serve(&connection, service).await
            && !may_close_at_once(&connection, orderly)
        {
            // Boxed, since most connections never get here and all would pay for its size.
            Box::pin(close_in_stages(&connection)).await;
        }
        connection.lock().stream = None;
    }));
}

/// Gives whether HTTP ended in good order, or `None` if the connection expired or was cut.
async fn serve(connection: &Arc<Connection>, service: impl HttpService) -> Option<bool> {
    let mut watch = Watch::new(connection).await;
    let mut opening = Vec::new();
    poll_fn(|cx| watch.poll(cx, |cx, _| poll_opening(connection, cx, &mut opening))).await?;

    let max_head = connection.server.settings.max_head_bytes;
    let is_http2 = opening.starts_with(PREFACE);
    let socket = TokioIo::new(Socket::lend(connection.clone(), opening));
    let service = Dispatch::new(connection.clone(), service);
    if is_http2 {
        connection.lock().life.speaks_http2();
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

/// Whether no reply can be waiting in the kernel, and no more input is to be expected.
fn may_close_at_once(connection: &Connection, orderly: bool) -> bool {
    let inner = connection.lock();
    let asked_to_close = || {
        orderly
            && !inner.had_body
            && connection.server.app.stage() == Stage::Ready
            && inner.look(false).unread == 0
    };
    !inner.upgraded && !inner.may_have_tail() && (inner.peer_closed || asked_to_close())
}

/// Closing with unread input sends a reset, which discards what is still on its way to the client.
/// So let the reply leave, send a FIN, and read until the client's own (RFC 9112, section 9.6).
async fn close_in_stages(connection: &Arc<Connection>) {
    poll_fn(|_| if connection.lock().lent { Poll::Pending } else { Poll::Ready(()) }).await;

    let discard_input = |cx: &mut Context<'_>| {
        while ready!(connection.poll_input(cx, |_| ())) {}
        Poll::Ready(())
    };
    let (server, began) = (&connection.server, Instant::now());
    let mut undelivered = 0;
    while connection.lock().look(true).unsent {
        {
            let inner = &mut *connection.lock();
            let before = mem::replace(&mut undelivered, kernel::undelivered(inner.stream.as_ref()));
            inner.tail_limit = inner
                .tail_limit
                .map(|it| if undelivered < before { server.patience() } else { it });
        }
        let limit = match server.drain.get() {
            Some(drain) => connection.lock().tail_limit.map(|limit| drain.bound(limit)),
            // Outside a drain the kernel can finish the job alone, since the host is not going away.
            None => Some(began + server.settings.idle_timeout),
        };
        if limit.is_some_and(|limit| Instant::now() >= limit) {
            return;
        }
        connection.lock().life.state = State::Tail;
        if timeout(TAIL_POLL, poll_fn(discard_input)).await.is_ok() {
            sleep(TAIL_POLL).await;
        }
        connection.lock().life.reply_left(Instant::now());
    }

    {
        let mut inner = connection.lock();
        inner.life.sent_fin(Instant::now());
        let fin =
            inner.stream.as_ref().map(|stream| SockRef::from(stream).shutdown(Shutdown::Write));
        if inner.peer_closed || !matches!(fin, Some(Ok(()))) {
            return;
        }
    }
    connection.alert();
    let mut watch = Watch::new(connection).await;
    poll_fn(|cx| watch.poll(cx, |cx, _| discard_input(cx))).await;
}

/// Spawns the tasks of a connection's HTTP/2 streams.
#[derive(Clone)]
struct Streams(Arc<Connection>);

impl<F: Future<Output = ()> + Send + 'static> hyper::rt::Executor<F> for Streams {
    fn execute(&self, stream: F) {
        tokio::spawn(CURRENT.scope(self.0.clone(), stream));
    }
}
