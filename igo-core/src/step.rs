//! Runs the code of plugins and hooks so that a panic or a hang in it cannot stop the shutdown
//! sequence.

use std::{sync::mpsc, thread};

use anyhow::anyhow;
use tokio::{runtime, sync::oneshot};

use crate::{
    InFlight, Result,
    failure::{Fault, catch_fault},
    ledger::{Ledger, Ticket},
    unless::unless,
};

/// Where steps run, and which ones are running.
#[derive(Debug)]
pub(crate) struct Steps {
    runtime: runtime::Handle,
    own_threads: bool,
    running: Ledger,
}

/// A running step. Dropping this drops the step's future.
#[derive(Debug)]
pub(crate) struct Step(oneshot::Receiver<Result<(), Fault>>);

impl Steps {
    /// Steps are tasks of `runtime`, so they follow its clock when a test pauses it.
    pub(crate) fn as_tasks(runtime: runtime::Handle) -> Self {
        Self { runtime, own_threads: false, running: Ledger::default() }
    }

    /// Each step gets a thread, so a step that blocks does not occupy a runtime's worker. If no
    /// thread can be started, the step becomes a task of `runtime`.
    pub(crate) fn as_threads(runtime: runtime::Handle) -> Self {
        Self { runtime, own_threads: true, running: Ledger::default() }
    }

    pub(crate) fn spawn(
        &self,
        owner: &str,
        what: &'static str,
        future: impl Future<Output = Result> + Send + 'static,
    ) -> Step {
        let (mut sender, receiver) = oneshot::channel();
        let ticket = self.name(owner, what);
        self.run(what, async move {
            let outcome = unless(sender.closed(), catch_fault(future)).await;
            drop(ticket);
            outcome.map(|outcome| sender.send(outcome));
        });
        Step(receiver)
    }

    /// Lists something that runs elsewhere among the running steps, until the ticket is dropped.
    pub(crate) fn name(&self, owner: &str, what: &'static str) -> Option<Ticket> {
        self.running.enter(owner, what, None).ok()
    }

    pub(crate) fn running(&self) -> Vec<InFlight> {
        self.running.list()
    }

    pub(crate) async fn idle(&self) {
        self.running.idle().await;
    }

    /// Runs `job` where steps run, without counting it as one.
    pub(crate) fn run<F: Future<Output = ()> + Send + 'static>(&self, name: &str, job: F) {
        // The job is passed on only once its thread exists, since a failed spawn would drop it.
        let (give, take) = mpsc::channel::<F>();
        if self.own_threads {
            let runtime = self.runtime.clone();
            let thread = thread::Builder::new().name(format!("igo-{name}"));
            drop(thread.spawn(move || take.recv().map(|job| runtime.block_on(job))));
        } else {
            drop(take);
        }
        if let Err(mpsc::SendError(job)) = give.send(job) {
            self.runtime.spawn(job);
        }
    }
}

impl Step {
    pub(crate) async fn outcome(&mut self) -> Result<(), Fault> {
        (&mut self.0).await.unwrap_or_else(|_| Err(Fault::Error(anyhow!("could not be run"))))
    }
}
