//! One run of the server: its start, the signal, and what it does then.

use std::{
    future::pending,
    net::SocketAddr,
    os::unix::process::ExitStatusExt,
    process::ExitStatus,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Result, bail};
use hyper::StatusCode;
use rustix::process::kill_process;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{
    balancer::{Backend, Release},
    connection::{Connection, Port, Reuse, connect, is_refusal},
    log::{Log, Reload},
    outcome::{ProcessOutcome, Round},
    plan::Plan,
    reply::{self, RequestOutcome},
    request::Kind,
    subject::{Running, Subject},
    timeline::{Life, Span},
};
use crate::launch::group::Group;

/// The polling interval, which limits the precision of the reported times.
const POLL: Duration = Duration::from_millis(2);
/// How long to watch a server that reloads without replacing its first process, as nginx does.
const RELOAD_IN_PLACE: Duration = Duration::from_secs(2);

pub(super) struct Instance {
    pub(super) plan: Arc<Plan>,
    pub(super) backend: Arc<Backend>,
    group: Group,
    log: Log,
    has_probe: bool,
    /// When each part of its life began.
    milestones: Vec<(&'static str, Instant)>,
}

/// What is left of an instance.
pub(super) struct Remains {
    pub(super) log: Log,
    pub(super) life: Life,
}

impl Instance {
    pub(super) fn spawn(subject: &Subject, plan: &Arc<Plan>, release: Release) -> Result<Self> {
        let Running { group, addresses, log } = subject.start(plan)?;
        let port = |(name, tls): (&String, &Option<_>)| {
            (name.clone(), Port { address: addresses[name], tls: tls.clone() })
        };
        Ok(Self {
            plan: plan.clone(),
            backend: Arc::new(Backend { release, ports: plan.servers.iter().map(port).collect() }),
            group,
            log,
            has_probe: false,
            milestones: vec![("starting", Instant::now())],
        })
    }

    pub(super) async fn wait_until_ready(&mut self) -> Result<()> {
        let Self { plan, backend, group, .. } = self;
        let mut last = None;
        let ready = async {
            loop {
                last = probe(plan, backend).await.or(last);
                match last {
                    Some(status) if !status.is_server_error() => return status,
                    _ => sleep(10 * POLL).await,
                }
            }
        };
        tokio::select! {
            status = ready => {
                self.has_probe = status.is_success();
                self.milestones.push(("serving", Instant::now()));
                return Ok(());
            }
            status = exit_of(group) => bail!("the server ended with {} before it was ready", status?),
            () = sleep(plan.ready_timeout) => {}
        }
        let address = backend.ports[&plan.probe.server].address;
        let cause = match last {
            Some(status) => format!("{} answers {status}", plan.probe.path()),
            None => format!("nothing answers on {address}, the PORT that it was given"),
        };
        bail!("the server was not ready after {:?} (--ready-timeout): {cause}", plan.ready_timeout)
    }

    pub(super) async fn exited(&mut self) -> Result<ExitStatus> {
        exit_of(&mut self.group).await
    }

    /// Sends the plan's signal, and returns what the server has done then.
    pub(super) async fn signal(&mut self) -> Result<Round> {
        let Self { plan, backend, group, log, has_probe, milestones } = self;
        let began = Instant::now();
        let mut round = Round {
            has_probe: *has_probe,
            signalled_at: Some(SystemTime::now()),
            ..Round::default()
        };
        milestones.push((if plan.is_reload() { "reloading" } else { "stopping" }, began));
        kill_process(group.pid(), plan.signal.signal)?;

        let watching = async {
            let unready = async {
                if *has_probe {
                    until_unready(plan, backend).await;
                    round.readiness_failed = Some(began.elapsed());
                }
            };
            let closed = async {
                until_closed(backend.ports[&plan.probe.server].address).await;
                round.port_closed = Some(began.elapsed());
            };
            tokio::join!(unready, closed);
            pending().await
        };
        let ending = tokio::select! {
            status = exit_of(group) => ending(status?, began.elapsed()),
            () = until_it_stays(log, began), if plan.is_reload() => ProcessOutcome::Stayed,
            () = sleep(plan.kill_time) => ProcessOutcome::Killed { after: plan.kill_time },
            never = watching => never,
        };
        round.ending = ending;

        if !plan.is_reload()
            && let ProcessOutcome::Exited { after, .. } | ProcessOutcome::Signalled { after, .. } =
                ending
        {
            round.left_behind = group.orphans().len();
            if round.left_behind == 0 {
                round.port_closed.get_or_insert(after);
            }
        }
        Ok(round)
    }

    /// Kills whatever is left of the server, and reads its log to the end.
    pub(super) fn kill(self, name: impl ToString) -> Remains {
        let Self { group, log, milestones, .. } = self;
        drop(group);
        let ends = milestones.iter().skip(1).map(|(_, at)| *at).chain([Instant::now()]);
        let spans = milestones.iter().zip(ends).map(|(&(name, from), to)| Span { name, from, to });
        let life = Life { name: name.to_string(), spans: spans.collect() };
        log.wait_for_eof();
        Remains { log, life }
    }
}

/// Asks the readiness probe once. Returns `None` if there is no answer.
pub(super) async fn probe(plan: &Plan, backend: &Backend) -> Option<StatusCode> {
    let port = &backend.ports[&plan.probe.server];
    let mut connection = Connection::open(port, plan.protocol).await.ok()?;
    let response = connection.send(&plan.probe, 0, Reuse::Close).await.ok()?;
    match reply::read(Kind::Plain, response, &CancellationToken::new()).await {
        RequestOutcome::Answered(status) => Some(status),
        RequestOutcome::Rejected => Some(StatusCode::SERVICE_UNAVAILABLE),
        RequestOutcome::Refused | RequestOutcome::Lost | RequestOutcome::Unsent => None,
    }
}

async fn until_unready(plan: &Plan, backend: &Backend) {
    while probe(plan, backend).await.is_none_or(|status| status.is_success()) {
        sleep(5 * POLL).await;
    }
}

fn ending(status: ExitStatus, after: Duration) -> ProcessOutcome {
    match status.code() {
        Some(code) => ProcessOutcome::Exited { code, after },
        None => ProcessOutcome::Signalled { signal: status.signal().unwrap_or(0), after },
    }
}

/// Waits until it is clear that the reload which `began` will not replace the process.
async fn until_it_stays(log: &Log, began: Instant) {
    loop {
        match log.reload() {
            Some(Reload::Failed(_)) => return,
            None if began.elapsed() >= RELOAD_IN_PLACE => return,
            Some(Reload::UnderWay) | None => sleep(10 * POLL).await,
        }
    }
}

async fn exit_of(group: &mut Group) -> Result<ExitStatus> {
    loop {
        match group.try_wait()? {
            Some(status) => return Ok(status),
            None => sleep(POLL).await,
        }
    }
}

/// Waits until the port refuses connections. An attempt that hangs is abandoned, since the next one
/// may be refused at once.
async fn until_closed(address: SocketAddr) {
    let attempt = || timeout(5 * POLL, connect(address));
    while !matches!(attempt().await, Ok(Err(error)) if is_refusal(&error)) {
        sleep(5 * POLL).await;
    }
}
