//! One round: start the server, put it under load, send the signal and observe the result.

use std::{
    collections::BTreeMap,
    future::pending,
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

use super::{
    client::Load,
    connection::{Connection, Port, connect, is_refusal},
    log::{Reload, ShutdownSummary},
    outcome::{ProcessOutcome, Round, Tally},
    plan::Plan,
    reply::{self, RequestOutcome},
    request::Kind,
    subject::{Running, Subject},
};
use crate::group::Group;

/// The polling interval, which limits the precision of the reported times.
const POLL: Duration = Duration::from_millis(2);
/// How long the load goes on after a hand-over, and how long replies get to arrive after an exit.
const SETTLE_TIME: Duration = Duration::from_millis(300);
/// How long to watch a server that reloads without replacing its first process, as nginx does.
const RELOAD_IN_PLACE: Duration = Duration::from_secs(2);

impl Plan {
    pub(super) async fn run_round(
        self: &Arc<Self>,
        subject: &Subject,
        progress: &ProgressBar,
    ) -> Result<Round> {
        progress.set_message("starting");
        let mut server = subject.start(self.servers.keys(), self.is_reload())?;
        let played = self.drive(&mut server, progress).await;
        let Running { group, log, .. } = server;
        drop(group);
        log.wait_for_eof();

        let (mut round, mut clients, signalled) =
            played.map_err(|error| anyhow!("{error:#}. {}", log.describe_last_lines()))?;
        while let Some(tally) = clients.join_next().await {
            round.tally += tally?.context("the drill's own client failed")?;
        }
        ShutdownSummary {
            phases: round.phases,
            blockers: round.blockers,
            failures: round.failures,
        } = log.shutdown_summary(signalled);
        round.first_logged_error = log.first_error();
        if let Some(Reload::Failed(reason)) = log.reload() {
            round.reload_failure = Some(reason);
        }
        Ok(round)
    }

    async fn drive(
        self: &Arc<Self>,
        server: &mut Running,
        progress: &ProgressBar,
    ) -> Result<(Round, JoinSet<std::io::Result<Tally>>, SystemTime)> {
        let port = |(name, tls): (&String, &Option<_>)| {
            (name.clone(), Port { address: server.addresses[name], tls: tls.clone() })
        };
        let ports: BTreeMap<_, _> = self.servers.iter().map(port).collect();
        let probed = ports[&self.probe.server].clone();
        let has_probe = self.wait_until_ready(server, &probed).await?.is_success();
        let mut round = Round { has_probe, ..Round::default() };

        progress.set_message("under load");
        let (plan, signalled, over) = (self.clone(), Default::default(), Default::default());
        let load = Arc::new(Load { plan, ports, signalled, over });
        let clients = load.start();
        if let Ok(status) = timeout(self.warm_up, exit_of(&mut server.group)).await {
            bail!("the server ended with {} before it was signalled", status?);
        }

        progress.set_message(format!("after {}", self.signal.1));
        let (signalled, began) = (SystemTime::now(), Instant::now());
        load.signalled.cancel();
        kill_process(server.group.pid(), self.signal.0)?;
        let Round { ending, readiness_failed, port_closed, has_probe, .. } = &mut round;
        let watching = async {
            let unready = async {
                self.until_unready(&probed, *has_probe).await;
                *readiness_failed = Some(began.elapsed());
            };
            let closed = async {
                until_closed(probed.address).await;
                *port_closed = Some(began.elapsed());
            };
            tokio::join!(unready, closed);
            pending().await
        };
        tokio::select! {
            end = self.wait_for_exit(server, began) => *ending = end?,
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
        load.over.cancel();
        // Remaining processes are killed next. Wait for outstanding responses first, so that the
        // drill's own kill does not lose a request.
        let reply_timeout = if self.is_reload() { self.kill_time } else { SETTLE_TIME };
        let answered = async {
            while Arc::strong_count(&load) > 1 {
                sleep(POLL).await;
            }
        };
        if !round.was_killed() {
            let _lost_if_not = timeout(reply_timeout, answered).await;
        }
        Ok((round, clients, signalled))
    }

    async fn wait_until_ready(&self, server: &mut Running, port: &Port) -> Result<StatusCode> {
        let (address, mut last) = (port.address, None);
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
        let mut connection = Connection::open(port, self.http2).await.ok()?;
        let response = connection.send(&self.probe, 0, false).await.ok()?;
        match reply::read(Kind::Plain, response, &Default::default()).await {
            RequestOutcome::Answered(status) => Some(status),
            RequestOutcome::Rejected => Some(StatusCode::SERVICE_UNAVAILABLE),
            RequestOutcome::Lost | RequestOutcome::Unsent => None,
        }
    }

    async fn until_unready(&self, port: &Port, has_probe: bool) {
        while !has_probe || self.ask(port).await.is_none_or(|status| status.is_success()) {
            sleep(5 * POLL).await;
        }
    }

    async fn wait_for_exit(&self, server: &mut Running, began: Instant) -> Result<ProcessOutcome> {
        let Running { group, log, .. } = server;
        let stays = async {
            while !self.is_reload()
                || match log.reload() {
                    Some(Reload::Failed(_)) => false,
                    Some(Reload::UnderWay) => true,
                    None => began.elapsed() < RELOAD_IN_PLACE,
                }
            {
                sleep(10 * POLL).await;
            }
        };
        Ok(tokio::select! {
            status = exit_of(group) => match (status?, began.elapsed()) {
                (status, after) if let Some(code) = status.code() => ProcessOutcome::Exited { code, after },
                (status, after) => ProcessOutcome::Signalled { signal: status.signal().unwrap_or(0), after },
            },
            () = stays => ProcessOutcome::Stayed,
            () = sleep(self.kill_time) => ProcessOutcome::Killed { after: self.kill_time },
        })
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
