//! Accepts connections, and stops accepting at the drain without dropping any.

use std::{
    future::{pending, poll_fn},
    io::{self, ErrorKind},
    net::{SocketAddr, TcpListener},
    panic::{RefUnwindSafe, UnwindSafe},
    sync::{Arc, atomic::Ordering},
    task::{Context, Poll, ready},
    time::Duration,
};

use tokio::{
    net::TcpStream,
    time::{Instant, sleep, sleep_until},
};

use super::{Listening, syn_filter};
use crate::{Handle, Stage, isolation::unless};

/// How long handshakes in progress have to complete, once new SYNs are dropped.
const HANDSHAKE: Duration = Duration::from_millis(5);
/// The most connections to accept while emptying the queue. It is more than any accept queue holds,
/// and ends the loop if clients keep refilling the queue.
const QUEUE_LIMIT: usize = 1 << 17;
/// How long `accept` waits after an error before it tries again.
const PAUSE: Duration = Duration::from_millis(50);
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

/// A listening TCP socket in non-blocking mode, from [`Context::listen`](crate::Context::listen).
/// Dropping it closes this process's file descriptor.
///
/// Most plugins need only [`accept`](Self::accept). A server that does more, such as closing idle
/// connections when file descriptors run out, uses its parts: it waits until the listener is
/// [`ready`](Self::ready), calls [`poll_accept`](Self::poll_accept) until the drain begins, and then
/// [`accept_remaining`](Self::accept_remaining) until that returns `None`.
#[derive(Debug)]
pub struct Listener {
    app: Handle,
    listening: Arc<Listening>,
    /// The socket as registered with tokio. The first attempt to accept registers it.
    registered: Option<tokio::net::TcpListener>,
    uses_syn_filter: bool,
    emptying: Option<Emptying>,
    last_warned: Option<Instant>,
}

/// The progress of emptying the accept queue.
#[derive(Debug)]
struct Emptying {
    starts_at: Instant,
    attempts_left: usize,
}

// A panic cannot leave a listener in an inconsistent state.
impl UnwindSafe for Listener {}
impl RefUnwindSafe for Listener {}

impl Listener {
    pub(crate) fn new(app: Handle, listening: Arc<Listening>) -> Self {
        Self {
            app,
            listening,
            registered: None,
            uses_syn_filter: true,
            emptying: None,
            last_warned: None,
        }
    }

    /// Returns the next connection, or `None` once the drain has begun and the kernel's accept
    /// queue is empty. Drop the listener after `None`, and no client is reset.
    ///
    /// Nothing is accepted before the app is ready. When the process runs out of file descriptors,
    /// this logs a warning and tries again.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future loses no connection.
    pub async fn accept(&mut self) -> Option<(TcpStream, SocketAddr)> {
        let app = self.app.clone();
        loop {
            let serving = async {
                self.ready().await;
                poll_fn(|cx| self.poll_accept(cx)).await
            };
            let attempt = match unless(app.reached(Stage::Draining), serving).await {
                Some(attempt) => attempt,
                None => self.accept_remaining().await?,
            };
            match attempt {
                Ok(accepted) => return Some(accepted),
                Err(_) => sleep(PAUSE).await,
            }
        }
    }

    /// Resolves once this process may take connections, which is when its start-up has ended.
    ///
    /// If the start fails and the socket [is shared](Self::is_shared), this never resolves, so that
    /// the healthy process gets every connection. The future does not borrow the listener.
    pub fn ready(&self) -> impl Future<Output = ()> + Send + use<> {
        let app = self.app.clone();
        let is_shared = self.is_shared();
        async move {
            app.reached(Stage::Ready).await;
            if is_shared && !app.life.has_served() {
                pending::<()>().await;
            }
        }
    }

    /// Polls for the next connection, whatever the app's stage is.
    ///
    /// # Errors
    ///
    /// Fails if no connection can be accepted for now, as when file descriptors have run out. The
    /// error has been logged. Pause for some tens of milliseconds, and poll again.
    pub fn poll_accept(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<(TcpStream, SocketAddr)>> {
        loop {
            let attempt = match self.register() {
                Ok(listener) => ready!(listener.poll_accept(cx)),
                Err(error) => Err(error),
            };
            match attempt {
                Ok(accepted) => return Poll::Ready(Ok(accepted)),
                Err(error) if affects_one_connection(&error) => {}
                Err(error) => return Poll::Ready(Err(self.logged(error))),
            }
        }
    }

    /// Returns the next connection in the kernel's accept queue, or `None` when none is left.
    /// Closing a listener resets the queued connections, so call this until `None` first.
    ///
    /// The queue of a socket that [is shared](Self::is_shared) is left to the other process. This
    /// works on any runtime, also while the app's own is blocked. The connections belong to the
    /// app's runtime.
    ///
    /// # Errors
    ///
    /// As for [`poll_accept`](Self::poll_accept).
    ///
    /// # Cancel safety
    ///
    /// Dropping the future loses no connection.
    pub async fn accept_remaining(&mut self) -> Option<io::Result<(TcpStream, SocketAddr)>> {
        if self.emptying.is_none() && !self.is_shared() {
            self.emptying = Some(self.begin_emptying());
        }
        loop {
            let emptying = self.emptying.as_mut()?;
            if Instant::now() < emptying.starts_at {
                sleep_until(emptying.starts_at).await;
            }
            emptying.attempts_left = emptying.attempts_left.checked_sub(1)?;
            match self.accept_queued() {
                Ok(accepted) => return Some(Ok(accepted)),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return None,
                Err(error) if affects_one_connection(&error) => {}
                Err(error) => return Some(Err(self.logged(error))),
            }
        }
    }

    /// Sets whether the kernel ignores new clients while the accept queue is emptied, which is the
    /// default on Linux. They try again a second later, and are refused then. Without the filter, a
    /// client that connects just before the listener closes is reset.
    pub fn set_syn_filter(&mut self, is_on: bool) {
        self.uses_syn_filter = is_on;
    }

    /// The socket, for its address and its options.
    pub fn socket(&self) -> &TcpListener {
        &self.listening.socket
    }

    /// Whether another process will go on accepting here: systemd, or the other side of a reload.
    /// If so, leave the accept queue and the socket's options alone when stopping.
    pub fn is_shared(&self) -> bool {
        self.listening.activated || self.listening.shared.load(Ordering::Acquire)
    }

    fn register(&mut self) -> io::Result<&tokio::net::TcpListener> {
        let registered = match self.registered.take() {
            Some(registered) => registered,
            None => tokio::net::TcpListener::from_std(self.socket().try_clone()?)?,
        };
        Ok(self.registered.insert(registered))
    }

    fn begin_emptying(&self) -> Emptying {
        let is_filtered = self.uses_syn_filter && syn_filter::drop_new_syns(self.socket()).is_ok();
        let wait = if is_filtered { HANDSHAKE } else { Duration::ZERO };
        Emptying { starts_at: Instant::now() + wait, attempts_left: QUEUE_LIMIT }
    }

    /// Calls `accept` on the socket directly, since tokio's readiness state may be stale.
    fn accept_queued(&self) -> io::Result<(TcpStream, SocketAddr)> {
        let (stream, peer) = self.socket().accept()?;
        stream.set_nonblocking(true)?;
        let _entered = self.app.life.runtime().enter();
        Ok((TcpStream::from_std(stream)?, peer))
    }

    /// Logs the error, unless one was logged a moment ago, and returns it.
    fn logged(&mut self, error: io::Error) -> io::Error {
        if self.last_warned.is_none_or(|at| at.elapsed() >= WARNING_INTERVAL) {
            self.last_warned = Some(Instant::now());
            tracing::warn!(target: "igo", "pausing, since no connection can be accepted: {error}");
        }
        error
    }
}

fn affects_one_connection(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::ConnectionAborted | ErrorKind::ConnectionReset | ErrorKind::Interrupted
    )
}
