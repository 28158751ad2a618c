//! Running one attempt at a job.

use std::{
    any::Any,
    collections::HashMap,
    panic::AssertUnwindSafe,
    sync::{Arc, OnceLock},
};

use futures_util::{FutureExt, future::BoxFuture};
use igo_core::{App, Error, Result, Stop, anyhow::anyhow};
use serde_json::Value;
use tokio::time::{Instant, timeout};
use tracing::{Instrument, Span};

use crate::{
    job::{DoNotRetry, Job, JobContext, Resume},
    payload::{self, Payload},
    store::{Claim, Outcome, title},
    telemetry::{self, Durations},
};

const MAX_STORED_ERROR_BYTES: usize = 4000;

/// The type-erased handler for one kind of job, together with its state.
pub(crate) struct Handler {
    name: &'static str,
    run: Box<dyn Fn(Value, JobContext) -> BoxFuture<'static, Result> + Send + Sync>,
    durations: Durations,
}

impl Handler {
    pub(crate) fn new<J: Job>(app: &mut App, state: J::State) -> Result<Self> {
        let run = move |value, cx| decode_and_run::<J>(value, state.clone(), cx).boxed();
        Ok(Self { name: J::NAME, run: Box::new(run), durations: Durations::of(app, J::NAME)? })
    }
}

/// Runs the job within the timeout that it was enqueued with, or else that of its kind.
async fn decode_and_run<J: Job>(value: Value, state: J::State, mut cx: JobContext) -> Result {
    let job: J = payload::decode(value)?;
    let Some(limit) = cx.metadata.timeout().or_else(|| job.options().timeout) else {
        return job.run(state, cx).await;
    };
    cx.times_out_at = Instant::now().checked_add(limit);
    match timeout(limit, job.run(state, cx)).await {
        Ok(result) => result,
        Err(_) => Err(anyhow!("it took over {limit:?}")),
    }
}

/// The handlers for every kind of job that this release knows.
pub(crate) struct Runner {
    handlers: HashMap<&'static str, Handler>,
    pub(crate) stop: Stop,
    /// The time at which jobs that are still running are handed back to the queue. It is set when
    /// the drain begins.
    pub(crate) hand_back_at: Arc<OnceLock<Instant>>,
}

impl Runner {
    pub(crate) fn new(handlers: Vec<Handler>, stop: Stop) -> Self {
        let handlers = handlers.into_iter().map(|handler| (handler.name, handler)).collect();
        Self { handlers, stop, hand_back_at: Arc::default() }
    }

    pub(crate) fn names(&self) -> Vec<String> {
        self.handlers.keys().map(|name| (*name).to_owned()).collect()
    }

    /// Runs one attempt at a job, and logs any failure. The job's name must be one of
    /// [`names`](Self::names).
    pub(crate) async fn run(&self, job: &Claim) -> Outcome {
        let handler = &self.handlers[job.task_identifier().as_str()];
        let began = Instant::now();
        let span = telemetry::span(handler.name, *job.id(), job.attempts().unsigned_abs());
        let attempt = AssertUnwindSafe(self.attempt(handler, job, &span)).catch_unwind();
        let result = attempt.await.unwrap_or_else(|panic| Err(error_of_panic(&*panic)));
        let outcome = match result {
            Ok(()) => Outcome::Done,
            Err(error) => span.in_scope(|| outcome_of_error(job, error)),
        };
        let has_failed = matches!(outcome, Outcome::Failed { .. });
        if has_failed {
            span.record("otel.status_code", "error");
        }
        handler.durations.record(has_failed, began.elapsed());
        outcome
    }

    async fn attempt(&self, handler: &Handler, job: &Claim, span: &Span) -> Result {
        // The driver has left the payload as text.
        let text = job.payload().as_str().unwrap_or_default();
        let Payload { value, metadata } = payload::read(text)?;
        if let Some(trace) = metadata.trace() {
            telemetry::link(span, trace);
        }
        let cx = JobContext {
            id: *job.id(),
            name: handler.name,
            attempt: job.attempts().unsigned_abs(),
            metadata,
            stop: self.stop.clone(),
            times_out_at: None,
            hand_back_at: self.hand_back_at.clone(),
        };
        (handler.run)(value, cx).instrument(span.clone()).await
    }
}

fn error_of_panic(panic: &(dyn Any + Send)) -> Error {
    let message = if let Some(literal) = panic.downcast_ref::<&str>() {
        literal
    } else if let Some(formatted) = panic.downcast_ref::<String>() {
        formatted.as_str()
    } else {
        "no message"
    };
    anyhow!("it panicked: {message}")
}

/// Decides what an error means for the job, and logs it.
fn outcome_of_error(job: &Claim, error: Error) -> Outcome {
    let title = title(job);
    let error = match error.downcast() {
        Ok(Resume { payload }) => {
            tracing::info!(target: "igo", "{title} has saved its progress, and is due again");
            return Outcome::Returned { payload: Some(payload) };
        }
        Err(error) => error,
    };
    let is_final = error.is::<DoNotRetry>();
    let error = storable_text(&error);
    let attempt = job.attempts();
    let max_attempts = job.max_attempts();
    if is_final || attempt >= max_attempts {
        tracing::error!(target: "igo", "{title} has failed for good, in attempt {attempt}: {error}");
    } else {
        tracing::warn!(target: "igo", "{title} failed in attempt {attempt} of {max_attempts}: {error}");
    }
    Outcome::Failed { error, is_final }
}

/// Returns the error with its causes, shortened, and without the NULs that PostgreSQL would refuse.
fn storable_text(error: &Error) -> String {
    let mut text = format!("{error:#}").replace('\0', "\u{fffd}");
    text.truncate(text.floor_char_boundary(MAX_STORED_ERROR_BYTES));
    text
}
