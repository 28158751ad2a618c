//! Serves HTTP/1, and frees hyper's state and buffers while the connection is idle.

use std::{
    future::poll_fn,
    mem,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use hyper::server::conn::http1::{Builder, Parts, UpgradeableConnection};
use hyper_util::rt::TokioIo;

use crate::{
    HttpService,
    connection::{Connection, Departure, Pause, Socket, Watch},
    exchange::Dispatch,
};

type Hyper<S> = UpgradeableConnection<TokioIo<Socket>, Dispatch<S>>;

enum Stop {
    Ended { orderly: bool },
    Parked,
}

/// `unread` is what has been read from the connection so far.
pub(super) async fn serve(
    connection: &Arc<Connection>,
    watch: &mut Watch<'_>,
    mut unread: Vec<u8>,
    mut service: Dispatch<impl HttpService>,
) -> Option<bool> {
    loop {
        // hyper lives in this block, so that its box is freed before the wait below.
        (unread, service) = {
            let mut http = start_hyper(connection, mem::take(&mut unread), service);
            let mut departure = Departure::default();
            let mut serve =
                |cx: &mut Context<'_>, _| poll_hyper(&mut http, &mut departure, connection, cx);
            if let Stop::Ended { orderly } = poll_fn(|cx| watch.poll(cx, &mut serve)).await? {
                return Some(orderly);
            }

            // hyper may have buffered the start of a pipelined request. Keep those bytes for the next
            // hyper connection.
            let Parts { io, read_buf, service, .. } = http.into_parts()?;
            ([&read_buf[..], &io.into_inner().into_unread()].concat(), service)
        };
        let mut wait = |cx: &mut Context<'_>, _| {
            connection.poll_input(cx, |bytes| unread.extend_from_slice(bytes))
        };
        if !poll_fn(|cx| watch.poll(cx, &mut wait)).await? && unread.is_empty() {
            return Some(true);
        }
    }
}

/// igo never calls hyper's `graceful_shutdown`, which would close the connection while a request is
/// in transit. Instead, responses carry `Connection: close`, and `Watch` ends a connection that stays
/// idle.
fn start_hyper<S: HttpService>(
    connection: &Arc<Connection>,
    unread: Vec<u8>,
    service: Dispatch<S>,
) -> Box<Hyper<S>> {
    let mut builder = Builder::new();
    builder
        .half_close(true)
        .header_read_timeout(None)
        .max_header_size(connection.server.settings.max_head_bytes as usize);
    let socket = TokioIo::new(Socket::lend(connection.clone(), unread));
    Box::new(builder.serve_connection(socket, service).with_upgrades())
}

fn poll_hyper(
    http: &mut Hyper<impl HttpService>,
    departure: &mut Departure,
    connection: &Connection,
    cx: &mut Context<'_>,
) -> Poll<Stop> {
    let is_refusal = match Pin::new(http).poll(cx) {
        Poll::Ready(Ok(())) => return Poll::Ready(Stop::Ended { orderly: true }),
        Poll::Ready(Err(error)) => error.is_parse(),
        Poll::Pending => match ready!(departure.poll(connection, cx)) {
            Pause::Parked => return Poll::Ready(Stop::Parked),
            Pause::Departed => false,
        },
    };
    // hyper's response to a malformed request is complete. After any other failure, a response may
    // have been truncated.
    if !is_refusal {
        connection.withhold_close_notify();
    }
    Poll::Ready(Stop::Ended { orderly: false })
}
