//! Taking connections in, and ceasing to without dropping one.

use std::{
    future::poll_fn,
    io::{self, ErrorKind, Read},
    net::SocketAddr,
    os::fd::AsRawFd,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use igo_core::{Listener, Stage};
use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit};
use socket2::SockRef;
use tokio::{
    net::{TcpListener, TcpStream},
    runtime,
    time::{Instant, sleep},
};

use super::{Launch, kernel};
use crate::connection::{Connection, ServerState};

/// How long handshakes that are under way get to complete, once new ones are dropped.
const HANDSHAKE: Duration = Duration::from_millis(5);
/// How long accepting rests when the process is short of descriptors.
const PAUSE: Duration = Duration::from_millis(50);
/// More than any accept queue holds. It ends the emptying of a queue that is being refilled.
const QUEUE_LIMIT: usize = 1 << 17;
const FULL: &[u8] =
    b"HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";

/// The listener, and what it takes to serve a connection from it.
///
/// The server keeps this, and not the task that accepts. So the drain can take it away and empty the
/// queue even while a handler blocks the app's runtime.
pub(super) struct Acceptor {
    listener: Listener,
    incoming: TcpListener,
    launch: Launch,
    /// The app's runtime, on which connections are served.
    runtime: runtime::Handle,
    descriptors: Descriptors,
    /// When idle connections were last looked for.
    searched: Option<Instant>,
    complaints: Vec<(&'static str, Instant)>,
}

/// What to do after one attempt to accept.
#[derive(PartialEq)]
enum Pace {
    GoOn,
    Pause,
}

/// Accepts until the server's acceptor is taken away.
pub(super) async fn run(server: Arc<ServerState>, acceptor: Arc<Mutex<Option<Acceptor>>>) {
    server.app.reached(Stage::Ready).await;
    // A start that failed must take nothing from a process that is well.
    let is_shared = acceptor.lock().as_ref().is_some_and(|it| it.listener.is_shared());
    if is_shared && !server.app.is_ready() {
        return;
    }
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
        listener: Listener,
        launch: Launch,
    ) -> io::Result<Self> {
        // Accepted sockets inherit these options, which saves system calls on each.
        SockRef::from(listener.socket()).set_tcp_nodelay(true)?;
        kernel::set_keepalive(listener.socket(), server.settings.keepalive)?;
        let incoming = TcpListener::from_std(listener.socket().try_clone()?)?;
        let (runtime, descriptors) = (runtime::Handle::current(), Descriptors::allowed());
        Ok(Self {
            listener,
            incoming,
            launch,
            runtime,
            descriptors,
            searched: None,
            complaints: Vec::new(),
        })
    }

    /// Closing a listener resets what waits in its queue, so this empties the queue first.
    pub(super) async fn close(mut self, server: &Arc<ServerState>) {
        if self.listener.is_shared() {
            return;
        }
        if server.settings.syn_filter && kernel::drop_new_syns(self.listener.socket()).is_ok() {
            sleep(HANDSHAKE).await;
        }
        for _ in 0..QUEUE_LIMIT {
            match self.accept_queued(server) {
                Ok(()) => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                Err(error) if self.recover(server, &error) == Pace::Pause => sleep(PAUSE).await,
                Err(_) => {}
            }
        }
    }

    fn accept_queued(&self, server: &Arc<ServerState>) -> io::Result<()> {
        let (stream, peer) = self.listener.socket().accept()?;
        stream.set_nonblocking(true)?;
        let _entered = self.runtime.enter();
        self.admit(server, TcpStream::from_std(stream)?, peer);
        Ok(())
    }

    fn poll_accept(&mut self, server: &Arc<ServerState>, cx: &mut Context<'_>) -> Poll<Pace> {
        let (stream, peer) = match ready!(self.incoming.poll_accept(cx)) {
            Ok(accepted) => accepted,
            Err(error) => return Poll::Ready(self.recover(server, &error)),
        };
        if server.connections.len() >= server.settings.max_connections {
            self.refuse(&stream);
            return Poll::Ready(Pace::GoOn);
        }
        let (free, reserve) = (self.descriptors.free_after(&stream), self.descriptors.reserve);
        self.admit(server, stream, peer);
        // The pause gives the evicted time to close, and leaves the last descriptors to the handlers.
        let pauses = free <= reserve && (self.make_room(server) || free <= reserve / 4);
        Poll::Ready(if pauses { Pace::Pause } else { Pace::GoOn })
    }

    fn admit(&self, server: &Arc<ServerState>, stream: TcpStream, peer: SocketAddr) {
        (self.launch)(Connection::register(server, stream, peer));
    }

    fn refuse(&mut self, stream: &TcpStream) {
        let socket = SockRef::from(stream);
        // Unread input would turn the close into a reset.
        let _best_effort = ((&*socket).read(&mut [0; 4096]), socket.send(FULL));
        self.complain("refusing connections", &"http.max_connections are open");
    }

    fn recover(&mut self, server: &ServerState, error: &io::Error) -> Pace {
        use ErrorKind::{ConnectionAborted, ConnectionReset, Interrupted};
        if matches!(error.kind(), ConnectionAborted | ConnectionReset | Interrupted) {
            return Pace::GoOn;
        }
        self.complain("pausing, since no connection can be accepted", error);
        self.make_room(server);
        Pace::Pause
    }

    /// Tells whether any connection was evicted. That visits them all, so it is tried only so often.
    fn make_room(&mut self, server: &ServerState) -> bool {
        if self.searched.is_some_and(|at| at.elapsed() < PAUSE) {
            return false;
        }
        (self.searched, self.descriptors) = (Some(Instant::now()), Descriptors::allowed());
        let has_evicted = server.evict_idle(self.descriptors.reserve);
        if has_evicted {
            self.complain("closing idle connections", &"the process is short of file descriptors");
        }
        has_evicted
    }

    /// Logs a warning, at most every ten seconds for each `action`.
    fn complain(&mut self, action: &'static str, reason: &dyn std::fmt::Display) {
        self.complaints.retain(|(_, at)| at.elapsed() < Duration::from_secs(10));
        if self.complaints.iter().all(|(recent, _)| *recent != action) {
            self.complaints.push((action, Instant::now()));
            tracing::warn!(target: "igo", "{action}: {reason}");
        }
    }
}

/// The process's limit on descriptors, and how many of them idle connections must leave free.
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

    /// A new descriptor gets the lowest free number, so all below that one are in use.
    fn free_after(&self, newest: &TcpStream) -> usize {
        self.limit.saturating_sub(newest.as_raw_fd() as usize)
    }
}
