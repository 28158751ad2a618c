//! One round: start the server, put it under load, send the signal and observe the result.

use std::{
    collections::BTreeMap,
    future::pending,
    io,
    net::SocketAddr,
    os::unix::process::ExitStatusExt,
    process::ExitStatus,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context, Result, anyhow, bail};
use hyper::StatusCode;
use indicatif::ProgressBar;
use rustix::process::kill_process;
use tokio::{
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    client::Load,
    connection::{Connection, Port, Reuse, connect, is_refusal},
    log::{Log, Reload},
    outcome::{ProcessOutcome, Round, Tally},
    plan::Plan,
    reply::{self, RequestOutcome},
    request::Kind,
    subject::{Running, Subject},
};
use crate::launch::group::Group;

/// The polling interval, which limits the precision of the reported times.
const POLL: Duration = Duration::from_millis(2);
/// How long the load goes on after a hand-over, and how long replies get to arrive after an exit.
const SETTLE_TIME: Duration = Duration::from_millis(300);
/// How long to watch a server that reloads without replacing its first process, as nginx does.
const RELOAD_IN_PLACE: Duration = Duration::from_secs(2);

/// A round whose signal has had its effect, and whose clients are yet to be counted.
struct Played {
    round: Round,
    clients: JoinSet<io::Result<Tally>>,
    signalled_at: SystemTime,
}

impl Plan {
    pub(super) async fn run_round(
        self: &Arc<Self>,
        subject: &Subject,
        progress: &ProgressBar,
    ) -> Result<Round> {
        progress.set_message("starting");
        let mut server = subject.start(self)?;
        let played = self.play(&mut server, progress).await;
        let Running { group, log, .. } = server;
        drop(group);
        log.wait_for_eof();

        let Played { mut round, mut clients, signalled_at } =
            played.map_err(|error| anyhow!("{error:#}. {}", log.describe_last_lines()))?;
        while let Some(tally) = clients.join_next().await {
            round.tally += tally?.context("the drill's own client failed")?;
        }
        let summary = log.shutdown_summary(signalled_at);
        round.phases = summary.phases;
        round.blockers = summary.blockers;
        round.failures = summary.failures;
        round.first_logged_error = log.first_error();
        if let Some(Reload::Failed(reason)) = log.reload() {
            round.reload_failure = Some(reason);
        }
        Ok(round)
    }

    async fn play(
        self: &Arc<Self>,
        server: &mut Running,
        progress: &ProgressBar,
    ) -> Result<Played> {
        let mut ports = BTreeMap::new();
        for (name, tls) in &self.servers {
            ports.insert(name.clone(), Port { address: server.addresses[name], tls: tls.clone() });
        }
        let probed = ports[&self.probe.server].clone();
        let has_probe = self.wait_until_ready(server, &probed).await?.is_success();
        let mut round = Round { has_probe, ..Round::default() };

        progress.set_message("under load");
        let load = Arc::new(Load {
            plan: self.clone(),
            ports,
            signalled: CancellationToken::new(),
            over: CancellationToken::new(),
        });
        let clients = load.start();
        if let Ok(status) = timeout(self.warm_up, exit_of(&mut server.group)).await {
            bail!("the server ended with {} before it was signalled", status?);
        }

        progress.set_message(format!("after {}", self.signal.name));
        let signalled_at = SystemTime::now();
        load.signalled.cancel();
        self.signal_and_observe(server, &probed, &mut round).await?;
        load.over.cancel();
        if !round.was_killed() {
            self.wait_for_replies(&load).await;
        }
        Ok(Played { round, clients, signalled_at })
    }

    /// Sends the signal, and records in `round` what the server does then.
    async fn signal_and_observe(
        &self,
        server: &mut Running,
        probed: &Port,
        round: &mut Round,
    ) -> Result<()> {
        let began = Instant::now();
        kill_process(server.group.pid(), self.signal.signal)?;
        let watching = async {
            let unready = async {
                if round.has_probe {
                    self.until_unready(probed).await;
                    round.readiness_failed = Some(began.elapsed());
                }
            };
            let closed = async {
                until_closed(probed.address).await;
                round.port_closed = Some(began.elapsed());
            };
            tokio::join!(unready, closed);
            pending().await
        };
        tokio::select! {
            ending = self.wait_for_exit(server, began) => round.ending = ending?,
            () = watching => {}
        }

        if self.is_reload() {
            sleep(SETTLE_TIME).await;
        } else if let ProcessOutcome::Exited { after, .. }
        | ProcessOutcome::Signalled { after, .. } = round.ending
        {
            round.left_behind = server.group.orphans().len();
            if round.left_behind == 0 {
                round.port_closed.get_or_insert(after);
            }
        }
        Ok(())
    }

    /// Waits for the outstanding responses, so that the drill's own kill of the remaining processes
    /// does not lose a request.
    async fn wait_for_replies(&self, load: &Arc<Load>) {
        let reply_timeout = if self.is_reload() { self.kill_time } else { SETTLE_TIME };
        let answered = async {
            // Each client holds the load until it is done.
            while Arc::strong_count(load) > 1 {
                sleep(POLL).await;
            }
        };
        // A request that is still open after this counts as lost.
        let _ = timeout(reply_timeout, answered).await;
    }

    async fn wait_until_ready(&self, server: &mut Running, port: &Port) -> Result<StatusCode> {
        let address = port.address;
        let mut last = None;
        let ready = async {
            loop {
                last = self.ask(port).await.or(last);
                match last {
                    Some(status) if !status.is_server_error() => return status,
                    _ => sleep(10 * POLL).await,
                }
            }
        };
        tokio::select! {
            status = ready => return Ok(status),
            status = exit_of(&mut server.group) => {
                bail!("the server ended with {} before it was ready", status?);
            }
            () = sleep(self.ready_timeout) => {}
        }
        let cause = match last {
            Some(status) => format!("{} answers {status}", self.probe.path()),
            None => format!("nothing answers on {address}, the PORT that it was given"),
        };
        bail!("the server was not ready after {:?} (--ready-timeout): {cause}", self.ready_timeout)
    }

    async fn ask(&self, port: &Port) -> Option<StatusCode> {
        let mut connection = Connection::open(port, self.protocol).await.ok()?;
        let response = connection.send(&self.probe, 0, Reuse::Close).await.ok()?;
        match reply::read(Kind::Plain, response, &CancellationToken::new()).await {
            RequestOutcome::Answered(status) => Some(status),
            RequestOutcome::Rejected => Some(StatusCode::SERVICE_UNAVAILABLE),
            RequestOutcome::Lost | RequestOutcome::Unsent => None,
        }
    }

    async fn until_unready(&self, port: &Port) {
        while self.ask(port).await.is_none_or(|status| status.is_success()) {
            sleep(5 * POLL).await;
        }
    }

    async fn wait_for_exit(&self, server: &mut Running, began: Instant) -> Result<ProcessOutcome> {
        let Running { group, log, .. } = server;
        Ok(tokio::select! {
            status = exit_of(group) => ending(status?, began.elapsed()),
            () = until_it_stays(log, began), if self.is_reload() => ProcessOutcome::Stayed,
            () = sleep(self.kill_time) => ProcessOutcome::Killed { after: self.kill_time },
        })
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
