//! What a generated project is made of.

use std::path::Path;

use clap::ValueEnum;

/// Where a project keeps its copy of igo's source.
pub(crate) const VENDOR_FOLDER: &str = "third_party/igo";

/// A Cargo feature of a generated project.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Feature {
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
    pub(crate) fn name(self) -> &'static str {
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
    pub(crate) fn package(self) -> &'static str {
        match self {
            Self::Db => "igo-db",
            Self::Cache => "igo-cache",
            Self::Jobs => "igo-jobs",
            _ => "igo-http",
        }
    }

    /// Whether it only turns on igo-http's feature of the same name, and needs no code in the project.
    pub(crate) fn is_forwarded(self) -> bool {
        matches!(self, Self::Tls | Self::Metrics | Self::Otel | Self::Webhook)
    }
}

/// Walks the files below `folder` that git does not ignore, in the order of their names.
pub(crate) fn unignored_files(folder: &Path) -> impl Iterator<Item = ignore::DirEntry> + use<> {
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.hidden(false).ignore(false).require_git(false).sort_by_file_name(Ord::cmp);
    walk.filter_entry(|entry| {
        let is_foreign = [".git", "node_modules", VENDOR_FOLDER];
        let is_foreign = is_foreign.iter().any(|name| entry.path().ends_with(name));
        // Cargo marks its build folder with this file.
        !is_foreign && !entry.path().join("CACHEDIR.TAG").exists()
    });
    walk.build().flatten().filter(|entry| entry.path().is_file())
}
