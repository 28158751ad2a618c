//! Taking connections in, and ceasing to without dropping one.

mod syn_filter;

use std::{
    future::{pending, poll_fn},
    io::{self, ErrorKind},
    net::{SocketAddr, TcpListener},
    sync::{Arc, atomic::Ordering},
    task::{Context, Poll, ready},
    time::Duration,
};

use tokio::{
    net::TcpStream,
    time::{Instant, sleep, sleep_until},
};

use crate::{Handle, Stage, listeners::Listening, unless::unless};

/// How long handshakes that are under way get to complete, once new ones are dropped.
const HANDSHAKE: Duration = Duration::from_millis(5);
/// More than any accept queue holds. It ends the emptying of a queue that is being refilled.
const QUEUE_LIMIT: usize = 1 << 17;

type Attempt = io::Result<(TcpStream, SocketAddr)>;

/// A listening TCP socket in non-blocking mode, from [`Context::listen`](crate::Context::listen).
/// Dropping it closes this process's descriptor.
#[derive(Debug)]
pub struct Listener {
    app: Handle,
    listening: Arc<Listening>,
    /// The socket as the runtime knows it, from the first attempt to accept.
    registered: Option<tokio::net::TcpListener>,
    /// Once the queue is being emptied: from when, and how many more attempts that may take.
    emptying: Option<(Instant, usize)>,
    complained: Option<Instant>,
}

impl Listener {
    pub(crate) fn new(app: Handle, listening: Arc<Listening>) -> Self {
        Self { app, listening, registered: None, emptying: None, complained: None }
    }

    /// The next connection, or `None` once the drain has begun and the kernel's queue is empty.
    /// Drop the listener then, and no client is reset.
    ///
    /// Nothing is accepted before the app is ready. When the process is short of descriptors, this
    /// logs a warning and tries again.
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

/// The parts of `accept`. They are for igo-http, which makes room when descriptors run out and
/// empties the queue from another thread, and they may change in any release.
///
/// An error has been logged, and means that the caller should rest for `PAUSE`.
#[doc(hidden)]
impl Listener {
    pub const PAUSE: Duration = Duration::from_millis(50);

    pub fn may_accept(&self) -> impl Future<Output = ()> + use<> {
        let (app, is_shared) = (self.app.clone(), self.is_shared());
        async move {
            app.reached(Stage::Ready).await;
            // A start that failed must take nothing from a process that is well.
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

    /// Closing a listener resets what waits in its queue, so this gives all of that first.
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

    /// Asks the kernel itself, since the runtime's view of the socket may be old.
    fn accept_queued(&self) -> Attempt {
        let (stream, peer) = self.socket().accept()?;
        stream.set_nonblocking(true)?;
        let _entered = self.app.0.runtime().enter();
        Ok((TcpStream::from_std(stream)?, peer))
    }

    /// Passes over an error that concerns only one connection, and logs any other.
    fn unless_transient(&mut self, attempt: Attempt) -> Option<Attempt> {
        use ErrorKind::{ConnectionAborted, ConnectionReset, Interrupted};
        let Err(error) = &attempt else { return Some(attempt) };
        if matches!(error.kind(), ConnectionAborted | ConnectionReset | Interrupted) {
            return None;
        }
        if self.complained.is_none_or(|at| at.elapsed() >= Duration::from_secs(10)) {
            self.complained = Some(Instant::now());
            tracing::warn!(target: "igo", "pausing, since no connection can be accepted: {error}");
        }
        Some(attempt)
    }
}
