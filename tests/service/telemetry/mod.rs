//! igo-telemetry: metrics, traces and the webhook.

mod metrics;
mod push;
mod traces;
mod webhook;
