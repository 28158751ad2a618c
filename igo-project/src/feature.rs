//! The features that `igo enable` and `igo disable` switch.

use clap::ValueEnum;

/// A Cargo feature of a generated project.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Feature {
    /// The HTTP server. Without it, the app is a background worker
    Http,
    /// PostgreSQL
    Db,
    /// Redis
    Cache,
    /// Durable jobs and cron, in PostgreSQL
    Jobs,
    /// HTTPS, with the settings under http.tls
    Tls,
    /// Prometheus metrics on the admin port
    Metrics,
    /// OpenTelemetry traces
    Otel,
    /// A POST to webhook.url at each shutdown
    Webhook,
}

impl Feature {
    /// Its name in `Cargo.toml`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Http => "http",
            Self::Db => "db",
            Self::Cache => "cache",
            Self::Jobs => "jobs",
            Self::Tls => "tls",
            Self::Metrics => "metrics",
            Self::Otel => "otel",
            Self::Webhook => "webhook",
        }
    }

    /// The igo crate that provides the feature.
    pub fn package(self) -> &'static str {
        match self {
            Self::Db => "igo-db",
            Self::Cache => "igo-cache",
            Self::Jobs => "igo-jobs",
            Self::Http | Self::Tls | Self::Metrics | Self::Otel | Self::Webhook => "igo-http",
        }
    }

    /// Whether it only turns on igo-http's feature of the same name, and needs no code in the project.
    pub fn is_forwarded(self) -> bool {
        matches!(self, Self::Tls | Self::Metrics | Self::Otel | Self::Webhook)
    }
}
