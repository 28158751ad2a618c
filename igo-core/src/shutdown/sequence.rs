//! The shutdown sequence.

use std::{convert::Infallible, pin::pin, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::join_all};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::schedule::Schedule;
use crate::{
    Blockers, Context, Event, FailureKind, Handle, Phase, Stage,
    config::DurationSetting,
    isolation::{Step, unless},
    lifecycle::{Lifecycle, Member},
    plugin::Deadline,
};

/// How often a slow shutdown logs what it is waiting for.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);
/// How long the plugins' `report` may take, and then their `finish`.
const LAST_STEP_TIMEOUT: Duration = Duration::from_secs(1);

/// Waits for a reason to stop, then takes the app through every step.
pub(crate) async fn drive(life: Arc<Lifecycle>) {
    life.reached(Stage::Delaying).await;
    let sequence = Sequence { life: life.clone() };

    let delay_ended = sequence.delay().await;
    let steps = async {
        let schedule = sequence.drain(delay_ended).await;
        sequence.hook(schedule.hook).await;
        sequence.close(&schedule).await;
        schedule
    };
    let schedule = tokio::select! {
        biased;
        schedule = steps => schedule,
        never = sequence.log_progress() => match never {},
    };
    sequence.report(schedule.reports).await;
    sequence.finish(schedule.end).await;

    // Dropping the plugins and hooks runs the app's code, so it happens after the last log line.
    let released = life.release();
    life.complete();
    life.steps().dispose_of(released);
}

struct Sequence {
    life: Arc<Lifecycle>,
}

/// The steps of a plugin that can fail the shutdown.
#[derive(Clone, Copy)]
enum Call {
    BeginDrain,
    Drain,
    Close,
}

/// The time that a plugin has for one step.
#[derive(Clone, Copy)]
enum Limit {
    /// The drain deadline. The drain enforces it, so that there is one timeout for all plugins.
    OfDrain(Instant),
    /// A deadline for this plugin alone.
    Own(Instant),
}

#[derive(Clone, Copy, PartialEq)]
enum Timing {
    InTime,
    TimedOut,
}

impl Sequence {
    /// Returns the time at which the delay ended, and from which the timeout counts.
    async fn delay(&self) -> Instant {
        let delay = &self.life.wait_for_trigger().delay;
        if !delay.longest.is_zero() {
            self.emit(Event::Delaying { delay: delay.shortest, max_delay: delay.longest });
            if unless(self.life.crashed(), delay.ended()).await.is_some()
                && let Some(delay) = delay.length_if_too_short()
            {
                self.emit(Event::StillRouted { delay });
            }
        }
        delay.end().min(Instant::now())
    }

    /// Returns the deadlines of the later steps, which are earlier if a crash shortened the drain.
    async fn drain(&self, from: Instant) -> Schedule {
        let life = &self.life;
        let planned = from + life.policy().timeout - life.policy().reserve();
        let timing = {
            let mut drained = pin!(async {
                life.begin_drain().await;
                self.drain_plugins(planned).await;
                life.finish_work().await;
            });
            tokio::select! {
                biased;
                () = &mut drained => Timing::InTime,
                () = life.drain_ends_within(planned, Duration::ZERO) => {
                    // List the blockers while they still run. Leaving this block drops them.
                    self.timed_out("drain", "work in flight").await;
                    Timing::TimedOut
                }
            }
        };
        life.end_drain();
        if timing == Timing::TimedOut {
            // Work that blocks its thread cannot be dropped, so the wait is limited.
            let _ = timeout(life.policy().margin(), life.cut_work_dropped()).await;
        }
        Schedule::after(life.drain_deadline(planned), life.policy())
    }

    async fn drain_plugins(&self, planned: Instant) {
        let began = Instant::now();
        let time_left = || self.life.drain_deadline(planned).duration_since(Instant::now());
        let plugins = self.life.plugins().all();
        let names = plugins.iter().map(|member| member.name.clone()).collect();
        self.emit(Event::Stopping { plugins: names });

        let call = |member: &Arc<Member>, call| {
            let limit = match self.own_deadline(member, began) {
                Some(own) if own < planned => Limit::Own(own),
                _ => Limit::OfDrain(planned),
            };
            self.call(member.clone(), call, limit)
        };
        let stopping: Vec<_> =
            plugins.iter().map(|member| call(member, Call::BeginDrain).shared()).collect();
        // Wait a quarter of the drain at most. A slower `begin_drain` continues in the background,
        // and does not delay the other plugins further.
        let _ = timeout(time_left() / 4, join_all(stopping.clone())).await;

        self.emit(Event::Draining { allowed: time_left() });
        let draining = plugins.iter().zip(stopping).map(|(member, stopping)| async move {
            if stopping.await == Timing::InTime {
                call(member, Call::Drain).await;
            }
        });
        join_all(draining).await;
    }

    async fn hook(&self, deadline: Instant) {
        let life = &self.life;
        let (name, step) = if life.has_crashed() {
            // This hook has been running since the crash.
            let step = life.hooks().take_started_on_crash();
            self.emit(Event::Hook { name: "on_crash", set: step.is_some() });
            ("on_crash", step)
        } else {
            let name = "on_shutdown";
            let hook = life.hooks().take_on_shutdown();
            self.emit(Event::Hook { name, set: hook.is_some() });
            (name, hook.map(|hook| life.steps().spawn(name, "hook", async { hook(()).await })))
        };
        let Some(mut step) = step else { return };
        match timeout_at(deadline, step.outcome()).await {
            Ok(Ok(())) => {}
            Ok(Err(fault)) => life.fail(FailureKind::Hook, name, fault.to_string()),
            Err(_) => self.timed_out(name, "the hook").await,
        }
    }

    async fn close(&self, schedule: &Schedule) {
        let groups = self.life.plugins().in_closing_order();
        let mut announced = None;
        for (index, group) in groups.iter().enumerate() {
            let layer = group[0].layer;
            if announced != Some(layer) {
                announced = Some(layer);
                self.emit(Event::Closing { layer });
            }
            let began = Instant::now();
            let of_group = schedule.closing(index, groups.len());
            let closing = group.iter().map(|member| {
                let deadline = self.own_deadline(member, began).unwrap_or(of_group).min(of_group);
                self.call(member.clone(), Call::Close, Limit::Own(deadline))
            });
            join_all(closing).await;
        }
        self.life.end_closing();
    }

    async fn report(&self, by: Instant) {
        let report = Arc::new(self.life.progress());
        self.run_on_all("report", by, |member| {
            let report = report.clone();
            async move { member.plugin.report(&report).await }
        })
        .await;
    }

    async fn finish(&self, by: Instant) {
        self.run_on_all("finish", by, async |member| member.plugin.finish().await).await;
    }

    async fn log_progress(&self) -> Infallible {
        loop {
            sleep(PROGRESS_INTERVAL).await;
            let phase = self.life.journal().phase();
            let blockers = self.blockers().await;
            self.emit(Event::Waiting { phase, blockers });
        }
    }

    /// Runs one step of one plugin, and records its outcome.
    async fn call(&self, member: Arc<Member>, call: Call, limit: Limit) -> Timing {
        let name = member.name.clone();
        let (what, done) = match call {
            Call::BeginDrain => ("begin_drain", Event::Stopped { plugin: name.clone() }),
            Call::Drain => ("drain", Event::Drained { plugin: name.clone() }),
            Call::Close => ("close", Event::Closed { plugin: name.clone(), layer: member.layer }),
        };
        let mut step = self.spawn_call(member, call, what, limit);
        let outcome = match limit {
            Limit::OfDrain(_) => Ok(step.outcome().await),
            Limit::Own(deadline) => timeout_at(deadline, step.outcome()).await,
        };
        match outcome {
            Ok(Ok(())) => self.emit(done),
            Ok(Err(fault)) => {
                self.life.fail(FailureKind::Plugin, &name, format!("{what}: {fault}"))
            }
            Err(_) => {
                self.timed_out(&name, what).await;
                return Timing::TimedOut;
            }
        }
        Timing::InTime
    }

    fn spawn_call(
        &self,
        member: Arc<Member>,
        call: Call,
        what: &'static str,
        limit: Limit,
    ) -> Step {
        let (Limit::OfDrain(at) | Limit::Own(at)) = limit;
        let deadline = match call {
            Call::BeginDrain | Call::Drain => Deadline::InDrain(at),
            Call::Close => Deadline::At(at),
        };
        let name = member.name.clone();
        let cx = Context::new(Handle { life: self.life.clone() }, &name, deadline);
        self.life.steps().spawn(&name, what, async move {
            match call {
                Call::BeginDrain => member.plugin.begin_drain(&cx).await,
                Call::Drain => member.plugin.drain(&cx).await,
                Call::Close => member.plugin.close(&cx).await,
            }
        })
    }

    /// Runs a step that cannot fail the shutdown, on all plugins at once.
    async fn run_on_all<F>(&self, what: &'static str, by: Instant, step: impl Fn(Arc<Member>) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let deadline = by.min(Instant::now() + LAST_STEP_TIMEOUT);
        let running = self.life.plugins().all().into_iter().map(|member| {
            let plugin = member.name.clone();
            let mut step = self.life.steps().spawn(&plugin, what, step(member).map(Ok));
            async move {
                let message = match timeout_at(deadline, step.outcome()).await {
                    Ok(Ok(())) => return,
                    Ok(Err(fault)) => format!("{what} {fault}"),
                    Err(_) => format!("gave up on its {what}, which took too long"),
                };
                self.emit(Event::Note { phase: Phase::Error, plugin, message });
            }
        });
        join_all(running).await;
    }

    /// The deadline that `shutdown.timeouts` gives this plugin for a step that begins at `from`.
    fn own_deadline(&self, member: &Member, from: Instant) -> Option<Instant> {
        let DurationSetting(limit) = self.life.policy().timeouts.get(&member.name)?;
        Some(from + *limit)
    }

    async fn timed_out(&self, source: &str, what: &str) {
        let blockers = self.blockers().await;
        self.emit(Event::timed_out(source, what, blockers));
    }

    async fn blockers(&self) -> Blockers {
        self.life.blockers(self.life.policy().in_flight_timeout()).await
    }

    fn emit(&self, event: Event) {
        self.life.journal().emit(event);
    }
}
