//! A client that never sends a request twice.

use std::{
    io::{self, ErrorKind},
    net::SocketAddr,
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{
    StatusCode,
    client::conn::http1::{self, SendRequest},
    header::{CONNECTION, HOST, HeaderValue},
};
use hyper_util::rt::TokioIo;
use tokio::{net::TcpStream, time::sleep};
use tokio_util::sync::CancellationToken;

use super::{outcome::Tally, request::Request};

/// How long a client that was turned away waits, so that it does not spin.
const PAUSE: Duration = Duration::from_millis(10);
/// What the drain guard's 503 has in its body.
const GUARD: &str = "SERVICE_UNAVAILABLE";

pub(super) struct Connection {
    sender: SendRequest<Full<Bytes>>,
    host: HeaderValue,
}

pub(super) enum Fate {
    Answered(StatusCode),
    Rejected,
    /// Sent, and never answered in full.
    Lost,
    /// The connection was seen to be closed in time, so any client would use another.
    Unsent,
}

impl Connection {
    pub(super) async fn open(address: SocketAddr) -> io::Result<Self> {
        let stream = TcpStream::connect(address).await?;
        // On loopback, a connection to a closed port can be given that very port, and reach itself.
        if stream.local_addr()? == address {
            return Err(ErrorKind::ConnectionRefused.into());
        }
        stream.set_nodelay(true)?;
        let (sender, driver) =
            http1::handshake(TokioIo::new(stream)).await.map_err(io::Error::other)?;
        tokio::spawn(driver);
        Ok(Self { sender, host: address.to_string().parse().map_err(io::Error::other)? })
    }

    pub(super) async fn send(&mut self, mut request: Request, keep_alive: bool) -> Fate {
        request.headers_mut().entry(HOST).or_insert(self.host.clone());
        if !keep_alive {
            request.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        if self.sender.ready().await.is_err() {
            return Fate::Unsent;
        }
        let (head, mut body) = match self.sender.try_send_request(request).await {
            Ok(response) => response.into_parts(),
            Err(error) if error.message().is_some() => return Fate::Unsent,
            Err(_) => return Fate::Lost,
        };
        let mut opening = Vec::new();
        while let Some(frame) = body.frame().await {
            let Ok(frame) = frame else { return Fate::Lost };
            if head.status == StatusCode::SERVICE_UNAVAILABLE && opening.len() < 1024 {
                opening.extend(frame.into_data().unwrap_or_default());
            }
        }
        let guarded = String::from_utf8_lossy(&opening).contains(GUARD);
        if guarded { Fate::Rejected } else { Fate::Answered(head.status) }
    }
}

/// What the clients of one round share.
pub(super) struct Load {
    pub(super) address: SocketAddr,
    pub(super) requests: Vec<Request>,
    pub(super) signalled: CancellationToken,
    /// Ask no more. A request that has been sent is still waited for.
    pub(super) over: CancellationToken,
    /// In a shutdown a refused client goes elsewhere. In a reload there is nowhere else.
    pub(super) leave_when_refused: bool,
}

impl Load {
    pub(super) async fn client(self: Arc<Self>, number: usize) -> io::Result<Tally> {
        let (mut tally, mut open) = (Tally::default(), None);
        let keep_alive = number % 4 != 3;
        let mut requests = self.requests.iter().cycle().skip(number).peekable();
        while !self.over.is_cancelled() {
            let mut connection = match open.take() {
                Some(connection) => connection,
                None => match self.connect(&mut tally).await? {
                    Some(connection) => connection,
                    None => break,
                },
            };
            let request = *requests.peek().expect("a cycle has no end");
            match connection.send(request.clone(), keep_alive).await {
                Fate::Unsent => continue,
                Fate::Lost => tally.lose(self.signalled.is_cancelled()),
                Fate::Rejected => tally.rejected += 1,
                Fate::Answered(status) => {
                    tally.answer(status);
                    open = keep_alive.then_some(connection);
                }
            }
            requests.next();
        }
        Ok(tally)
    }

    async fn connect(&self, tally: &mut Tally) -> io::Result<Option<Connection>> {
        while let Some(opened) = self.over.run_until_cancelled(Connection::open(self.address)).await
        {
            match opened {
                Ok(connection) => return Ok(Some(connection)),
                Err(error) if is_refusal(&error) => {
                    tally.refused += 1;
                    if self.leave_when_refused && self.signalled.is_cancelled() {
                        break;
                    }
                }
                // We are out of local ports, which is no fault of the server's.
                Err(error) if error.kind() == ErrorKind::AddrNotAvailable => {}
                Err(error) => return Err(error),
            }
            sleep(PAUSE).await;
        }
        Ok(None)
    }
}

pub(super) fn is_refusal(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::ConnectionRefused | ErrorKind::ConnectionReset)
}
