//! The `tracing` span and the failure log line of a piece of background work.

use tracing::{Instrument, Span};

use crate::failure::Fault;

tokio::task_local! {
    /// The span of the job that is running, and that of its origin.
    static RUNNING: (Span, Origin);
}

/// The span that was current when a job was submitted.
#[derive(Clone)]
pub(super) struct Origin(Span);

impl Origin {
    pub(super) fn none() -> Self {
        Self(Span::none())
    }

    /// Returns the origin for a job that is submitted now. A job submitted by another job inherits
    /// that job's origin. As a child it would keep the other job's span open, and jobs that each
    /// submit the next would build an endless chain of spans.
    pub(super) fn current() -> Self {
        let current = Span::current();
        let inherited = RUNNING.try_with(|(job, origin)| (*job == current).then(|| origin.clone()));
        inherited.ok().flatten().unwrap_or(Self(current))
    }

    /// Runs `job` in a span that is named after its tracker, queue or timer. If the job fails, this
    /// logs the failure with the description that `describe` returns.
    pub(super) async fn run(
        self,
        owner: &str,
        job: impl Future<Output = Option<Fault>>,
        describe: impl FnOnce() -> String,
    ) {
        let span =
            tracing::debug_span!(target: "igo::span", parent: &self.0, "job", otel.name = owner);
        // The log shows an app's span only while it is entered, so enter the origin. But do not
        // enter one of igo's own spans, since a trace would then show it lasting as long as the
        // job.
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
