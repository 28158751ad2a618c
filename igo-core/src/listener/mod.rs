//! Accepts connections, and stops accepting at the drain without dropping any.

mod syn_filter;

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

use crate::{Handle, Stage, listeners::Listening, unless::unless};

/// How long handshakes in progress have to complete, once new SYNs are dropped.
const HANDSHAKE: Duration = Duration::from_millis(5);
/// The most connections to accept while emptying the queue. It is more than any accept queue holds,
/// and ends the loop if clients keep refilling the queue.
const QUEUE_LIMIT: usize = 1 << 17;

type Attempt = io::Result<(TcpStream, SocketAddr)>;

/// A listening TCP socket in non-blocking mode, from [`Context::listen`](crate::Context::listen).
/// Dropping it closes this process's file descriptor.
#[derive(Debug)]
pub struct Listener {
    app: Handle,
    listening: Arc<Listening>,
    /// The socket as registered with tokio. The first attempt to accept registers it.
    registered: Option<tokio::net::TcpListener>,
    /// Set once the accept queue is being emptied: when to start, and how many attempts are left.
    emptying: Option<(Instant, usize)>,
    last_warned: Option<Instant>,
}

// The first release's listener had both. A panic cannot leave one in an inconsistent state.
impl UnwindSafe for Listener {}
impl RefUnwindSafe for Listener {}

impl Listener {
    pub(crate) fn new(app: Handle, listening: Arc<Listening>) -> Self {
        Self { app, listening, registered: None, emptying: None, last_warned: None }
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
                self.may_accept().await;
                poll_fn(|cx| self.poll_accept(cx)).await
            };
            let attempt = match unless(app.reached(Stage::Draining), serving).await {
                Some(attempt) => attempt,
                None => self.accept_remaining(true).await?,
            };
            match attempt {
                Ok(accepted) => return Some(accepted),
                Err(_) => sleep(Self::PAUSE).await,
            }
        }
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
}

/// The parts of `accept`. They are for igo-http, which makes room when file descriptors run out and
/// empties the queue from another thread. They may change in any release.
///
/// When one of them returns an error, it has already logged it, and the caller should sleep for
/// `PAUSE`.
#[doc(hidden)]
impl Listener {
    pub const PAUSE: Duration = Duration::from_millis(50);

    pub fn may_accept(&self) -> impl Future<Output = ()> + use<> {
        let (app, is_shared) = (self.app.clone(), self.is_shared());
        async move {
            app.reached(Stage::Ready).await;
            // A process that failed to start must not take connections from a healthy one.
            if is_shared && !app.0.has_served() {
                pending::<()>().await;
            }
        }
    }

    pub fn poll_accept(&mut self, cx: &mut Context<'_>) -> Poll<Attempt> {
        loop {
            let attempt = match self.register() {
                Ok(listener) => ready!(listener.poll_accept(cx)),
                Err(error) => Err(error),
            };
            if let Some(attempt) = self.unless_transient(attempt) {
                return Poll::Ready(attempt);
            }
        }
    }

    /// Returns the next connection in the accept queue, or `None` when none is left to take.
    /// Closing a listener resets the queued connections, so they are accepted first.
    pub async fn accept_remaining(&mut self, drops_new_syns: bool) -> Option<Attempt> {
        if self.emptying.is_none() && !self.is_shared() {
            let is_filtered = drops_new_syns && syn_filter::drop_new_syns(self.socket()).is_ok();
            let wait = if is_filtered { HANDSHAKE } else { Duration::ZERO };
            self.emptying = Some((Instant::now() + wait, QUEUE_LIMIT));
        }
        loop {
            let (from, left) = self.emptying.as_mut()?;
            if Instant::now() < *from {
                sleep_until(*from).await;
            }
            *left = left.checked_sub(1)?;
            match self.accept_queued() {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return None,
                attempt => {
                    if let Some(attempt) = self.unless_transient(attempt) {
                        return Some(attempt);
                    }
                }
            }
        }
    }
}

impl Listener {
    fn register(&mut self) -> io::Result<&tokio::net::TcpListener> {
        let registered = match self.registered.take() {
            Some(registered) => registered,
            None => tokio::net::TcpListener::from_std(self.socket().try_clone()?)?,
        };
        Ok(self.registered.insert(registered))
    }

    /// Calls `accept` on the socket directly, since tokio's readiness state may be stale.
    fn accept_queued(&self) -> Attempt {
        let (stream, peer) = self.socket().accept()?;
        stream.set_nonblocking(true)?;
        let _entered = self.app.0.runtime().enter();
        Ok((TcpStream::from_std(stream)?, peer))
    }

    /// Returns `None` for an error that affects only one connection. Any other error is returned,
    /// and logged at most every 10 s.
    fn unless_transient(&mut self, attempt: Attempt) -> Option<Attempt> {
        use ErrorKind::{ConnectionAborted, ConnectionReset, Interrupted};
        let Err(error) = &attempt else { return Some(attempt) };
        if matches!(error.kind(), ConnectionAborted | ConnectionReset | Interrupted) {
            return None;
        }
        if self.last_warned.is_none_or(|at| at.elapsed() >= Duration::from_secs(10)) {
            self.last_warned = Some(Instant::now());
            tracing::warn!(target: "igo", "pausing, since no connection can be accepted: {error}");
        }
        Some(attempt)
    }
}
