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
    reply::{self, Fate},
    request::{Kind, Request},
};

/// How long a client that was turned away waits, so that it does not spin.
const PAUSE: Duration = Duration::from_millis(10);
/// How many clients listen to each event stream or WebSocket.
const LISTENERS: usize = 4;

/// What the clients of one round share.
pub(super) struct Load {
    pub(super) plan: Arc<Plan>,
    /// By the server's name.
    pub(super) ports: BTreeMap<String, Port>,
    pub(super) signalled: CancellationToken,
    /// Ask no more. A request that has been sent is still waited for.
    pub(super) over: CancellationToken,
}

struct Habits {
    requests: Vec<Request>,
    keeps_alive: bool,
    /// The longest that it waits between two requests.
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
            all.push(Habits { requests: requests.clone(), keeps_alive: number % 4 != 3, rest });
            requests.rotate_left(1);
        }
        for stream in streams.iter().cycle().take(streams.len() * LISTENERS.min((*clients).into()))
        {
            all.push(Habits { requests: vec![stream.clone()], keeps_alive: true, rest: PAUSE });
        }
        all.into_iter().map(|habits| self.clone().client(habits)).collect()
    }

    async fn client(self: Arc<Self>, habits: Habits) -> io::Result<Tally> {
        let (mut tally, mut open) = (Tally::default(), HashMap::new());
        let mut requests = habits.requests.iter().cycle().peekable();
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
            let fate = match connection.send(request, number, habits.keeps_alive).await {
                Ok(response) => reply::read(request.kind, response, &self.over).await,
                Err(fate) => fate,
            };
            match fate {
                Fate::Unsent => continue,
                Fate::Lost => tally.lose(self.signalled.is_cancelled()),
                Fate::Rejected => tally.rejected += 1,
                Fate::Answered(status) => {
                    tally.answer(request.name(), status);
                    open.extend(habits.keeps_alive.then_some((key, connection)));
                }
            }
            requests.next();
            if !habits.rest.is_zero() {
                self.over.run_until_cancelled(sleep(habits.rest.mul_f64(fastrand::f64()))).await;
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
                    // In a shutdown a refused client goes elsewhere. In a reload there is nowhere else.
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
