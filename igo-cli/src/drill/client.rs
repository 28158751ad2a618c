//! A client that never sends a request twice.

use std::{
    collections::HashMap,
    io::{self, ErrorKind},
    net::SocketAddr,
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use tokio::{
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    balancer::{Backend, Balancer},
    connection::{Connection, Protocol, Reuse, is_refusal},
    plan::Plan,
    record::{Record, Sample},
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
    pub(super) balancer: Balancer,
    pub(super) record: Mutex<Record>,
    /// Cancelled when the only server has been told to stop. From then on a client that is refused
    /// stops too, as it would go to another instance.
    pub(super) closing: CancellationToken,
    /// Cancelled when the clients must stop sending. They still wait for requests already sent.
    over: CancellationToken,
}

pub(super) struct Clients {
    load: Arc<Load>,
    tasks: JoinSet<io::Result<()>>,
}

/// The connections that one client keeps open.
type Pool = HashMap<(SocketAddr, Protocol), Connection>;

struct ClientProfile {
    requests: Vec<Request>,
    reuse: Reuse,
    /// The longest time that the client stays idle between two requests.
    rest: Duration,
}

impl Load {
    pub(super) fn new(plan: Arc<Plan>) -> Arc<Self> {
        Arc::new(Self {
            plan,
            balancer: Balancer::default(),
            record: Mutex::new(Record::begin()),
            closing: CancellationToken::new(),
            over: CancellationToken::new(),
        })
    }

    pub(super) fn start(self: &Arc<Self>) -> Clients {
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
        let tasks = profiles.into_iter().map(|profile| self.clone().client(profile)).collect();
        Clients { load: self.clone(), tasks }
    }

    async fn client(self: Arc<Self>, profile: ClientProfile) -> io::Result<()> {
        let mut pool = Pool::new();
        let mut requests = profile.requests.iter().cycle().peekable();
        while let Some(request) = requests.peek().filter(|_| !self.over.is_cancelled()) {
            let began = Instant::now();
            let backend = self.balancer.pick();
            let outcome = match &backend {
                Some(backend) => self.send(request, backend, profile.reuse, &mut pool).await?,
                None => RequestOutcome::Refused,
            };
            let release = backend.map(|backend| backend.release);
            self.record.lock().add(Sample { request, release, began, outcome });
            let pause = match outcome {
                RequestOutcome::Unsent => continue,
                RequestOutcome::Refused if self.closing.is_cancelled() => break,
                RequestOutcome::Refused => PAUSE,
                RequestOutcome::Answered(_) | RequestOutcome::Rejected | RequestOutcome::Lost => {
                    requests.next();
                    profile.rest.mul_f64(fastrand::f64())
                }
            };
            if !pause.is_zero() {
                self.over.run_until_cancelled(sleep(pause)).await;
            }
        }
        Ok(())
    }

    async fn send(
        &self,
        request: &Request,
        backend: &Backend,
        reuse: Reuse,
        pool: &mut Pool,
    ) -> io::Result<RequestOutcome> {
        let protocol = match request.kind {
            Kind::Grpc => Protocol::Http2,
            Kind::WebSocket => Protocol::Http1,
            Kind::Plain | Kind::Events => self.plan.protocol,
        };
        let port = &backend.ports[&request.server];
        let mut connection = match pool.remove(&(port.address, protocol)) {
            Some(connection) => connection,
            None => match self.over.run_until_cancelled(Connection::open(port, protocol)).await {
                Some(Ok(connection)) => connection,
                Some(Err(error)) if is_refusal(&error) => return Ok(RequestOutcome::Refused),
                // We are out of local ports, which is no fault of the server's.
                Some(Err(error)) if error.kind() == ErrorKind::AddrNotAvailable => {
                    sleep(PAUSE).await;
                    return Ok(RequestOutcome::Unsent);
                }
                Some(Err(error)) => return Err(error),
                None => return Ok(RequestOutcome::Unsent),
            },
        };
        let number = self.plan.counter.fetch_add(1, Ordering::Relaxed);
        let outcome = match connection.send(request, number, reuse).await {
            Ok(response) => reply::read(request.kind, response, &self.over).await,
            Err(outcome) => outcome,
        };
        if matches!(outcome, RequestOutcome::Answered(_)) && reuse == Reuse::KeepAlive {
            pool.insert((port.address, protocol), connection);
        }
        Ok(outcome)
    }
}

impl Clients {
    /// Stops sending, and waits up to `limit` for the replies that are outstanding.
    pub(super) async fn stop(&mut self, limit: Duration) -> Result<()> {
        self.load.over.cancel();
        timeout(limit, self.ended()).await.unwrap_or(Ok(()))
    }

    /// Resolves once every request has its outcome, which is soon after the servers have gone.
    pub(super) async fn ended(&mut self) -> Result<()> {
        while let Some(ending) = self.tasks.join_next().await {
            ending?.context("the drill's own client failed")?;
        }
        Ok(())
    }
}
