//! The log, which all tests of one process share.

use igo_core::{__private::log_filter, Config, Result, tracing_subscriber};

/// The steps of a start and a shutdown that go well would bury the cause of a failure.
const DEFAULT_FILTER: &str = "info,igo=warn,graphile_worker=warn";

/// One subscriber serves all tests, and prints each line where its own test's output goes.
pub(crate) fn capture_log(config: &Config) -> Result {
    let level = config.entries().get("log.level").map_or("", |entry| &entry.value);
    let filter = log_filter(config, &format!("{DEFAULT_FILTER},{level}"))?;
    let log = tracing_subscriber::fmt().with_env_filter(filter).with_ansi(false).with_test_writer();
    // This fails if an earlier test has installed it.
    let _ = tracing::subscriber::set_global_default(log.finish());
    Ok(())
}
