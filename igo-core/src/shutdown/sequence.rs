//! The shutdown sequence.

use std::{mem, pin::pin, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::join_all};
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use super::{Step, schedule::Schedule};
use crate::{
    Context, Event, FailureKind, Handle, Phase, Plugin, Stage, config::Span, lifecycle::Lifecycle,
    work::unless,
};

/// How often a slow shutdown says what it is waiting for.
const NARRATION: Duration = Duration::from_secs(1);
/// How long plugins have to tell the outside how it went.
const REPORTING: Duration = Duration::from_secs(1);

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
    unless(steps, sequence.narrate()).await;
    sequence.report(schedule.end).await;

    // Plugins and unused hooks hold handles to the app, which would keep each other alive.
    let _released = (mem::take(&mut *life.plugins.lock()), mem::take(&mut *life.hooks.lock()));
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
        let trigger = life.trigger.wait();
        let over = trigger.at + trigger.delay;
        if !trigger.delay.is_zero() {
            life.journal.emit(Event::Delaying { delay: trigger.delay });
            unless(life.crashed.cancelled(), sleep_until(over)).await;
        }
        Schedule::new(&life.policy, over.min(Instant::now()), life.crashed.is_cancelled())
    }

    async fn drain(&self, cut: Instant) {
        let life = &self.0;
        life.advance(Stage::Draining);
        let in_time = {
            let mut drained = pin!(async {
                life.assembled.cancelled().await;
                self.drain_plugins(cut).await;
                life.work.seal_when_idle().await;
                life.sealed.cancel();
                life.consumers.idle().await;
            });
            let in_time = timeout_at(cut, &mut drained).await.is_ok();
            if !in_time {
                // Named while they still run: leaving this block cuts the plugins' steps.
                self.timed_out("drain", "work in flight");
            }
            in_time
        };
        life.work.seal();
        life.sealed.cancel();
        life.cut.cancel();
        life.advance(Stage::Closing);
        if !in_time {
            let dropped = async { tokio::join!(life.steps.running.idle(), life.work.idle()) };
            let _blocked_threads = timeout(life.policy.margin(), dropped).await;
        }
    }

    async fn drain_plugins(&self, cut: Instant) {
        let (life, began) = (&self.0, Instant::now());
        let plugins = life.plugins();
        let names = plugins.iter().map(|plugin| plugin.name().to_owned()).collect();
        life.journal.emit(Event::Stopping { plugins: names });

        // The cut itself is the caller's business, so that it is one event for all plugins.
        let call = |plugin: &Arc<dyn Plugin>, call| {
            let own = self.own_limit(plugin, began).filter(|own| *own < cut);
            self.call(plugin.clone(), call, own.unwrap_or(cut), own.is_some())
        };
        let stopping: Vec<_> = plugins.iter().map(|p| call(p, Call::BeginDrain).shared()).collect();
        // One that is slow to stop goes on in the background, and costs the others no more.
        let _slow = timeout(cut.duration_since(began) / 4, join_all(stopping.clone())).await;

        life.journal.emit(Event::Draining { allowed: cut.duration_since(Instant::now()) });
        let draining = plugins.iter().zip(stopping).map(|(plugin, stopping)| async move {
            let in_time = stopping.await;
            in_time && call(plugin, Call::Drain).await
        });
        join_all(draining).await;
    }

    async fn hook(&self, cut: Instant) {
        let life = &self.0;
        let crashed = life.crashed.is_cancelled();
        let hook = if crashed { None } else { life.hooks.lock().shutdown.take() };
        let crash_hook = life.crash_hook.lock().take();
        let name = if crashed { "on_crash" } else { "on_shutdown" };
        life.journal.emit(Event::Hook { name, set: hook.is_some() || crash_hook.is_some() });

        let hook = hook.map(|hook| life.steps.spawn(name, "hook", async move { hook(()).await }));
        if let Some(mut step) = hook.or(crash_hook) {
            match timeout_at(cut, step.outcome()).await {
                Ok(Ok(())) => {}
                Ok(Err(fault)) => life.fail(FailureKind::Hook, name, fault),
                Err(_) => self.timed_out(name, "the hook"),
            }
        }
    }

    async fn close(&self, schedule: &Schedule) {
        let mut plugins = self.0.plugins();
        plugins.reverse();
        plugins.sort_by_key(|plugin| plugin.layer());
        let together = |a: &Arc<dyn Plugin>, b: &Arc<dyn Plugin>| {
            a.layer() == b.layer() && a.closes_in_parallel() && b.closes_in_parallel()
        };
        let groups: Vec<_> = plugins.chunk_by(together).collect();

        let mut announced = None;
        for (index, group) in groups.iter().enumerate() {
            let layer = group[0].layer();
            if announced.replace(layer) != Some(layer) {
                self.0.journal.emit(Event::Closing { layer });
            }
            let (began, cut) = (Instant::now(), schedule.closing(index, groups.len()));
            let closing = group.iter().map(|plugin| {
                let cut = self.own_limit(plugin, began).map_or(cut, |own| own.min(cut));
                self.call(plugin.clone(), Call::Close, cut, true)
            });
            join_all(closing).await;
        }
        self.0.advance(Stage::Stopped);
    }

    async fn report(&self, end: Instant) {
        let life = &self.0;
        let cut = end.min(Instant::now() + REPORTING);
        let report = Arc::new(life.journal.report(&life.policy));
        let reporting = life.plugins().into_iter().map(|plugin| {
            let (name, report) = (plugin.name().to_owned(), report.clone());
            let mut step = life.steps.spawn(&name, "report", async move {
                plugin.report(&report).await;
                Ok(())
            });
            async move {
                let message = match timeout_at(cut, step.outcome()).await {
                    Ok(Ok(())) => return,
                    Ok(Err(fault)) => format!("report {fault}"),
                    Err(_) => "gave up on its report, which took too long".into(),
                };
                life.journal.emit(Event::Note { phase: Phase::Error, plugin: name, message });
            }
        });
        join_all(reporting).await;
    }

    async fn narrate(&self) {
        loop {
            sleep(NARRATION).await;
            let (phase, blockers) = (self.0.journal.phase(), self.0.blockers());
            self.0.journal.emit(Event::Waiting { phase, blockers });
        }
    }

    /// Runs one step of one plugin, records how it went, and tells whether it ended in time.
    async fn call(&self, plugin: Arc<dyn Plugin>, call: Call, cut: Instant, enforce: bool) -> bool {
        let (name, layer) = (plugin.name().to_owned(), plugin.layer());
        let (what, done) = match call {
            Call::BeginDrain => ("begin_drain", Event::Stopped { plugin: name.clone() }),
            Call::Drain => ("drain", Event::Drained { plugin: name.clone() }),
            Call::Close => ("close", Event::Closed { plugin: name.clone(), layer }),
        };
        let cx = Context { app: Handle(self.0.clone()), plugin: name.clone(), deadline: Some(cut) };
        let mut step: Step = self.0.steps.spawn(&name, what, async move {
            match call {
                Call::BeginDrain => plugin.begin_drain(&cx).await,
                Call::Drain => plugin.drain(&cx).await,
                Call::Close => plugin.close(&cx).await,
            }
        });
        tokio::select! {
            biased;
            outcome = step.outcome() => match outcome {
                Ok(()) => self.0.journal.emit(done),
                Err(fault) => self.0.fail(FailureKind::Plugin, &name, format!("{what}: {fault}")),
            },
            () = sleep_until(cut), if enforce => {
                self.timed_out(&name, what);
                return false;
            }
        }
        true
    }

    fn own_limit(&self, plugin: &Arc<dyn Plugin>, from: Instant) -> Option<Instant> {
        self.0.policy.timeouts.get(plugin.name()).map(|Span(limit)| from + *limit)
    }

    fn timed_out(&self, source: &str, what: &str) {
        self.0.journal.emit(Event::timed_out(source, what, self.0.blockers()));
    }
}
