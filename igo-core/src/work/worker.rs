//! Long-lived tasks.

use std::{panic::Location, sync::Arc};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::{
    App, Cause, FailureKind, Handle, Result, Stage, isolation::unless, lifecycle::Lifecycle,
};

/// Tells a worker when to stop.
#[derive(Debug, Clone)]
pub struct Stop {
    app: Handle,
    role: Role,
    /// Requests this stop alone, without a shutdown.
    early: Option<CancellationToken>,
}

#[derive(Debug, Clone, Copy)]
enum Role {
    /// Brings work in, so it stops when the drain begins.
    Producer,
    /// Processes work that the app itself has queued, so it stops when none is left.
    Consumer,
}

impl Stop {
    /// Creates a `Stop` that is requested when the drain of `app` begins, as a worker's is.
    ///
    /// It is for a plugin that runs tasks of its own, or that passes a `Stop` to its users'
    /// handlers. Holding it does not make the drain wait.
    pub fn at_drain(app: &Handle) -> Self {
        Self { app: app.clone(), role: Role::Producer, early: None }
    }

    /// Whether it is time to stop.
    pub fn is_requested(&self) -> bool {
        if self.early.as_ref().is_some_and(CancellationToken::is_cancelled) {
            return true;
        }
        match self.role {
            Role::Producer => self.app.stage() >= Stage::Draining,
            Role::Consumer => self.app.life.is_sealed(),
        }
    }

    /// Resolves when it is time to stop.
    pub async fn requested(&self) {
        match &self.early {
            Some(early) => {
                early.run_until_cancelled(self.requested_by_shutdown()).await;
            }
            None => self.requested_by_shutdown().await,
        }
    }

    async fn requested_by_shutdown(&self) {
        match self.role {
            Role::Producer => self.app.reached(Stage::Draining).await,
            Role::Consumer => self.app.life.sealed().await,
        }
    }

    /// Waits for `next`, or drops it and returns `None` when it is time to stop. Use this around
    /// the wait for an item, and not around the handling of one.
    pub async fn or<T>(&self, next: impl Future<Output = T>) -> Option<T> {
        unless(self.requested(), next).await
    }
}

/// Returns a [`Stop`] that is requested when `stop` is, and also when `early` is cancelled.
pub fn stop_early(stop: &Stop, early: CancellationToken) -> Stop {
    Stop { early: Some(early), ..stop.clone() }
}

impl App {
    /// Adds a long-lived task that brings work in, such as a poller. It starts once the app is
    /// ready, is told to stop when the drain begins, and is awaited. Scripts do not run it.
    ///
    /// If it returns an error, the app shuts down normally and exits with code 1 by default. A
    /// panic counts as a crash.
    ///
    /// Do not use a worker to read a channel that the app itself fills, since the queued items
    /// would be lost when the worker stops. Use a [`queue`](Self::queue) or a
    /// [`consumer`](Self::consumer) for that.
    ///
    /// ```
    /// # async fn next_message() {}
    /// # fn assemble(app: &mut igo_core::App) {
    /// app.worker("inbox", async |stop| {
    ///     while let Some(message) = stop.or(next_message()).await {
    ///         // A shutdown waits for this part, until the drain deadline.
    ///     }
    ///     Ok(())
    /// });
    /// # }
    /// ```
    #[track_caller]
    pub fn worker<F, Fut>(&mut self, name: &str, worker: F)
    where
        F: FnOnce(Stop) -> Fut + Send + 'static,
        Fut: Future<Output = Result> + Send + 'static,
    {
        let life = self.life.clone();
        let name = name.to_owned();
        let location = Location::caller();
        self.when_ready(move || launch(life, Role::Producer, name, location, worker));
    }

    /// Adds a long-lived task that processes work queued by the app itself. Use it where a
    /// [`queue`](Self::queue) does not fit, such as for batches. It starts at once, in scripts too,
    /// and is told to stop only when nothing is in flight.
    ///
    /// Queue each item with its [`Work`](crate::Work) guard, so that it counts until it is done.
    ///
    /// Errors and panics are treated as a [`worker`](Self::worker)'s.
    ///
    /// ```
    /// # fn assemble(app: &mut igo_core::App) -> igo_core::Result {
    /// let (queue, mut items) = tokio::sync::mpsc::channel(100);
    /// app.consumer("mailer", async move |stop| {
    ///     while let Some((address, _work)) = stop.or(items.recv()).await.flatten() {
    ///         println!("writing to {address}");
    ///     }
    ///     Ok(())
    /// });
    /// queue.try_send(("ops@example.com", app.tracker("mail").track("welcome")?))?;
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn consumer<F, Fut>(&mut self, name: &str, consumer: F)
    where
        F: FnOnce(Stop) -> Fut + Send + 'static,
        Fut: Future<Output = Result> + Send + 'static,
    {
        launch(self.life.clone(), Role::Consumer, name.to_owned(), Location::caller(), consumer);
    }

    pub(super) fn when_ready(&mut self, launch: impl FnOnce() + Send + 'static) {
        // The mutex only makes the closure `Sync`, so that a future that holds `&App` is `Send`.
        let launch = Mutex::new(launch);
        self.launches.push(Box::new(move || {
            let launch = launch.into_inner();
            launch();
        }));
    }
}

fn launch<F, Fut>(
    life: Arc<Lifecycle>,
    role: Role,
    name: String,
    location: &'static Location<'static>,
    worker: F,
) where
    F: FnOnce(Stop) -> Fut + Send + 'static,
    Fut: Future<Output = Result> + Send + 'static,
{
    let ticket = match role {
        Role::Producer => life.begin_work(name.as_str(), "worker", location).ok(),
        Role::Consumer => life.begin_consumer(&name, location),
    };
    let Some(ticket) = ticket else { return };
    life.runtime().clone().spawn(async move {
        // Held until the failure has been recorded, so that the drain cannot end before that.
        let _ticket = ticket;
        let stop = Stop { app: Handle { life: life.clone() }, role, early: None };
        if let Some(fault) = life.run_until_cut(async move { worker(stop).await }).await {
            life.abort(&name, fault, Cause::WorkerFailed(name.clone()), FailureKind::Plugin);
        }
    });
}
