//! One piece of background work, as a trace shows it.

use tracing::{Instrument, Span};

use crate::failure::Fault;

/// A child of `parent`, named after the tracker, queue or periodic job. What the item is called is
/// left out, since that may be a user's data.
pub(super) fn span(owner: &str, parent: &Span) -> Span {
    let span = tracing::debug_span!(
        target: "igo::span", parent: parent, "job", otel.name = owner
    );
    if span.is_disabled() { parent.clone() } else { span }
}

/// Runs `job` in `span`, and logs how it went wrong after the words that `describe` gives.
pub(super) async fn run_logged(
    span: Span,
    job: impl Future<Output = Option<Fault>>,
    describe: impl FnOnce() -> String,
) {
    let logged = async {
        if let Some(fault) = job.await {
            tracing::error!(target: "igo", "{} failed: {fault}", describe());
        }
    };
    logged.instrument(span).await;
}
