//! The state that every part of one app shares, and each change to it.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicU8, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use serde::Serialize;
use tokio::{
    runtime,
    sync::{Notify, SetOnce},
    time::Instant,
};
use tokio_util::sync::CancellationToken;

use crate::{
    Blockers, Cause, Event, Failure, FailureKind, InFlight, Mode, Plugin, Report,
    app::Hooks,
    failure::Fault,
    listener::Listeners,
    shutdown::{Journal, Policy, Step, Steps},
    work::Ledger,
};

/// Where an app is in its life. It only moves forward, and may skip a stage.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Stage {
    /// Assembly and the plugins' `start`.
    Starting,
    /// In service.
    Ready,
    /// A shutdown has begun. Everything is still served.
    Delaying,
    /// No new work is taken, and the work in hand is finishing.
    Draining,
    /// The drain is over: the hook runs, then the plugins close.
    Closing,
    /// Every plugin is closed.
    Stopped,
}

impl Stage {
    const ALL: [Self; 6] =
        [Self::Starting, Self::Ready, Self::Delaying, Self::Draining, Self::Closing, Self::Stopped];
}

/// The first reason to stop. Later ones change no deadline.
#[derive(Debug)]
pub(crate) struct Trigger {
    pub(crate) cause: Cause,
    pub(crate) at: Instant,
    pub(crate) delay: Duration,
}

pub(crate) struct Lifecycle {
    pub(crate) mode: Mode,
    pub(crate) policy: Policy,
    /// Where the app's own tasks run.
    pub(crate) runtime: runtime::Handle,
    pub(crate) plugins: Mutex<Vec<Arc<dyn Plugin>>>,
    pub(crate) hooks: Mutex<Hooks>,
    pub(crate) listeners: Listeners,

    /// The one count of work in flight.
    pub(crate) work: Ledger,
    /// Consumers stand apart, since they stop only when `work` is empty.
    pub(crate) consumers: Ledger,
    pub(crate) steps: Steps,

    /// Cancelled when start-up has ended, in whatever way.
    pub(crate) assembled: CancellationToken,
    /// Cancelled when `work` has been sealed.
    pub(crate) sealed: CancellationToken,
    /// Cancelled when the drain is over: it drops every task that is left.
    pub(crate) cut: CancellationToken,
    pub(crate) crashed: CancellationToken,
    /// The `on_crash` hook, running since the crash.
    pub(crate) crash_hook: Mutex<Option<Step>>,

    pub(crate) trigger: OnceLock<Trigger>,
    pub(crate) journal: Journal,
    pub(crate) report: SetOnce<Report>,

    stage: AtomicU8,
    stage_changed: Notify,
    /// Set by every cause, unless another process of a reload serves in this one's place.
    withdrawn: AtomicBool,
    /// This is the new process of a reload, and the old one has not yet made way for it.
    settling: AtomicBool,
    /// Keeps a second cause's events behind the first cause's.
    triggering: Mutex<()>,
}

impl Lifecycle {
    pub(crate) fn new(
        mode: Mode,
        policy: Policy,
        runtime: runtime::Handle,
        steps: Steps,
        listeners: Listeners,
    ) -> Arc<Self> {
        Arc::new(Self {
            mode,
            policy,
            runtime,
            plugins: Mutex::default(),
            hooks: Mutex::default(),
            listeners,
            work: Ledger::default(),
            consumers: Ledger::default(),
            steps,
            assembled: CancellationToken::new(),
            sealed: CancellationToken::new(),
            cut: CancellationToken::new(),
            crashed: CancellationToken::new(),
            crash_hook: Mutex::default(),
            trigger: OnceLock::new(),
            journal: Journal::default(),
            report: SetOnce::new(),
            stage: AtomicU8::new(Stage::Starting as u8),
            stage_changed: Notify::new(),
            withdrawn: AtomicBool::new(false),
            settling: AtomicBool::new(false),
            triggering: Mutex::default(),
        })
    }

    #[inline]
    pub(crate) fn stage(&self) -> Stage {
        Stage::ALL[usize::from(self.stage.load(Ordering::Acquire))]
    }

    /// Moves forward to `stage`, and tells whether that was a move.
    pub(crate) fn advance(&self, stage: Stage) -> bool {
        let before = self.stage.fetch_max(stage as u8, Ordering::AcqRel);
        self.stage_changed.notify_waiters();
        before < stage as u8
    }

    pub(crate) async fn reached(&self, stage: Stage) {
        loop {
            let changed = self.stage_changed.notified();
            if self.stage() >= stage {
                return;
            }
            changed.await;
        }
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.stage() != Stage::Starting && !self.withdrawn.load(Ordering::Acquire)
    }

    pub(crate) fn is_reloading(&self) -> bool {
        self.stage() >= Stage::Delaying && self.is_ready()
    }

    pub(crate) fn is_settling(&self) -> bool {
        self.settling.load(Ordering::Acquire)
    }

    pub(crate) fn set_settling(&self, settling: bool) {
        self.settling.store(settling, Ordering::Release);
    }

    /// Begins the shutdown, and tells whether this cause was the first.
    pub(crate) fn trigger(&self, cause: Cause) -> bool {
        let _in_order = self.triggering.lock();
        let replaced = match cause {
            Cause::Reload => true,
            Cause::Signal(_) => false,
            // When a new process fails before it has settled, the old one serves on.
            _ => self.is_settling() && self.stage() != Stage::Starting,
        };
        self.withdrawn.fetch_or(!replaced, Ordering::AcqRel);
        let routed_here = self.mode == Mode::Run && self.stage() == Stage::Ready && !replaced;
        let waits = routed_here && matches!(cause, Cause::Signal(_) | Cause::WorkerFailed(_));
        let delay = if waits { self.policy.delay } else { Duration::ZERO };
        let trigger = Trigger { cause: cause.clone(), at: Instant::now(), delay };
        let first = self.trigger.set(trigger).is_ok();
        if first {
            self.journal.begin(cause);
            self.advance(Stage::Delaying);
        }
        first
    }

    pub(crate) fn fail(&self, kind: FailureKind, source: &str, message: impl ToString) {
        let failure = Failure { kind, source: source.to_owned(), message: message.to_string() };
        self.journal.emit(Event::Failed { failure });
    }

    /// Ends the app because `source` failed: for `cause` after an error, as a crash after a panic.
    pub(crate) fn abort(&self, source: &str, fault: Fault, cause: Cause, kind: FailureKind) {
        let Fault::Panic(message) = &fault else {
            self.trigger(cause);
            return self.fail(kind, source, fault);
        };
        self.crashed.cancel();
        self.trigger(Cause::Crash);
        self.fail(FailureKind::Crash, source, &fault);
        let hook = self.hooks.lock().crash.take();
        if let Some(hook) = hook {
            let message = message.clone();
            let step = self.steps.spawn("on_crash", "hook", async move { hook(message).await });
            *self.crash_hook.lock() = Some(step);
        }
    }

    /// Makes the report and writes the last line, unless that has been done.
    pub(crate) fn complete(&self) -> &Report {
        let report = self.journal.complete(&self.policy);
        let _already_complete = self.report.set(report);
        self.report.get().expect("set just above")
    }

    pub(crate) fn plugins(&self) -> Vec<Arc<dyn Plugin>> {
        self.plugins.lock().clone()
    }

    pub(crate) fn in_flight(&self) -> Vec<InFlight> {
        let mut items = self.work.list();
        // A consumer that waits for the count is not what the count waits for.
        if self.sealed.is_cancelled() {
            items.extend(self.consumers.list());
        }
        for plugin in self.plugins() {
            let held = catch_unwind(AssertUnwindSafe(|| plugin.in_flight())).unwrap_or_default();
            let owned = |item| InFlight { owner: plugin.name().to_owned(), ..item };
            items.extend(held.into_iter().map(owned));
        }
        items
    }

    /// What is in flight, and each running step whose owner does not say what it waits for.
    pub(crate) fn blockers(&self) -> Blockers {
        let mut items = self.in_flight();
        let mut steps = self.steps.running.list();
        steps.retain(|step| items.iter().all(|item| item.owner != step.owner));
        items.extend(steps);
        Blockers::among(items)
    }
}
