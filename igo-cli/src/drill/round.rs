//! One round: start the server, put it under load, send the signal and observe the result.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow, bail};
use indicatif::ProgressBar;
use tokio::time::{sleep, timeout};

use super::{
    balancer::Release,
    client::{Clients, Load},
    instance::{Instance, Remains},
    outcome::Round,
    plan::Plan,
    subject::Subject,
    timeline::{Span, Timeline},
};

/// How long the load goes on after a hand-over, and how long replies get to arrive after an exit.
const SETTLE_TIME: Duration = Duration::from_millis(300);

/// A round whose signal has had its effect, and whose clients are yet to be counted.
struct Played {
    round: Round,
    load: Arc<Load>,
    clients: Clients,
}

pub(super) async fn play(
    plan: &Arc<Plan>,
    subject: &Subject,
    progress: &ProgressBar,
) -> Result<(Round, Timeline)> {
    progress.set_message("starting");
    let mut server = Instance::spawn(subject, plan, Release::New)?;
    let played = load_and_signal(&mut server, progress).await;
    let Remains { log, life } = server.kill("the server");

    let Played { mut round, load, mut clients } =
        played.map_err(|error| anyhow!("{error:#}. {}", log.describe_last_lines()))?;
    clients.ended().await?;
    log.complete(&mut round);

    let record = load.record.lock();
    round.tally = record.total();
    round.tally.lost_before_signal = record.stages[0].total().lost;
    let [began, signalled, ended] = [record.began(), record.stages[1].began, Instant::now()];
    let phases = vec![
        Span { name: "under load", from: began, to: signalled },
        Span { name: plan.signal.name, from: signalled, to: ended },
    ];
    let slices = record.slices.clone();
    Ok((round, Timeline { began, ended, slices, phases, lives: vec![life] }))
}

async fn load_and_signal(server: &mut Instance, progress: &ProgressBar) -> Result<Played> {
    let plan = server.plan.clone();
    server.wait_until_ready().await?;

    progress.set_message("under load");
    let load = Load::new(plan.clone());
    load.balancer.add(&server.backend);
    let mut clients = load.start();
    if let Ok(status) = timeout(plan.warm_up, server.exited()).await {
        bail!("the server ended with {} before it was signalled", status?);
    }

    progress.set_message(format!("after {}", plan.signal.name));
    load.record.lock().begin_stage();
    // In a reload there is no other instance, so a client that is refused keeps trying.
    if !plan.is_reload() {
        load.closing.cancel();
    }
    let round = server.signal().await?;
    if plan.is_reload() {
        sleep(SETTLE_TIME).await;
    }
    // The drill's own kill of the remaining processes must not lose a request. One that is still
    // open after this wait counts as lost.
    let reply_timeout = if round.was_killed() {
        Duration::ZERO
    } else if plan.is_reload() {
        plan.kill_time
    } else {
        SETTLE_TIME
    };
    clients.stop(reply_timeout).await?;
    Ok(Played { round, load, clients })
}
