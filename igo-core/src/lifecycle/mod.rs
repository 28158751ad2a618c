//! `Lifecycle` owns all of an app's state. Its methods are the state transitions, listed in the
//! order in which they happen.

mod checks;
mod delay;
mod hooks;
mod roster;
mod stage;

use std::{
    borrow::Cow,
    panic::Location,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicU8, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    runtime,
    sync::{SetOnce, watch},
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;

use self::delay::Delay;
pub use self::stage::{Mode, Stage};
pub(crate) use self::{
    hooks::Hooks,
    roster::{Member, Roster},
};
use crate::{
    Blockers, Cause, Event, Failure, FailureKind, InFlight, Report, Result,
    isolation::{Fault, Steps, catch_fault, unless},
    journal::Journal,
    listener::Listeners,
    shutdown::Policy,
    work::{Ledger, Ticket},
};

/// The first cause of the shutdown. Later causes do not move the ceiling.
#[derive(Debug)]
pub(crate) struct Trigger {
    pub(crate) cause: Cause,
    pub(crate) delay: Delay,
}

/// What the entry point decides about an app before it is assembled.
pub(crate) struct Setup {
    pub(crate) mode: Mode,
    pub(crate) policy: Policy,
    /// Where the app's own tasks run.
    pub(crate) runtime: runtime::Handle,
    pub(crate) steps: Steps,
    pub(crate) listeners: Listeners,
    pub(crate) journal: Journal,
    /// This is the new process of a reload.
    pub(crate) is_successor: bool,
}

pub(crate) struct Lifecycle {
    setup: Setup,
    roster: Roster,
    hooks: Hooks,

    /// All work in flight, from every tracker, queue, timer and worker.
    work: Ledger,
    /// Consumers stop only when `work` is empty, so counting them there would deadlock.
    consumers: Ledger,

    stage: watch::Sender<Stage>,
    /// A copy of the stage that can be read without a lock, since every request reads it.
    stage_now: AtomicU8,
    /// Makes readiness fail. Every cause of a shutdown sets it, unless the other process of a
    /// reload serves in this one's place.
    withdrawn: AtomicBool,
    /// This is the new process of a reload, and the old one has not yet handed over to it.
    settling: AtomicBool,
    /// The app reached `Stage::Ready`, even if it began to stop right afterwards.
    has_served: AtomicBool,
    trigger: OnceLock<Trigger>,
    /// Held while a cause is recorded, so that a second cause's events come after the first's.
    triggering: Mutex<()>,

    start_up_ended: CancellationToken,
    sealed: CancellationToken,
    /// Cancelled when the drain is over: it drops every task that is left.
    cut: CancellationToken,
    /// The time of the first crash.
    crashed_at: SetOnce<Instant>,
    report: SetOnce<Report>,
}

/// Start-up.
impl Lifecycle {
    pub(crate) fn new(setup: Setup) -> Arc<Self> {
        Arc::new(Self {
            settling: AtomicBool::new(setup.is_successor),
            setup,
            roster: Roster::default(),
            hooks: Hooks::default(),
            work: Ledger::default(),
            consumers: Ledger::default(),
            stage: watch::Sender::new(Stage::Starting),
            stage_now: AtomicU8::new(Stage::Starting as u8),
            withdrawn: AtomicBool::new(false),
            has_served: AtomicBool::new(false),
            trigger: OnceLock::new(),
            triggering: Mutex::default(),
            start_up_ended: CancellationToken::new(),
            sealed: CancellationToken::new(),
            cut: CancellationToken::new(),
            crashed_at: SetOnce::new(),
            report: SetOnce::new(),
        })
    }

    /// Marks the app as ready. Returns `false` if a shutdown has already begun.
    pub(crate) fn become_ready(&self) -> bool {
        self.advance(Stage::Ready)
    }

    /// Allows the drain to proceed. If start-up ends before the app is ready, this also begins a
    /// shutdown.
    pub(crate) fn end_start_up(&self) {
        if self.stage() == Stage::Starting {
            self.trigger(Cause::Requested("start-up was abandoned".into()));
        }
        self.start_up_ended.cancel();
    }

    /// Records that the old process of the reload has handed over to this one, or has died.
    pub(crate) fn settle(&self) {
        self.settling.store(false, Ordering::Release);
    }

    /// Moves forward to `stage`. Returns `false` if the app was already at or past it.
    fn advance(&self, stage: Stage) -> bool {
        self.stage.send_if_modified(|current| {
            if *current >= stage {
                return false;
            }
            if stage == Stage::Ready {
                self.has_served.store(true, Ordering::Release);
            }
            *current = stage;
            self.stage_now.store(stage as u8, Ordering::Release);
            true
        })
    }
}

/// Work.
impl Lifecycle {
    /// Counts one item of work. Once the drain is over, this returns `what` as the error.
    pub(crate) fn begin_work(
        &self,
        owner: impl Into<Arc<str>>,
        what: impl Into<Cow<'static, str>>,
        location: &'static Location<'static>,
    ) -> Result<Ticket, Cow<'static, str>> {
        self.work.enter(owner, what, Some(location))
    }

    pub(crate) fn begin_consumer(
        &self,
        name: &str,
        location: &'static Location<'static>,
    ) -> Option<Ticket> {
        self.consumers.enter(name, "consumer", Some(location)).ok()
    }

    /// Runs a future of the app, and drops it if the drain ends first. Returns its error or panic,
    /// if any.
    pub(crate) async fn run_until_cut(&self, task: impl Future<Output = Result>) -> Option<Fault> {
        let outcome = unless(self.cut.cancelled(), catch_fault(task)).await?;
        outcome.err()
    }

    pub(crate) fn fail(&self, kind: FailureKind, source: &str, message: String) {
        let failure = Failure { kind, source: source.to_owned(), message };
        self.journal().emit(Event::Failed { failure });
    }

    /// Shuts the app down because `source` failed. An error is recorded with `cause` and `kind`,
    /// and a panic as a crash.
    pub(crate) fn abort(&self, source: &str, fault: Fault, cause: Cause, kind: FailureKind) {
        let described = fault.to_string();
        match fault {
            Fault::Error(_) => {
                self.trigger(cause);
                self.fail(kind, source, described);
            }
            Fault::Panic(message) => {
                // A second crash does not move the drain deadline again.
                let _ = self.crashed_at.set(Instant::now());
                self.trigger(Cause::Crash);
                self.fail(FailureKind::Crash, source, described);
                self.hooks.start_on_crash(self.steps(), message);
            }
        }
    }
}

/// The shutdown.
impl Lifecycle {
    /// Begins the shutdown, and returns whether this cause was the first.
    pub(crate) fn trigger(&self, cause: Cause) -> bool {
        let in_order = self.triggering.lock();
        let replaced = match cause {
            Cause::Reload => true,
            Cause::Signal(_) => false,
            // When a new process fails before it has settled, the old one keeps serving.
            _ => self.is_settling() && self.stage() != Stage::Starting,
        };
        if !replaced {
            self.withdrawn.store(true, Ordering::Release);
        }
        let routed_here = self.mode() == Mode::Run && self.stage() == Stage::Ready && !replaced;
        let waits = routed_here && matches!(cause, Cause::Signal(_) | Cause::WorkerFailed(_));
        let delay = if waits {
            Delay::begin(self.policy().delay, self.policy().longest_delay())
        } else {
            Delay::begin(Duration::ZERO, Duration::ZERO)
        };
        let trigger = Trigger { cause: cause.clone(), delay };
        let is_first = self.trigger.set(trigger).is_ok();
        if is_first {
            self.journal().begin(cause);
            self.advance(Stage::Delaying);
        }
        drop(in_order);
        self.journal().write_to_log();
        is_first
    }

    /// Records that a new connection has brought a request, which may extend the delay.
    pub(crate) fn record_traffic(&self) {
        if self.stage() == Stage::Delaying {
            self.wait_for_trigger().delay.record_request();
        }
    }

    /// Moves on to the drain, and resolves once start-up can add no more plugins.
    pub(crate) async fn begin_drain(&self) {
        self.advance(Stage::Draining);
        self.start_up_ended.cancelled().await;
    }

    /// When a drain that was `planned` to end then really ends. After a crash, work has only the
    /// length of the reserve to finish.
    pub(crate) fn drain_deadline(&self, planned: Instant) -> Instant {
        match self.crashed_at.get() {
            Some(crashed_at) => planned.min(*crashed_at + self.policy().reserve()),
            None => planned,
        }
    }

    /// Resolves once no more than `margin` is left until the drain deadline.
    pub(crate) async fn drain_ends_within(&self, planned: Instant, margin: Duration) {
        let wait = || {
            let left = self.drain_deadline(planned).duration_since(Instant::now());
            sleep(left.saturating_sub(margin))
        };
        if unless(self.crashed(), wait()).await.is_none() {
            wait().await;
        }
    }

    /// Waits until no work is left, refuses any more, and waits for the consumers to stop.
    pub(crate) async fn finish_work(&self) {
        self.work.seal_when_idle().await;
        self.sealed.cancel();
        self.consumers.idle().await;
    }

    /// Ends the drain, and cuts whatever work is left.
    pub(crate) fn end_drain(&self) {
        self.work.seal();
        self.sealed.cancel();
        self.cut.cancel();
        self.advance(Stage::Closing);
    }

    /// Resolves once the work and the steps that were cut have been dropped.
    pub(crate) async fn cut_work_dropped(&self) {
        tokio::join!(self.steps().idle(), self.work.idle());
    }

    pub(crate) fn end_closing(&self) {
        self.advance(Stage::Stopped);
    }

    /// Removes and returns the plugins and the unused hooks. They hold handles to the app, so
    /// leaving them here would be a reference cycle.
    pub(crate) fn release(&self) -> impl Send + use<> {
        (self.roster.take(), self.hooks.take())
    }

    /// Makes the report and writes the last line, unless that has been done.
    pub(crate) fn complete(&self) -> &Report {
        let report = self.journal().complete(self.policy());
        // A forced exit may have completed the shutdown already. Its report then stays.
        let _ = self.report.set(report);
        self.report.get().expect("set just above")
    }
}

/// Reading the state, and waiting for it.
impl Lifecycle {
    pub(crate) fn mode(&self) -> Mode {
        self.setup.mode
    }

    pub(crate) fn policy(&self) -> &Policy {
        &self.setup.policy
    }

    pub(crate) fn runtime(&self) -> &runtime::Handle {
        &self.setup.runtime
    }

    pub(crate) fn steps(&self) -> &Steps {
        &self.setup.steps
    }

    pub(crate) fn listeners(&self) -> &Listeners {
        &self.setup.listeners
    }

    pub(crate) fn journal(&self) -> &Journal {
        &self.setup.journal
    }

    pub(crate) fn plugins(&self) -> &Roster {
        &self.roster
    }

    pub(crate) fn hooks(&self) -> &Hooks {
        &self.hooks
    }

    #[inline]
    pub(crate) fn stage(&self) -> Stage {
        Stage::ALL[usize::from(self.stage_now.load(Ordering::Acquire))]
    }

    pub(crate) async fn reached(&self, stage: Stage) {
        let mut stages = self.stage.subscribe();
        stages.wait_for(|current| *current >= stage).await.expect("`self` holds the sender");
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.stage() != Stage::Starting && !self.withdrawn.load(Ordering::Acquire)
    }

    pub(crate) fn has_served(&self) -> bool {
        self.has_served.load(Ordering::Acquire)
    }

    pub(crate) fn is_reloading(&self) -> bool {
        self.stage() >= Stage::Delaying && self.is_ready()
    }

    pub(crate) fn is_settling(&self) -> bool {
        self.settling.load(Ordering::Acquire)
    }

    pub(crate) fn cause(&self) -> Option<&Cause> {
        self.trigger.get().map(|trigger| &trigger.cause)
    }

    /// Blocks the thread until a shutdown has begun.
    pub(crate) fn wait_for_trigger(&self) -> &Trigger {
        self.trigger.wait()
    }

    pub(crate) fn has_crashed(&self) -> bool {
        self.crashed_at.initialized()
    }

    pub(crate) async fn crashed(&self) {
        self.crashed_at.wait().await;
    }

    /// Whether new work is refused.
    pub(crate) fn is_sealed(&self) -> bool {
        self.sealed.is_cancelled()
    }

    pub(crate) async fn sealed(&self) {
        self.sealed.cancelled().await;
    }

    pub(crate) fn progress(&self) -> Report {
        self.journal().report(self.policy())
    }

    pub(crate) async fn completed(&self) -> &Report {
        self.report.wait().await
    }

    /// The app's own work. Consumers count only once they have been told to stop.
    pub(crate) fn work_in_flight(&self) -> Vec<InFlight> {
        let mut items = self.work.list();
        if self.is_sealed() {
            items.extend(self.consumers.list());
        }
        items
    }

    /// Lists the work in flight, plus each running step whose owner lists no items of its own. A
    /// plugin whose `in_flight` does not return within `limit` is itself listed as a blocker.
    pub(crate) async fn blockers(&self, limit: Duration) -> Blockers {
        let mut items = self.work_in_flight();
        let mut steps = self.steps().running();
        items.extend(self.roster.collect_in_flight(self.steps(), limit).await);
        steps.retain(|step| items.iter().all(|item| item.owner != step.owner));
        items.extend(steps);
        Blockers::among(items)
    }
}
