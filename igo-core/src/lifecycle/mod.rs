//! The one owner of an app's state. Its methods are the transitions, in the order of an app's life.

mod hooks;
mod roster;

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
    time::Instant,
};
use tokio_util::sync::CancellationToken;

pub(crate) use self::{
    hooks::Hooks,
    roster::{Member, Roster},
};
use crate::{
    Blockers, Cause, Event, Failure, FailureKind, InFlight, Mode, Report, Result, Stage,
    failure::{Fault, contain},
    journal::Journal,
    ledger::{Ledger, Ticket},
    listeners::Listeners,
    policy::Policy,
    step::Steps,
    unless::unless,
};

/// The first reason to stop. Later ones do not move the ceiling.
#[derive(Debug)]
pub(crate) struct Trigger {
    pub(crate) cause: Cause,
    pub(crate) at: Instant,
    pub(crate) delay: Duration,
}

/// What the entry decides about an app before it is assembled.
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

    /// The one count of work in flight.
    work: Ledger,
    /// Consumers stop only when `work` is empty, so counting them there would deadlock.
    consumers: Ledger,

    stage: watch::Sender<Stage>,
    /// A copy of the stage, since every request reads it.
    stage_now: AtomicU8,
    /// Set by every cause, unless another process of a reload serves in this one's place.
    withdrawn: AtomicBool,
    /// This is the new process of a reload, and the old one has not yet made way for it.
    settling: AtomicBool,
    /// The app got ready, however soon it then began to stop.
    has_served: AtomicBool,
    trigger: OnceLock<Trigger>,
    /// Keeps a second cause's events behind the first cause's.
    triggering: Mutex<()>,

    start_up_ended: CancellationToken,
    sealed: CancellationToken,
    /// Cancelled when the drain is over: it drops every task that is left.
    cut: CancellationToken,
    crashed: CancellationToken,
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
            crashed: CancellationToken::new(),
            report: SetOnce::new(),
        })
    }

    /// Puts the app in service, and gives `false` if a shutdown came first.
    pub(crate) fn become_ready(&self) -> bool {
        self.advance(Stage::Ready)
    }

    /// Lets the drain go ahead. A start-up that ends before the app is ready stops the app.
    pub(crate) fn end_start_up(&self) {
        if self.stage() == Stage::Starting {
            self.trigger(Cause::Requested("start-up was abandoned".into()));
        }
        self.start_up_ended.cancel();
    }

    /// The old process of the reload has made way for this one, or has died.
    pub(crate) fn settle(&self) {
        self.settling.store(false, Ordering::Release);
    }

    /// Moves forward to `stage`, and tells whether that was a move.
    fn advance(&self, stage: Stage) -> bool {
        self.stage.send_if_modified(|current| {
            self.has_served.fetch_or(stage == Stage::Ready && *current < stage, Ordering::AcqRel);
            *current = stage.max(*current);
            self.stage_now.fetch_max(stage as u8, Ordering::AcqRel) < stage as u8
        })
    }
}

/// Work.
impl Lifecycle {
    /// Counts one item of work. Once the drain is over, this hands `what` back.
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

    /// Runs somebody else's future, and drops it if the drain ends first. Gives how it went wrong.
    pub(crate) async fn run_until_cut(&self, job: impl Future<Output = Result>) -> Option<Fault> {
        unless(self.cut.cancelled(), contain(job)).await?.err()
    }

    pub(crate) fn fail(&self, kind: FailureKind, source: &str, message: impl ToString) {
        let failure = Failure { kind, source: source.to_owned(), message: message.to_string() };
        self.journal().emit(Event::Failed { failure });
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
        self.hooks.start_on_crash(self.steps(), message.clone());
    }
}

/// The shutdown.
impl Lifecycle {
    /// Begins the shutdown, and tells whether this cause was the first.
    pub(crate) fn trigger(&self, cause: Cause) -> bool {
        let in_order = self.triggering.lock();
        let replaced = match cause {
            Cause::Reload => true,
            Cause::Signal(_) => false,
            // When a new process fails before it has settled, the old one serves on.
            _ => self.is_settling() && self.stage() != Stage::Starting,
        };
        self.withdrawn.fetch_or(!replaced, Ordering::AcqRel);
        let routed_here = self.mode() == Mode::Run && self.stage() == Stage::Ready && !replaced;
        let waits = routed_here && matches!(cause, Cause::Signal(_) | Cause::WorkerFailed(_));
        let delay = if waits { self.policy().delay } else { Duration::ZERO };
        let trigger = Trigger { cause: cause.clone(), at: Instant::now(), delay };
        let is_first = self.trigger.set(trigger).is_ok();
        if is_first {
            self.journal().begin(cause);
            self.advance(Stage::Delaying);
        }
        drop(in_order);
        self.journal().write_to_log();
        is_first
    }

    /// Moves on to the drain, and resolves once start-up can add no more plugins.
    pub(crate) async fn begin_drain(&self) {
        self.advance(Stage::Draining);
        self.start_up_ended.cancelled().await;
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

    /// Takes out the plugins and the unused hooks. They hold handles to the app, so they and the app
    /// would keep each other alive.
    pub(crate) fn release(&self) -> impl Sized + use<> {
        (self.roster.take(), self.hooks.take())
    }

    /// Makes the report and writes the last line, unless that has been done.
    pub(crate) fn complete(&self) -> &Report {
        let report = self.journal().complete(self.policy());
        let _already_complete = self.report.set(report);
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
        drop(self.stage.subscribe().wait_for(|current| *current >= stage).await);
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
        self.crashed.is_cancelled()
    }

    pub(crate) async fn crashed(&self) {
        self.crashed.cancelled().await;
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

    /// What is in flight, and each running step whose owner does not say what it waits for.
    /// A plugin that does not say within `limit` is named for that.
    pub(crate) async fn blockers(&self, limit: Duration) -> Blockers {
        let (mut items, mut steps) = (self.work_in_flight(), self.steps().running());
        items.extend(self.roster.survey(self.steps(), limit).await);
        steps.retain(|step| items.iter().all(|item| item.owner != step.owner));
        items.extend(steps);
        Blockers::among(items)
    }
}
