//! The shutdown sequence.

use std::{pin::pin, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::join_all};
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use super::schedule::Schedule;
use crate::{
    Blockers, Context, Event, FailureKind, Handle, Phase, Stage,
    config::DurationSetting,
    lifecycle::{Lifecycle, Member},
    unless::unless,
};

/// How often a slow shutdown logs what it is waiting for.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);
/// How long the plugins' `report` may take.
const REPORT_TIMEOUT: Duration = Duration::from_secs(1);

/// Waits for a reason to stop, then takes the app through every step.
pub(crate) async fn drive(life: Arc<Lifecycle>) {
    life.reached(Stage::Delaying).await;
    let sequence = Sequence(life.clone());

    let schedule = sequence.delay().await;
    let steps = async {
        sequence.drain(schedule.drain).await;
        sequence.hook(schedule.hook).await;
        sequence.close(&schedule).await;
    };
    unless(steps, sequence.log_progress()).await;
    sequence.report(schedule.end).await;

    // Dropping the plugins and hooks runs the app's code, so it happens after the last log line.
    let _released = life.release();
    life.complete();
}

struct Sequence(Arc<Lifecycle>);

/// The steps of a plugin that can fail the shutdown.
#[derive(Clone, Copy)]
enum Call {
    BeginDrain,
    Drain,
    Close,
}

impl Sequence {
    async fn delay(&self) -> Schedule {
        let life = &self.0;
        let trigger = life.wait_for_trigger();
        let over = trigger.at + trigger.delay;
        if !trigger.delay.is_zero() {
            life.journal().emit(Event::Delaying { delay: trigger.delay });
            unless(life.crashed(), sleep_until(over)).await;
        }
        Schedule::new(life.policy(), over.min(Instant::now()), life.has_crashed())
    }

    async fn drain(&self, deadline: Instant) {
        let life = &self.0;
        let in_time = {
            let mut drained = pin!(async {
                life.begin_drain().await;
                self.drain_plugins(deadline).await;
                life.finish_work().await;
            });
            let in_time = timeout_at(deadline, &mut drained).await.is_ok();
            if !in_time {
                // List the blockers while they still run: leaving this block drops the plugins'
                // steps.
                self.timed_out("drain", "work in flight").await;
            }
            in_time
        };
        life.end_drain();
        if !in_time {
            let _blocked_threads = timeout(life.policy().margin(), life.cut_work_dropped()).await;
        }
    }

    async fn drain_plugins(&self, deadline: Instant) {
        let (life, began) = (&self.0, Instant::now());
        let plugins = life.plugins().all();
        let names = plugins.iter().map(|member| member.name.clone()).collect();
        life.journal().emit(Event::Stopping { plugins: names });

        // Only a plugin's own timeout is enforced here. The caller enforces the drain deadline, so
        // that there is one timeout event for all plugins.
        let call = |member: &Arc<Member>, call| {
            let own = self.own_limit(member, began).filter(|own| *own < deadline);
            self.call(member.clone(), call, own.unwrap_or(deadline), own.is_some())
        };
        let stopping: Vec<_> = plugins.iter().map(|p| call(p, Call::BeginDrain).shared()).collect();
        // Wait a quarter of the drain at most. A slower `begin_drain` continues in the background,
        // and does not delay the other plugins further.
        let _slow = timeout(deadline.duration_since(began) / 4, join_all(stopping.clone())).await;

        life.journal().emit(Event::Draining { allowed: deadline.duration_since(Instant::now()) });
        let draining = plugins.iter().zip(stopping).map(|(member, stopping)| async move {
            let in_time = stopping.await;
            in_time && call(member, Call::Drain).await
        });
        join_all(draining).await;
    }

    async fn hook(&self, deadline: Instant) {
        let life = &self.0;
        let crashed = life.has_crashed();
        let hook = if crashed { None } else { life.hooks().take_on_shutdown() };
        let crash_hook = life.hooks().take_started_on_crash();
        let name = if crashed { "on_crash" } else { "on_shutdown" };
        life.journal().emit(Event::Hook { name, set: hook.is_some() || crash_hook.is_some() });

        let hook = hook.map(|hook| life.steps().spawn(name, "hook", async move { hook(()).await }));
        if let Some(mut step) = hook.or(crash_hook) {
            match timeout_at(deadline, step.outcome()).await {
                Ok(Ok(())) => {}
                Ok(Err(fault)) => life.fail(FailureKind::Hook, name, fault),
                Err(_) => self.timed_out(name, "the hook").await,
            }
        }
    }

    async fn close(&self, schedule: &Schedule) {
        let mut plugins = self.0.plugins().all();
        plugins.reverse();
        plugins.sort_by_key(|member| member.layer);
        let together = |a: &Arc<Member>, b: &Arc<Member>| {
            a.layer == b.layer && a.closes_in_parallel && b.closes_in_parallel
        };
        let groups: Vec<_> = plugins.chunk_by(together).collect();

        let mut announced = None;
        for (index, group) in groups.iter().enumerate() {
            let layer = group[0].layer;
            if announced.replace(layer) != Some(layer) {
                self.0.journal().emit(Event::Closing { layer });
            }
            let (began, deadline) = (Instant::now(), schedule.closing(index, groups.len()));
            let closing = group.iter().map(|member| {
                let deadline =
                    self.own_limit(member, began).map_or(deadline, |own| own.min(deadline));
                self.call(member.clone(), Call::Close, deadline, true)
            });
            join_all(closing).await;
        }
        self.0.end_closing();
    }

    async fn report(&self, end: Instant) {
        let life = &self.0;
        let deadline = end.min(Instant::now() + REPORT_TIMEOUT);
        let report = Arc::new(life.progress());
        let reporting = life.plugins().all().into_iter().map(|member| {
            let (name, report) = (member.name.clone(), report.clone());
            let mut step = life.steps().spawn(&name, "report", async move {
                member.plugin.report(&report).await;
                Ok(())
            });
            async move {
                let message = match timeout_at(deadline, step.outcome()).await {
                    Ok(Ok(())) => return,
                    Ok(Err(fault)) => format!("report {fault}"),
                    Err(_) => "gave up on its report, which took too long".into(),
                };
                life.journal().emit(Event::Note { phase: Phase::Error, plugin: name, message });
            }
        });
        join_all(reporting).await;
    }

    async fn log_progress(&self) {
        loop {
            sleep(PROGRESS_INTERVAL).await;
            let (phase, blockers) = (self.0.journal().phase(), self.blockers().await);
            self.0.journal().emit(Event::Waiting { phase, blockers });
        }
    }

    /// Runs one step of one plugin, records the outcome, and returns whether it ended in time.
    /// Without `enforce`, the plugin is told the deadline but the caller must enforce it.
    async fn call(
        &self,
        member: Arc<Member>,
        call: Call,
        deadline: Instant,
        enforce: bool,
    ) -> bool {
        let (name, layer) = (member.name.clone(), member.layer);
        let (what, done) = match call {
            Call::BeginDrain => ("begin_drain", Event::Stopped { plugin: name.clone() }),
            Call::Drain => ("drain", Event::Drained { plugin: name.clone() }),
            Call::Close => ("close", Event::Closed { plugin: name.clone(), layer }),
        };
        let cx =
            Context { app: Handle(self.0.clone()), plugin: name.clone(), deadline: Some(deadline) };
        let mut step = self.0.steps().spawn(&name, what, async move {
            match call {
                Call::BeginDrain => member.plugin.begin_drain(&cx).await,
                Call::Drain => member.plugin.drain(&cx).await,
                Call::Close => member.plugin.close(&cx).await,
            }
        });
        tokio::select! {
            biased;
            outcome = step.outcome() => match outcome {
                Ok(()) => self.0.journal().emit(done),
                Err(fault) => self.0.fail(FailureKind::Plugin, &name, format!("{what}: {fault}")),
            },
            () = sleep_until(deadline), if enforce => {
                self.timed_out(&name, what).await;
                return false;
            }
        }
        true
    }

    fn own_limit(&self, member: &Arc<Member>, from: Instant) -> Option<Instant> {
        self.0.policy().timeouts.get(&member.name).map(|DurationSetting(limit)| from + *limit)
    }

    async fn timed_out(&self, source: &str, what: &str) {
        self.0.journal().emit(Event::timed_out(source, what, self.blockers().await));
    }

    async fn blockers(&self) -> Blockers {
        self.0.blockers(self.0.policy().in_flight_timeout()).await
    }
}
