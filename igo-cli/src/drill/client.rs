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
    connection::{Connection, Port, Protocol, Reuse, is_refusal},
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
    reuse: Reuse,
    /// The longest time that the client stays idle between two requests.
    rest: Duration,
}

impl Load {
    pub(super) fn start(self: &Arc<Self>) -> JoinSet<io::Result<Tally>> {
        let Plan { requests, clients, rest, .. } = &*self.plan;
        let (streams, mut requests): (Vec<_>, Vec<_>) =
            requests.iter().cloned().partition(Request::is_stream);
        let mut profiles = Vec::new();
        if !requests.is_empty() {
            // Of every four clients, one rests between its requests and one reconnects for each.
            for number in 0..*clients {
                let rest = if number % 4 == 1 { *rest } else { Duration::ZERO };
                let reuse = if number % 4 == 3 { Reuse::Close } else { Reuse::KeepAlive };
                profiles.push(ClientProfile { requests: requests.clone(), reuse, rest });
                requests.rotate_left(1);
            }
        }
        for _ in 0..LISTENERS.min((*clients).into()) {
            for stream in &streams {
                profiles.push(ClientProfile {
                    requests: vec![stream.clone()],
                    reuse: Reuse::KeepAlive,
                    rest: PAUSE,
                });
            }
        }
        profiles.into_iter().map(|profile| self.clone().client(profile)).collect()
    }

    async fn client(self: Arc<Self>, profile: ClientProfile) -> io::Result<Tally> {
        let mut tally = Tally::default();
        let mut open = HashMap::new();
        let mut requests = profile.requests.iter().cycle().peekable();
        while let Some(request) = requests.peek().filter(|_| !self.over.is_cancelled()) {
            let protocol = match request.kind {
                Kind::Grpc => Protocol::Http2,
                Kind::WebSocket => Protocol::Http1,
                Kind::Plain | Kind::Events => self.plan.protocol,
            };
            let key = (request.server.as_str(), protocol);
            let mut connection = match open.remove(&key) {
                Some(connection) => connection,
                None => {
                    match self.connect(&self.ports[&request.server], protocol, &mut tally).await? {
                        Some(connection) => connection,
                        None => break,
                    }
                }
            };
            let number = self.plan.counter.fetch_add(1, Ordering::Relaxed);
            let outcome = match connection.send(request, number, profile.reuse).await {
                Ok(response) => reply::read(request.kind, response, &self.over).await,
                Err(outcome) => outcome,
            };
            match outcome {
                RequestOutcome::Unsent => continue,
                RequestOutcome::Lost => {
                    tally.lost += 1;
                    if !self.signalled.is_cancelled() {
                        tally.lost_before_signal += 1;
                    }
                }
                RequestOutcome::Rejected => tally.rejected += 1,
                RequestOutcome::Answered(status) => {
                    tally.answer(request.name(), status);
                    if profile.reuse == Reuse::KeepAlive {
                        open.insert(key, connection);
                    }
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
        protocol: Protocol,
        tally: &mut Tally,
    ) -> io::Result<Option<Connection>> {
        while let Some(opened) =
            self.over.run_until_cancelled(Connection::open(port, protocol)).await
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
