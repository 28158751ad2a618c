//! Accepts connections, within the limits on connections and file descriptors.

use std::{
    future::poll_fn,
    io::{self, Read},
    net::{SocketAddr, TcpListener},
    os::fd::AsRawFd,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use igo_core::Listener;
use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit};
use socket2::{SockRef, TcpKeepalive};
use tokio::{
    net::TcpStream,
    runtime,
    time::{Instant, sleep},
};

use super::Launch;
use crate::{
    connection::{Connection, ServerState},
    throttle::throttled,
};

/// How long accepting pauses when file descriptors run short.
const PAUSE: Duration = Duration::from_millis(50);
/// The answer to a connection beyond `http.max_connections`.
const REFUSAL: &[u8] =
    b"HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";

/// The listener, and everything needed to serve a connection from it.
///
/// The server owns this rather than the accept task, so that the drain can take it and empty the
/// accept queue even while a handler blocks the app's runtime.
pub(super) struct Acceptor {
    listener: Listener,
    launch: Launch,
    /// The app's runtime, on which connections are served.
    runtime: runtime::Handle,
    descriptors: Descriptors,
    /// When we last searched for idle connections to evict.
    last_search: Option<Instant>,
}

/// What to do after one attempt to accept.
#[derive(PartialEq)]
enum Pace {
    GoOn,
    Pause,
}

/// Accepts until the server's acceptor is taken away.
pub(super) async fn run(server: Arc<ServerState>, acceptor: Arc<Mutex<Option<Acceptor>>>) {
    let accept = |cx: &mut Context<'_>| match &mut *acceptor.lock() {
        Some(acceptor) => acceptor.poll_accept(&server, cx).map(Some),
        None => Poll::Ready(None),
    };
    while let Some(pace) = poll_fn(accept).await {
        if pace == Pace::Pause {
            sleep(PAUSE).await;
        }
    }
}

impl Acceptor {
    pub(super) fn new(
        server: &ServerState,
        mut listener: Listener,
        launch: Launch,
    ) -> io::Result<Self> {
        listener.set_syn_filter(server.settings.syn_filter);
        // Accepted sockets inherit these options, which saves system calls on each.
        SockRef::from(listener.socket()).set_tcp_nodelay(true)?;
        set_keepalive(listener.socket(), server.settings.keepalive)?;
        Ok(Self {
            listener,
            launch,
            runtime: runtime::Handle::current(),
            descriptors: Descriptors::allowed(),
            last_search: None,
        })
    }

    /// Serves what is left in the listener's queue, and closes it.
    pub(super) async fn close(mut self, server: &Arc<ServerState>) {
        while let Some(attempt) = self.listener.accept_remaining().await {
            if let Ok((stream, peer)) = attempt {
                let _guard = self.runtime.enter();
                self.admit(server, stream, peer);
            } else {
                self.make_room(server);
                sleep(PAUSE).await;
            }
        }
    }

    fn poll_accept(&mut self, server: &Arc<ServerState>, cx: &mut Context<'_>) -> Poll<Pace> {
        let Ok((stream, peer)) = ready!(self.listener.poll_accept(cx)) else {
            self.make_room(server);
            return Poll::Ready(Pace::Pause);
        };
        if server.connections.len() >= server.settings.max_connections {
            refuse(server, &stream);
            return Poll::Ready(Pace::GoOn);
        }
        let free = self.descriptors.free_after(&stream);
        let reserve = self.descriptors.reserve;
        self.admit(server, stream, peer);
        if free > reserve {
            return Poll::Ready(Pace::GoOn);
        }
        // The pause gives evicted connections time to close, and leaves the last file descriptors
        // to the handlers.
        let has_evicted = self.make_room(server);
        let pauses = has_evicted || free <= reserve / 4;
        Poll::Ready(if pauses { Pace::Pause } else { Pace::GoOn })
    }

    fn admit(&self, server: &Arc<ServerState>, stream: TcpStream, peer: SocketAddr) {
        (self.launch)(Connection::register(server, stream, peer));
    }

    /// Evicts idle connections, and returns whether there were any. The search visits every
    /// connection, so it runs at most once per `PAUSE`.
    fn make_room(&mut self, server: &ServerState) -> bool {
        if self.last_search.is_some_and(|at| at.elapsed() < PAUSE) {
            return false;
        }
        self.last_search = Some(Instant::now());
        self.descriptors = Descriptors::allowed();
        let has_evicted = server.evict_idle(self.descriptors.reserve);
        if has_evicted {
            throttled!(
                server.throttles.eviction,
                warn!("closing idle connections: the process is short of file descriptors")
            );
        }
        has_evicted
    }
}

fn refuse(server: &ServerState, stream: &TcpStream) {
    // Under TLS we send no 503, since it would need a handshake and the server is already full.
    if server.tls.is_none() {
        let socket = SockRef::from(stream);
        // Unread input would turn the close into a reset. Neither call waits, and the connection is
        // closed even if they fail.
        let _ = (&*socket).read(&mut [0; 4096]);
        let _ = socket.send(REFUSAL);
    }
    let section = &server.settings.section;
    throttled!(
        server.throttles.refusal,
        warn!("refusing connections: {section}.max_connections are open")
    );
}

/// Turns on TCP keepalive: the kernel probes a peer that has been silent for `idle`, and drops it
/// after another `idle` without an answer. Zero turns keepalive off.
fn set_keepalive(listener: &TcpListener, idle: Duration) -> io::Result<()> {
    const PROBES: u32 = 4;
    let socket = SockRef::from(listener);
    if idle.is_zero() {
        return socket.set_keepalive(false);
    }
    // This is the range that Linux accepts.
    let in_range = |time: Duration| time.clamp(Duration::from_secs(1), Duration::from_secs(32_767));
    let keepalive = TcpKeepalive::new().with_time(in_range(idle)).with_retries(PROBES);
    socket.set_tcp_keepalive(&keepalive.with_interval(in_range(idle / PROBES)))
}

/// The process's limit on file descriptors, and how many of them idle connections must leave free.
struct Descriptors {
    limit: usize,
    reserve: usize,
}

impl Descriptors {
    fn allowed() -> Self {
        let limit = getrlimit(Resource::Nofile).current.and_then(|limit| limit.try_into().ok());
        let limit = limit.unwrap_or(usize::MAX);
        Self { limit, reserve: (limit / 8).clamp(16, 1024) }
    }

    /// Estimates how many file descriptors are free. A new one gets the lowest free number, so all
    /// below `newest` are in use.
    fn free_after(&self, newest: &TcpStream) -> usize {
        self.limit.saturating_sub(newest.as_raw_fd() as usize)
    }
}
