//! igo-telemetry: metrics, traces and the webhook.

mod metrics;
mod traces;
mod webhook;
