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
    connection::{Connection, Departure, Ending, Limit, Pause, Socket, Watch},
    exchange::Dispatch,
};

type Hyper<S> = UpgradeableConnection<TokioIo<Socket>, Dispatch<S>>;

/// Why hyper is no longer polled.
enum Stop {
    Ended(Ending),
    Parked,
}

/// `unread` is what has been read from the connection so far. Fails if a limit ends the connection
/// before HTTP does.
pub(super) async fn serve(
    connection: &Arc<Connection>,
    watch: &mut Watch<'_>,
    mut unread: Vec<u8>,
    mut service: Dispatch<impl HttpService>,
) -> Result<Ending, Limit> {
    loop {
        // hyper lives in this block, so that its box is freed before the wait below.
        (unread, service) = {
            let mut http = start_hyper(connection, mem::take(&mut unread), service);
            let mut departure = Departure::default();
            let mut poll =
                |cx: &mut Context<'_>, _| poll_hyper(&mut http, &mut departure, connection, cx);
            if let Stop::Ended(ending) = poll_fn(|cx| watch.poll(cx, &mut poll)).await? {
                return Ok(ending);
            }

            // hyper may have buffered the start of a pipelined request. Keep those bytes for the next
            // hyper connection.
            let Parts { io, read_buf, service, .. } =
                http.into_parts().expect("a parked connection has not been upgraded");
            let not_yet_given = io.into_inner().into_unread();
            ([&read_buf[..], &not_yet_given].concat(), service)
        };

        let mut poll_input = |cx: &mut Context<'_>, _| {
            connection.poll_input(cx, |bytes| unread.extend_from_slice(bytes))
        };
        let is_open = poll_fn(|cx| watch.poll(cx, &mut poll_input)).await?;
        if !is_open && unread.is_empty() {
            return Ok(Ending::Finished);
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
    let ending = match Pin::new(http).poll(cx) {
        Poll::Ready(outcome) => Ending::of(outcome),
        Poll::Pending => match ready!(departure.poll(connection, cx)) {
            Pause::Parked => return Poll::Ready(Stop::Parked),
            Pause::Departed => Ending::ClientLeft,
        },
    };
    if let Ending::ResponseFailed(error) = &ending {
        connection.log_failed_response(&connection.last_request().unwrap_or_default(), error);
    }
    // hyper's response to a malformed request is complete. After any other failure, a response may
    // have been truncated.
    if !matches!(ending, Ending::Finished | Ending::Malformed(_)) {
        connection.withhold_close_notify();
    }
    Poll::Ready(Stop::Ended(ending))
}
