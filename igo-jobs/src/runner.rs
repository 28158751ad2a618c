//! Running one attempt at a job.

use std::{
    any::Any,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use futures_util::{FutureExt, future::BoxFuture};
use igo_core::{__private::stop_early, App, Error, Result, Stop, anyhow::anyhow};
use serde_json::Value;
use tokio::time::{Instant, timeout};
use tracing::{Instrument, Span};

use crate::{
    attempt::{Attempt, EndOfHold},
    cron::CronLine,
    job::{DoNotRetry, Job, JobContext, Leave, Surroundings, default_wait},
    payload::{self, Payload},
    store::{Claim, Outcome},
    telemetry::{self, Durations},
};

const MAX_STORED_ERROR_BYTES: usize = 4000;

/// The type-erased handler for one kind of job, together with its state.
pub(crate) struct Handler {
    pub(crate) name: &'static str,
    /// How many of these jobs a replica runs at a time.
    pub(crate) limit: Option<u16>,
    run: Box<dyn Fn(Value, JobContext) -> BoxFuture<'static, Result> + Send + Sync>,
    wait_before_retry: fn(u16) -> Duration,
    durations: Durations,
}

impl Handler {
    pub(crate) fn new<J: Job>(app: &mut App, state: J::State) -> Result<Self> {
        let run = move |value, cx| decode_and_run::<J>(value, state.clone(), cx).boxed();
        Ok(Self {
            name: J::NAME,
            limit: None,
            run: Box::new(run),
            wait_before_retry: J::wait_before_retry,
            durations: Durations::of(app, J::NAME)?,
        })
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

/// Every kind of job that this release knows. A kind is an index into `handlers` and `names`.
pub(crate) struct Runner {
    pub(crate) handlers: Vec<Handler>,
    pub(crate) names: Vec<Arc<str>>,
    pub(crate) cron_lines: Vec<CronLine>,
    pub(crate) stop: Stop,
    pub(crate) surroundings: Arc<Surroundings>,
}

impl Runner {
    pub(crate) fn new(
        handlers: Vec<Handler>,
        cron_lines: Vec<CronLine>,
        stop: Stop,
        surroundings: Surroundings,
    ) -> Self {
        let names = handlers.iter().map(|handler| handler.name.into()).collect();
        Self { handlers, names, cron_lines, stop, surroundings: Arc::new(surroundings) }
    }

    /// Runs one attempt at a job, and logs any failure. No panic of the job's code escapes.
    pub(crate) async fn run(
        &self,
        kind: usize,
        attempt: &Arc<Attempt>,
        payload: String,
    ) -> Outcome {
        let handler = &self.handlers[kind];
        let began = Instant::now();
        let span = telemetry::span(handler.name, attempt.claim.id, attempt.claim.attempt);
        let running = async {
            tokio::select! {
                biased;
                result = self.start(handler, attempt, payload, &span) => result,
                () = attempt.is_to_be_dropped() => Err(anyhow!("it was cancelled")),
            }
        };
        let result = AssertUnwindSafe(running).catch_unwind().await;
        let result = result.unwrap_or_else(|panic| Err(error_of_panic(&*panic)));
        let outcome = span.in_scope(|| self.outcome_of(attempt, result));
        let has_failed = matches!(outcome, Outcome::Failed { .. });
        if has_failed {
            telemetry::mark_as_failed(&span);
        }
        handler.durations.record(has_failed, began.elapsed());
        outcome
    }

    /// How long a job waits after the attempt of `claim` has failed.
    pub(crate) fn wait_before_retry(&self, claim: &Claim) -> Duration {
        let handler = self.handlers.iter().find(|handler| handler.name == &*claim.name);
        let of_its_kind = handler.map_or(default_wait as _, |handler| handler.wait_before_retry);
        catch_unwind(|| of_its_kind(claim.attempt)).unwrap_or_else(|_| default_wait(claim.attempt))
    }

    async fn start(
        &self,
        handler: &Handler,
        attempt: &Arc<Attempt>,
        payload: String,
        span: &Span,
    ) -> Result {
        let Payload { value, metadata } = payload::read(&payload)?;
        drop(payload);
        if let Some(trace) = metadata.trace() {
            telemetry::link(span, trace);
        }
        let cx = JobContext {
            attempt: attempt.clone(),
            metadata,
            stop: stop_early(&self.stop, attempt.cancelled.clone()),
            times_out_at: None,
            surroundings: self.surroundings.clone(),
        };
        (handler.run)(value, cx).instrument(span.clone()).await
    }

    /// Decides what a job's result means for it, and logs a failure.
    fn outcome_of(&self, attempt: &Attempt, result: Result) -> Outcome {
        let claim = &attempt.claim;
        let failure = match (attempt.end_of_hold(), result) {
            (None, Ok(())) => return Outcome::Done,
            (Some(EndOfHold::Completed), Ok(())) => return Outcome::Completed,
            // The job has ignored that its work was rolled back.
            (Some(EndOfHold::Refused), Ok(())) => Failure::of(anyhow!("it no longer held the job")),
            (Some(EndOfHold::Completed), Err(error)) => {
                let Failure { text, .. } = Failure::of(error);
                tracing::warn!(target: "igo", "{claim} is done, but then returned an error: {text}");
                return Outcome::Completed;
            }
            (_, Err(error)) => match error.downcast() {
                Ok(Leave::Resume { payload }) => return Outcome::Resumed { payload },
                Ok(Leave::Snooze(wait)) => return Outcome::Snoozed(wait),
                Err(error) => Failure::of(error),
            },
        };
        // If the job is no longer this attempt's, storing the outcome will say what became of it.
        if attempt.end_of_hold().is_none() && !attempt.cancelled.is_cancelled() {
            failure.log(claim);
        }
        let wait = (!failure.is_final).then(|| self.wait_before_retry(claim));
        Outcome::Failed { error: failure.text, wait }
    }
}

struct Failure {
    /// The error with its causes, shortened, and without the NULs that PostgreSQL would refuse.
    text: String,
    is_final: bool,
}

impl Failure {
    fn of(error: Error) -> Self {
        let is_final = error.is::<DoNotRetry>();
        // Formatting and dropping an error both run the app's code.
        let text = catch_unwind(AssertUnwindSafe(move || format!("{error:#}")));
        let text = text.unwrap_or_else(|panic| {
            format!("its error cannot be shown, as {}", error_of_panic(&*panic))
        });
        let mut text = text.replace('\0', "\u{fffd}");
        text.truncate(text.floor_char_boundary(MAX_STORED_ERROR_BYTES));
        Self { text, is_final }
    }

    fn log(&self, claim: &Claim) {
        let Claim { attempt, max_attempts, .. } = claim;
        let error = &self.text;
        if self.is_final || attempt >= max_attempts {
            tracing::error!(target: "igo", "{claim} has failed for good, in attempt {attempt}: {error}");
        } else {
            tracing::warn!(target: "igo", "{claim} failed in attempt {attempt} of {max_attempts}: {error}");
        }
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
