//! One client, with a pool of one connection.

use std::{
    io,
    net::{SocketAddr, TcpStream},
    thread,
    time::{Duration, Instant},
};

use igo_tests::{Wire, request};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Request {
    Hello,
    /// It takes 3 s.
    Slow,
    /// It creates a note, and enqueues a job for it.
    Announce,
}

pub(crate) struct Client {
    service: SocketAddr,
    keeps_connection: bool,
    kept: Option<Wire>,
}

impl Request {
    fn text(self) -> String {
        match self {
            Self::Hello => request("GET /"),
            Self::Slow => request("GET /slow"),
            Self::Announce => {
                let head = "POST /announcements HTTP/1.1\r\nhost: test\r\n\
                            content-type: application/json";
                let body = r#"{"text":"hi"}"#;
                format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len())
            }
        }
    }
}

impl Client {
    pub(crate) fn new(service: SocketAddr, keeps_connection: bool) -> Self {
        Self { service, keeps_connection, kept: None }
    }

    /// Gives the body of a successful reply, or the cause of the failure.
    ///
    /// Like any real pool, it obeys `Connection: close`, and does not send on a connection that it
    /// can see is closed.
    pub(crate) fn send(&mut self, request: Request) -> Result<String, String> {
        let kept = self.kept.take().filter(|wire| stays_open(wire, Duration::ZERO));
        let (mut wire, age) = match kept {
            Some(wire) => (wire, "kept"),
            None => {
                (self.connect().map_err(|error| format!("connecting: {}", error.kind()))?, "new")
            }
        };
        let reply = wire.try_send(request.text()).and_then(|()| wire.reply());
        let reply = reply.map_err(|error| format!("on a {age} connection: {}", error.kind()))?;
        if self.keeps_connection && !reply.says_close() {
            self.kept = Some(wire);
        }
        match reply.status {
            200 | 201 => Ok(reply.body),
            status => Err(format!("status {status}")),
        }
    }

    /// Closes the kept connection as soon as the server does, like the pools of hyper and Go.
    ///
    /// A close that comes after the pod has gone is never acknowledged. The node then remembers the
    /// connection, and may send a later one from the same port to that pod's address.
    pub(crate) fn rest(&mut self, duration: Duration) {
        let end = Instant::now() + duration;
        self.kept = self.kept.take().filter(|wire| stays_open(wire, duration));
        thread::sleep(end.saturating_duration_since(Instant::now()));
    }

    fn connect(&self) -> io::Result<Wire> {
        Wire::with(TcpStream::connect_timeout(&self.service, CONNECT_TIMEOUT)?, None)
    }
}

/// Waits for `duration`, or until the server closes the idle connection.
fn stays_open(wire: &Wire, duration: Duration) -> bool {
    let socket: &TcpStream = wire.0.get_ref();
    let timeout = Timespec::try_from(duration).unwrap();
    poll(&mut [PollFd::new(socket, PollFlags::IN)], Some(&timeout)).unwrap() == 0
}
