//! One piece of background work, as the log and a trace show it.

use tracing::{Instrument, Span};

use crate::failure::Fault;

tokio::task_local! {
    /// The span of the job that is running, and that of its origin.
    static RUNNING: (Span, Origin);
}

/// The span in which a job was asked for.
#[derive(Clone)]
pub(super) struct Origin(Span);

impl Origin {
    pub(super) fn none() -> Self {
        Self(Span::none())
    }

    /// A job that a job asks for has the same origin. As its child it would keep the other's span
    /// open, and a job that starts its successor would grow a chain without end.
    pub(super) fn current() -> Self {
        let current = Span::current();
        let inherited = RUNNING.try_with(|(job, origin)| (*job == current).then(|| origin.clone()));
        inherited.ok().flatten().unwrap_or(Self(current))
    }

    /// Runs `job` in a span that is named after its tracker, queue or timer, and logs how it went
    /// wrong after the words that `describe` gives.
    pub(super) async fn run(
        self,
        owner: &str,
        job: impl Future<Output = Option<Fault>>,
        describe: impl FnOnce() -> String,
    ) {
        let span =
            tracing::debug_span!(target: "igo::span", parent: &self.0, "job", otel.name = owner);
        // The log shows an app's span only if it is entered. One of igo's must not be, since a trace
        // would take it to last as long as the job.
        let is_igos = self.0.metadata().is_some_and(|it| it.target() == "igo::span");
        let outer = if is_igos && !span.is_disabled() { Span::none() } else { self.0.clone() };
        let logged = async {
            if let Some(fault) = job.await {
                tracing::error!(target: "igo", "{} failed: {fault}", describe());
            }
        };
        RUNNING.scope((span.clone(), self), logged.instrument(span).instrument(outer)).await;
    }
}
