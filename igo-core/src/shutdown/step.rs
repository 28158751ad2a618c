//! Somebody else's code, run so that it cannot take the sequence down with it.

use std::thread;

use anyhow::anyhow;
use tokio::{runtime, sync::oneshot};

use crate::{
    Result,
    failure::{Fault, contain},
    work::{Ledger, unless},
};

/// Where steps run, and which ones are running.
#[derive(Debug)]
pub(crate) struct Steps {
    runtime: runtime::Handle,
    own_threads: bool,
    pub(crate) running: Ledger,
}

/// A running step. Dropping this drops the step's future.
#[derive(Debug)]
pub(crate) struct Step(oneshot::Receiver<Result<(), Fault>>);

impl Steps {
    /// Steps are tasks of `runtime`, so they follow its clock when a test pauses it.
    pub(crate) fn as_tasks(runtime: runtime::Handle) -> Self {
        Self { runtime, own_threads: false, running: Ledger::default() }
    }

    /// Each step gets a thread, so one that blocks holds no worker of any runtime.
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
        let ticket = self.running.enter(owner, what, None);
        let step = async move {
            let outcome = unless(sender.closed(), contain(future)).await;
            drop(ticket);
            outcome.map(|outcome| sender.send(outcome));
        };
        if self.own_threads {
            let runtime = self.runtime.clone();
            let thread = thread::Builder::new().name(format!("igo-{what}"));
            // Without a thread the sender is dropped, which `Step::outcome` reports.
            drop(thread.spawn(move || runtime.block_on(step)));
        } else {
            self.runtime.spawn(step);
        }
        Step(receiver)
    }
}

impl Step {
    pub(crate) async fn outcome(&mut self) -> Result<(), Fault> {
        (&mut self.0).await.unwrap_or_else(|_| Err(Fault::Error(anyhow!("could not be run"))))
    }
}
