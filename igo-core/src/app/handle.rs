//! The handle for observing and stopping a running app.

use std::{fmt, net::SocketAddr, sync::Arc, time::Duration};

use futures_util::future::join_all;

use crate::{Cause, Events, Gauge, InFlight, Report, Result, Stage, lifecycle::Lifecycle};

/// A cheap, cloneable way to watch an app and to stop it. Dropping it does nothing.
#[derive(Clone)]
pub struct Handle {
    pub(crate) life: Arc<Lifecycle>,
}

impl Handle {
    /// Returns the app's current stage.
    #[inline]
    pub fn stage(&self) -> Stage {
        self.life.stage()
    }

    /// Resolves once the app is at `stage` or past it.
    pub async fn reached(&self, stage: Stage) {
        self.life.reached(stage).await;
    }

    /// Whether traffic should come here: from the end of start-up until the shutdown begins.
    /// It stays true through a reload, since the new process answers on the same port.
    pub fn is_ready(&self) -> bool {
        self.life.is_ready()
    }

    /// Whether this process is stopping while the other process of a reload serves in its place. A
    /// stop signal makes it false again, since the signal stops both processes.
    pub fn is_reloading(&self) -> bool {
        self.life.is_reloading()
    }

    /// Tells the app that a new connection has brought its first request. A server calls this for
    /// every client but a health check.
    ///
    /// During the delay, such a request shows that the load balancer still routes here, and
    /// `shutdown.max_delay` lets the app serve on. At any other time this does nothing.
    pub fn record_traffic(&self) {
        self.life.record_traffic();
    }

    /// Begins a shutdown, without the delay, and returns at once. `reason` goes to the log.
    pub fn request_shutdown(&self, reason: impl Into<String>) {
        self.life.trigger(Cause::Requested(reason.into()));
    }

    /// Begins a shutdown, unless one is under way, and resolves to its report.
    ///
    /// Inside a request or a task, use [`request_shutdown`](Self::request_shutdown) instead. The
    /// drain would wait for the caller while the caller waits for the shutdown.
    ///
    /// # Cancel safety
    ///
    /// The shutdown runs once and to its end, even if this future is dropped.
    pub fn shutdown(&self) -> impl Future<Output = Report> + Send + use<> {
        self.request_shutdown("shutdown() was called");
        let life = self.life.clone();
        async move { life.completed().await.clone() }
    }

    /// Returns a reader of the shutdown's events. It starts at the first event, however late this
    /// is called.
    pub fn events(&self) -> Events {
        self.life.journal().subscribe()
    }

    /// Returns the report so far, or `None` if no shutdown has begun.
    pub fn progress(&self) -> Option<Report> {
        if self.stage() >= Stage::Delaying { Some(self.life.progress()) } else { None }
    }

    /// The address on which the named plugin listens, such as `http` or `admin`.
    pub fn local_addr(&self, plugin: &str) -> Option<SocketAddr> {
        self.life.listeners().address(plugin)
    }

    /// Runs every plugin's `check` concurrently, with `limit` as the timeout. Returns each plugin's
    /// name and result.
    ///
    /// # Cancel safety
    ///
    /// Each check runs in a task of its own, and goes on if this future is dropped. Callers with the
    /// same `limit` share a check that is still running.
    pub async fn check(&self, limit: Duration) -> Vec<(String, Result)> {
        let checks = self.life.plugins().all().into_iter().map(|member| async move {
            let outcome = member.check(self.life.runtime(), limit).await;
            (member.name.clone(), outcome)
        });
        join_all(checks).await
    }

    /// Everything unfinished: each plugin's items, tracked work and workers.
    pub fn in_flight(&self) -> Vec<InFlight> {
        let mut items = self.life.work_in_flight();
        for member in self.life.plugins().all() {
            items.extend(member.in_flight());
        }
        items
    }

    /// Returns each plugin's name and gauges, in the order in which the plugins were added.
    pub fn gauges(&self) -> Vec<(String, Vec<Gauge>)> {
        let plugins = self.life.plugins().all();
        plugins.iter().map(|member| (member.name.clone(), member.gauges())).collect()
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle").field("stage", &self.stage()).finish_non_exhaustive()
    }
}
