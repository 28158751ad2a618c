//! A client that never sends a request twice.

use std::{
    collections::{BTreeMap, HashMap},
    io::{self, ErrorKind},
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use tokio::{task::JoinSet, time::sleep};
use tokio_util::sync::CancellationToken;

use super::{
    connection::{Connection, Port, is_refusal},
    outcome::Tally,
    plan::Plan,
    reply::{self, RequestOutcome},
    request::{Kind, Request},
};

/// How long a client waits after a refused connection, so that it does not busy-loop.
const PAUSE: Duration = Duration::from_millis(10);
/// How many clients listen to each event stream or WebSocket.
const LISTENERS: usize = 4;

/// What the clients of one round share.
pub(super) struct Load {
    pub(super) plan: Arc<Plan>,
    /// The port of each server, by the server's name.
    pub(super) ports: BTreeMap<String, Port>,
    pub(super) signalled: CancellationToken,
    /// Cancelled when the clients must stop sending. They still wait for requests already sent.
    pub(super) over: CancellationToken,
}

struct ClientProfile {
    requests: Vec<Request>,
    keeps_alive: bool,
    /// The longest time that the client stays idle between two requests.
    rest: Duration,
}

impl Load {
    pub(super) fn start(self: &Arc<Self>) -> JoinSet<io::Result<Tally>> {
        let Plan { requests, clients, rest, .. } = &*self.plan;
        let (streams, mut requests): (Vec<_>, Vec<_>) =
            requests.iter().cloned().partition(Request::is_stream);
        let mut all = Vec::new();
        for number in (0..*clients).filter(|_| self.plan.requests.len() > streams.len()) {
            let rest = if number % 4 == 1 { *rest } else { Duration::ZERO };
            all.push(ClientProfile {
                requests: requests.clone(),
                keeps_alive: number % 4 != 3,
                rest,
            });
            requests.rotate_left(1);
        }
        for stream in streams.iter().cycle().take(streams.len() * LISTENERS.min((*clients).into()))
        {
            all.push(ClientProfile {
                requests: vec![stream.clone()],
                keeps_alive: true,
                rest: PAUSE,
            });
        }
        all.into_iter().map(|profile| self.clone().client(profile)).collect()
    }

    async fn client(self: Arc<Self>, profile: ClientProfile) -> io::Result<Tally> {
        let (mut tally, mut open) = (Tally::default(), HashMap::new());
        let mut requests = profile.requests.iter().cycle().peekable();
        while let Some(request) = requests.peek().filter(|_| !self.over.is_cancelled()) {
            let is_http2 =
                request.kind == Kind::Grpc || self.plan.http2 && request.kind != Kind::WebSocket;
            let key = (request.server.as_str(), is_http2);
            let mut connection = match open.remove(&key) {
                Some(connection) => connection,
                None => match self.connect(&self.ports[key.0], is_http2, &mut tally).await? {
                    Some(connection) => connection,
                    None => break,
                },
            };
            let number = self.plan.counter.fetch_add(1, Ordering::Relaxed);
            let request_outcome = match connection.send(request, number, profile.keeps_alive).await
            {
                Ok(response) => reply::read(request.kind, response, &self.over).await,
                Err(request_outcome) => request_outcome,
            };
            match request_outcome {
                RequestOutcome::Unsent => continue,
                RequestOutcome::Lost => tally.lose(self.signalled.is_cancelled()),
                RequestOutcome::Rejected => tally.rejected += 1,
                RequestOutcome::Answered(status) => {
                    tally.answer(request.name(), status);
                    open.extend(profile.keeps_alive.then_some((key, connection)));
                }
            }
            requests.next();
            if !profile.rest.is_zero() {
                self.over.run_until_cancelled(sleep(profile.rest.mul_f64(fastrand::f64()))).await;
            }
        }
        Ok(tally)
    }

    async fn connect(
        &self,
        port: &Port,
        is_http2: bool,
        tally: &mut Tally,
    ) -> io::Result<Option<Connection>> {
        while let Some(opened) =
            self.over.run_until_cancelled(Connection::open(port, is_http2)).await
        {
            match opened {
                Ok(connection) => return Ok(Some(connection)),
                Err(error) if is_refusal(&error) => {
                    tally.refused += 1;
                    // In a shutdown, a refused client would go to another instance, so it stops. In
                    // a reload there is no other instance, so it keeps trying.
                    if !self.plan.is_reload() && self.signalled.is_cancelled() {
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
