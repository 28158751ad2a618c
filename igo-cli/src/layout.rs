//! What a generated project is made of.

use clap::ValueEnum;

/// Where a project keeps its copy of igo's source.
pub(crate) const VENDOR_FOLDER: &str = "third_party/igo";

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Feature {
    /// The HTTP server; without it the app is a worker
    Http,
    /// PostgreSQL
    Db,
    /// Redis
    Cache,
    /// Durable jobs and cron, in PostgreSQL
    Jobs,
}

impl Feature {
    /// Also its section in the settings.
    pub(crate) fn name(self) -> &'static str {
        &self.package()["igo-".len()..]
    }

    pub(crate) fn package(self) -> &'static str {
        match self {
            Self::Http => "igo-http",
            Self::Db => "igo-db",
            Self::Cache => "igo-cache",
            Self::Jobs => "igo-jobs",
        }
    }
}
