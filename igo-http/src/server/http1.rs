//! Serving HTTP/1, with hyper's state and buffers freed while the connection rests.

use std::{
    future::poll_fn,
    mem,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use hyper::server::conn::http1::{Builder, Parts};
use hyper_util::rt::TokioIo;

use crate::{
    HttpService,
    connection::{Connection, Departure, Pause, Socket, Watch},
    exchange::Dispatch,
};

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
        // hyper's `graceful_shutdown` would close under a request that is on its way. Replies say
        // `Connection: close` instead, and the watch ends a connection that stays quiet.
        let mut http = Box::new(
            Builder::new()
                .half_close(true)
                .header_read_timeout(None)
                .max_header_size(connection.server.settings.max_head_bytes as usize)
                .serve_connection(
                    TokioIo::new(Socket::lend(connection.clone(), mem::take(&mut unread))),
                    service,
                )
                .with_upgrades(),
        );
        let mut departure = Departure::default();
        let mut serve = |cx: &mut Context<'_>, _| {
            let is_refusal = match Pin::new(&mut *http).poll(cx) {
                Poll::Ready(Ok(())) => return Poll::Ready(Stop::Ended { orderly: true }),
                Poll::Ready(Err(error)) => error.is_parse(),
                Poll::Pending => match ready!(departure.poll(connection, cx)) {
                    Pause::Parked => return Poll::Ready(Stop::Parked),
                    Pause::Departed => false,
                },
            };
            // hyper's answer to a malformed request is whole. After anything else a reply may not be.
            if !is_refusal {
                connection.withhold_close_notify();
            }
            Poll::Ready(Stop::Ended { orderly: false })
        };
        if let Stop::Ended { orderly } = poll_fn(|cx| watch.poll(cx, &mut serve)).await? {
            return Some(orderly);
        }

        // hyper may have the beginning of a pipelined request, which the next one reads again.
        (unread, service) = {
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
