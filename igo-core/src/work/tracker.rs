//! Named work that the drain waits for.

use std::{borrow::Cow, panic::Location, sync::Arc};

use tokio::sync::watch;

use super::{Ticket, span::Origin};
use crate::{App, Handle, Result, Stage};

/// Counts named work in flight, so that the drain waits for it. Made by
/// [`App::tracker`], and cheap to clone.
///
/// Work that is started by other work is awaited too: a tracker accepts new items throughout the
/// drain, and refuses them once the drain is over.
///
/// ```
/// # #[tokio::main] async fn main() -> igo_core::Result {
/// use igo_core::{App, Config};
///
/// let (app, mail) = App::start(Config::default(), async |app| Ok(app.tracker("mail"))).await?;
/// mail.spawn("welcome", async { Ok(()) })?;
/// app.shutdown().await;
/// assert!(mail.track("too late").is_err());
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
pub struct Tracker {
    app: Handle,
    name: Arc<str>,
    count: watch::Sender<usize>,
}

/// One tracked item. It is finished when this is dropped.
#[derive(Debug)]
#[must_use = "the work counts as finished when this is dropped"]
pub struct Work {
    count: watch::Sender<usize>,
    _ticket: Ticket,
}

/// A [`Tracker`] or a [`Queue`](crate::Queue) was given work after the drain.
#[derive(Debug, Clone, thiserror::Error)]
#[error("Tracker '{tracker}' refused '{what}': the application is shutting down.")]
pub struct Refused {
    tracker: Arc<str>,
    what: Cow<'static, str>,
}

impl App {
    /// Makes a tracker, whose work the drain waits for.
    pub fn tracker(&self, name: &str) -> Tracker {
        Tracker { app: self.handle(), name: name.into(), count: watch::Sender::new(0) }
    }
}

impl Tracker {
    pub(super) fn refusal(&self, what: impl Into<Cow<'static, str>>) -> Refused {
        Refused { tracker: self.name.clone(), what: what.into() }
    }

    /// Counts one item until the guard is dropped. Send the guard along with a queued item.
    #[track_caller]
    pub fn track(&self, what: impl Into<Cow<'static, str>>) -> Result<Work, Refused> {
        let entered = self.app.life.begin_work(self.name.clone(), what, Location::caller());
        let ticket = entered.map_err(|what| self.refusal(what))?;
        self.count.send_modify(|count| *count += 1);
        Ok(Work { count: self.count.clone(), _ticket: ticket })
    }

    /// Runs a one-off task in the background. Its error or panic is logged, and the app goes on.
    /// A task that outlasts the drain is dropped.
    #[track_caller]
    pub fn spawn(
        &self,
        what: impl Into<Cow<'static, str>>,
        task: impl Future<Output = Result> + Send + 'static,
    ) -> Result<(), Refused> {
        let what = what.into();
        let work = self.track(what.clone())?;
        let tracker = self.name.clone();
        let life = self.app.life.clone();
        let origin = Origin::current();
        self.app.life.runtime().spawn(async move {
            let _work = work;
            // Users' alerts may match this line, so it keeps the word "job".
            let describe = || format!("job '{what}' of '{tracker}'");
            origin.run(&tracker, life.run_until_cut(task), describe).await;
        });
        Ok(())
    }

    /// Whether the drain has begun. A long task can check this between two pieces of its work.
    pub fn is_draining(&self) -> bool {
        self.app.stage() >= Stage::Draining
    }

    /// Resolves once this tracker has nothing in flight.
    pub async fn idle(&self) {
        let mut counts = self.count.subscribe();
        counts.wait_for(|count| *count == 0).await.expect("`self` holds the sender");
    }

    /// The app whose drain waits for this tracker.
    pub fn app(&self) -> &Handle {
        &self.app
    }
}

impl Drop for Work {
    fn drop(&mut self) {
        self.count.send_modify(|count| *count -= 1);
    }
}
