//! Serves HTTP/2.

use std::{future::poll_fn, pin::pin, sync::Arc, task::Context, time::Duration};

use hyper::server::conn::http2::Builder;
use hyper_util::rt::{TokioIo, TokioTimer};

use crate::{
    HttpService,
    connection::{CURRENT, Connection, Ending, Limit, Socket, Watch},
    exchange::{Dispatch, DispatchStreams},
};

/// A ping timeout that never expires, so that hyper only sends the pings. Its timeout would also
/// drop a peer whose answer we are late to read, or whose ping is queued behind a slow download.
const NEVER: Duration = Duration::from_secs(1 << 30);

/// `unread` is what has been read from the connection so far. Fails if a limit ends the connection
/// before HTTP does.
pub(super) async fn serve(
    connection: &Arc<Connection>,
    watch: &mut Watch<'_>,
    unread: Vec<u8>,
    service: Dispatch<impl HttpService>,
) -> Result<Ending, Limit> {
    connection.switch_to_http2();
    let settings = &connection.server.settings;
    let ping_interval = if settings.keepalive.is_zero() { None } else { Some(settings.keepalive) };
    let socket = TokioIo::new(Socket::lend(connection.clone(), unread));
    let mut http = pin!(
        Builder::new(StreamSpawner { connection: connection.clone() })
            .max_concurrent_streams(settings.max_streams)
            // Every open call may time out while the server is paused. More resets than that are a
            // flood, for which h2 closes the connection.
            .max_pending_accept_reset_streams(settings.max_streams as usize)
            .max_header_list_size(settings.max_head_bytes)
            .timer(TokioTimer::new())
            .keep_alive_interval(ping_interval)
            .keep_alive_timeout(NEVER)
            .serve_connection(socket, DispatchStreams::new(service))
    );
    let mut has_sent_goaway = false;
    let mut poll = |cx: &mut Context<'_>, is_draining: bool| {
        if is_draining && !has_sent_goaway {
            http.as_mut().graceful_shutdown();
            has_sent_goaway = true;
        }
        http.as_mut().poll(cx).map(Ending::of)
    };
    poll_fn(|cx| watch.poll(cx, &mut poll)).await
}

/// Spawns the tasks of a connection's streams.
#[derive(Clone)]
struct StreamSpawner {
    connection: Arc<Connection>,
}

impl<F: Future<Output = ()> + Send + 'static> hyper::rt::Executor<F> for StreamSpawner {
    fn execute(&self, stream: F) {
        tokio::spawn(CURRENT.scope(self.connection.clone(), stream));
    }
}
