//! The `tracing` span of a background task, and the log line for its failure.

use tracing::{Instrument, Span, field::Empty};

use crate::isolation::Fault;

tokio::task_local! {
    static RUNNING: Running;
}

/// The task that is being polled.
struct Running {
    span: Span,
    origin: Origin,
}

/// The span that was current when a task was submitted.
#[derive(Clone)]
pub(super) struct Origin(Span);

impl Origin {
    pub(super) fn none() -> Self {
        Self(Span::none())
    }

    /// Returns the origin for a task that is submitted now. A task submitted by another task
    /// inherits that task's origin. As a child it would keep the other task's span open, and tasks
    /// that each submit the next would build an endless chain of spans.
    pub(super) fn current() -> Self {
        let current = Span::current();
        let inherited = RUNNING.try_with(|running| {
            if running.span == current { Some(running.origin.clone()) } else { None }
        });
        match inherited {
            Ok(Some(origin)) => origin,
            _ => Self(current),
        }
    }

    /// Runs `task` in a span that is named after its tracker, queue or timer. If the task fails,
    /// this logs the failure with the description that `describe` returns.
    pub(super) async fn run(
        self,
        owner: &str,
        task: impl Future<Output = Option<Fault>>,
        describe: impl FnOnce() -> String,
    ) {
        // Users' filters may name the span, so it keeps the name `job`.
        let span = tracing::debug_span!(
            target: "igo::span",
            parent: &self.0,
            "job",
            otel.name = owner,
            otel.status_code = Empty,
            "error.type" = Empty,
        );
        // The log shows an app's span only while it is entered, so enter the origin. But do not
        // enter one of igo's own spans, since a trace would then show it lasting as long as the
        // task.
        let is_igos = self.0.metadata().is_some_and(|metadata| metadata.target() == "igo::span");
        let outer = if is_igos && !span.is_disabled() { Span::none() } else { self.0.clone() };
        let logged = async {
            if let Some(fault) = task.await {
                span.record("otel.status_code", "error");
                let class = if matches!(fault, Fault::Panic(_)) { "panic" } else { "_OTHER" };
                span.record("error.type", class);
                tracing::error!(target: "igo", "{} failed: {fault}", describe());
            }
        };
        let running = Running { span: span.clone(), origin: self };
        RUNNING.scope(running, logged.instrument(span.clone()).instrument(outer)).await;
    }
}
