//! igo-telemetry: metrics, traces and the webhook.

mod collector;
mod export;
mod grpc;
mod metrics;
mod push;
mod traces;
mod variables;
mod webhook;
