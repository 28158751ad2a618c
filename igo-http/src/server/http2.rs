//! Serving HTTP/2.

use std::{future::poll_fn, mem, pin::pin, sync::Arc, task::Context, time::Duration};

use hyper::server::conn::http2::Builder;
use hyper_util::rt::{TokioIo, TokioTimer};

use crate::{
    HttpService,
    connection::{CURRENT, Connection, Socket, Watch},
    exchange::{Dispatch, DispatchStreams},
};

/// A ping timeout that never expires, so that hyper only sends the pings. Its timeout would also
/// drop a peer whose answer we are late to read, or whose ping is queued behind a slow download.
const NEVER: Duration = Duration::from_secs(1 << 30);

/// `unread` is what has been read from the connection so far.
pub(super) async fn serve(
    connection: &Arc<Connection>,
    watch: &mut Watch<'_>,
    unread: Vec<u8>,
    service: Dispatch<impl HttpService>,
) -> Option<bool> {
    connection.speaks_http2();
    let settings = &connection.server.settings;
    let socket = TokioIo::new(Socket::lend(connection.clone(), unread));
    let mut http = pin!(
        Builder::new(Streams(connection.clone()))
            .max_header_list_size(settings.max_head_bytes)
            .timer(TokioTimer::new())
            .keep_alive_interval(Some(settings.keepalive).filter(|every| !every.is_zero()))
            .keep_alive_timeout(NEVER)
            .serve_connection(socket, DispatchStreams(service))
    );
    let mut has_sent_goaway = false;
    let mut serve = |cx: &mut Context<'_>, is_draining: bool| {
        if is_draining && !mem::replace(&mut has_sent_goaway, true) {
            http.as_mut().graceful_shutdown();
        }
        http.as_mut().poll(cx).map(|outcome| outcome.is_ok())
    };
    poll_fn(|cx| watch.poll(cx, &mut serve)).await
}

/// Spawns the tasks of a connection's streams.
#[derive(Clone)]
struct Streams(Arc<Connection>);

impl<F: Future<Output = ()> + Send + 'static> hyper::rt::Executor<F> for Streams {
    fn execute(&self, stream: F) {
        tokio::spawn(CURRENT.scope(self.0.clone(), stream));
    }
}
