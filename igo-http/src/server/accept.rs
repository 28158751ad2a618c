//! Taking connections in, and ceasing to without dropping one.

use std::{
    io::{self, ErrorKind, Read},
    net::SocketAddr,
    sync::Arc,
    time::Duration,
};

use igo_core::{Listener, Stage};
use socket2::SockRef;
use tokio::{
    net::{TcpListener, TcpStream},
    time::{Instant, sleep},
};

use super::{Connection, Launch, Server, kernel};

/// How long handshakes that are under way get to complete, once new ones are dropped.
const HANDSHAKE: Duration = Duration::from_millis(5);
/// How long accepting rests when the process is out of descriptors.
const PAUSE: Duration = Duration::from_millis(50);
/// More than any accept queue holds. It ends the sweep of a queue that is being refilled.
const SWEEP_LIMIT: usize = 1 << 17;
const FULL: &[u8] =
    b"HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";

pub(super) struct Acceptor {
    server: Arc<Server>,
    listener: Listener,
    incoming: TcpListener,
    launch: Launch,
    complained: Option<Instant>,
}

impl Acceptor {
    pub(super) fn new(server: Arc<Server>, listener: Listener, launch: Launch) -> io::Result<Self> {
        // Accepted sockets inherit this, which saves a system call on each.
        SockRef::from(listener.socket()).set_tcp_nodelay(true)?;
        let incoming = TcpListener::from_std(listener.socket().try_clone()?)?;
        Ok(Self { server, listener, incoming, launch, complained: None })
    }

    pub(super) async fn run(mut self) {
        let server = self.server.clone();
        server.app.reached(Stage::Ready).await;
        // A start that failed must take nothing from a process that is well.
        if server.app.is_ready() || !self.listener.is_shared() {
            server.draining.run_until_cancelled(self.accept()).await;
        }
        if !self.listener.is_shared() {
            server.cut.run_until_cancelled(self.sweep()).await;
        }
    }

    async fn accept(&mut self) {
        loop {
            match self.incoming.accept().await {
                Ok((stream, _)) if self.is_full() => self.refuse(&stream),
                Ok((stream, peer)) => self.admit(stream, peer),
                Err(error) => self.recover(error).await,
            }
        }
    }

    /// Closing a listener resets what waits in its queue, so empty the queue first.
    async fn sweep(&mut self) {
        if self.server.settings.syn_filter && kernel::drop_new_syns(self.listener.socket()).is_ok()
        {
            sleep(HANDSHAKE).await;
        }
        for _ in 0..SWEEP_LIMIT {
            let accepted = self.listener.socket().accept().and_then(|(stream, peer)| {
                stream.set_nonblocking(true)?;
                Ok((TcpStream::from_std(stream)?, peer))
            });
            match accepted {
                Ok((stream, peer)) => self.admit(stream, peer),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                Err(error) => self.recover(error).await,
            }
        }
    }

    fn admit(&self, stream: TcpStream, peer: SocketAddr) {
        (self.launch)(Connection::register(&self.server, stream, peer));
    }

    fn is_full(&self) -> bool {
        self.server.connections.len() >= self.server.settings.max_connections
    }

    fn refuse(&mut self, stream: &TcpStream) {
        let socket = SockRef::from(stream);
        // Unread input would turn the close into a reset.
        let _best_effort = ((&*socket).read(&mut [0; 4096]), socket.send(FULL));
        self.complain("refusing connections: http.max_connections are open");
    }

    async fn recover(&mut self, error: io::Error) {
        use ErrorKind::{ConnectionAborted, ConnectionReset, Interrupted};
        if !matches!(error.kind(), ConnectionAborted | ConnectionReset | Interrupted) {
            self.complain(&format!("pausing, since no connection can be accepted: {error}"));
            sleep(PAUSE).await;
        }
    }

    fn complain(&mut self, message: &str) {
        if self.complained.is_none_or(|last| last.elapsed() > Duration::from_secs(10)) {
            self.complained = Some(Instant::now());
            tracing::warn!(target: "igo", "{message}");
        }
    }
}
