//! Where the shutdown's steps run, which under `run` and `exec` is never the sequence's thread.

use std::{sync::mpsc, thread};

use tokio::{runtime, sync::oneshot};

use super::{Fault, catch_fault, unless};
use crate::{
    InFlight, Result,
    work::{Ledger, Ticket},
};

/// Where steps run, and which ones are running.
#[derive(Debug)]
pub(crate) struct Steps {
    runtime: runtime::Handle,
    place: Place,
    running: Ledger,
}

#[derive(Debug)]
enum Place {
    Task,
    Thread,
}

/// A running step. Dropping this drops the step's future.
#[derive(Debug)]
pub(crate) struct Step(oneshot::Receiver<Result<(), Fault>>);

impl Steps {
    /// Steps are tasks of `runtime`, so they follow its clock when a test pauses it.
    pub(crate) fn as_tasks(runtime: runtime::Handle) -> Self {
        Self { runtime, place: Place::Task, running: Ledger::default() }
    }

    /// Each step gets a thread, so a step that blocks does not occupy a runtime's worker. If no
    /// thread can be started, the step becomes a task of `runtime`.
    pub(crate) fn as_threads(runtime: runtime::Handle) -> Self {
        Self { runtime, place: Place::Thread, running: Ledger::default() }
    }

    pub(crate) fn spawn(
        &self,
        owner: &str,
        what: &'static str,
        future: impl Future<Output = Result> + Send + 'static,
    ) -> Step {
        let (mut sender, receiver) = oneshot::channel();
        let ticket = self.list_as_running(owner, what);
        self.run(what, async move {
            let outcome = unless(sender.closed(), catch_fault(future)).await;
            drop(ticket);
            if let Some(outcome) = outcome {
                // The sequence may have just stopped waiting.
                let _ = sender.send(outcome);
            }
        });
        Step(receiver)
    }

    /// Lists something that runs elsewhere among the running steps, until the ticket is dropped.
    pub(crate) fn list_as_running(&self, owner: &str, what: &'static str) -> Option<Ticket> {
        self.running.enter(owner, what, None).ok()
    }

    pub(crate) fn running(&self) -> Vec<InFlight> {
        self.running.list()
    }

    pub(crate) async fn idle(&self) {
        self.running.idle().await;
    }

    /// Runs `task` where steps run, without counting it as one.
    pub(crate) fn run<F: Future<Output = ()> + Send + 'static>(&self, name: &str, task: F) {
        let without_thread = match self.place {
            Place::Thread => self.run_on_thread(name, task).err(),
            Place::Task => Some(task),
        };
        if let Some(task) = without_thread {
            self.runtime.spawn(task);
        }
    }

    /// Drops a value of the app's, on a thread of its own if steps have those.
    pub(crate) fn dispose_of(&self, value: impl Send + 'static) {
        match self.place {
            Place::Thread => self.run("drop", async move { drop(value) }),
            Place::Task => drop(value),
        }
    }

    /// Gives the task back if no thread can be started.
    fn run_on_thread<F>(&self, name: &str, task: F) -> Result<(), F>
    where
        F: Future<Output = ()> + Send + 'static,
    {
        // A failed spawn drops its closure, so the task is sent only once the thread exists.
        let (sender, receiver) = mpsc::channel::<F>();
        let runtime = self.runtime.clone();
        let spawned = thread::Builder::new().name(format!("igo-{name}")).spawn(move || {
            if let Ok(task) = receiver.recv() {
                runtime.block_on(task);
            }
        });
        if spawned.is_err() {
            return Err(task);
        }
        sender.send(task).map_err(|mpsc::SendError(task)| task)
    }
}

impl Step {
    pub(crate) async fn outcome(&mut self) -> Result<(), Fault> {
        match (&mut self.0).await {
            Ok(outcome) => outcome,
            Err(_) => Err(Fault::Error("could not be run".into())),
        }
    }
}
