//! The setting `log.level`.

use tracing::level_filters::LevelFilter;
use tracing_subscriber::EnvFilter;

use super::{Config, Origin};
use crate::Result;

/// Parses `level`, the value of `log.level`. It is public for igo-test, and may change in any release.
pub fn log_filter(config: &Config, level: &str) -> Result<EnvFilter> {
    const EXPECTED: &str = "expected a level such as info, or a filter such as info,myapp=debug";
    // The job queue's engine logs each step of its installation, and has a span for each poll.
    const INFO: &str = "info,graphile_worker_migrations=warn,graphile_worker_queries=warn,";
    // `EnvFilter` would take a mistyped level for a crate's name. Bare crate names are therefore
    // accepted only from RUST_LOG, where they are common.
    let conventional = Origin::Variable("RUST_LOG".into());
    let lenient = config.entries().get("log.level").is_some_and(|set| set.origin == conventional);
    // The filter would read an empty part as the level `error`, and a space as part of a name.
    let parts = level.split(',').map(str::trim).filter(|part| !part.is_empty());
    let parts: Vec<_> =
        parts.map(|part| part.split('=').map(str::trim).collect::<Vec<_>>().join("=")).collect();
    let is_level = |part: &String| part.parse::<LevelFilter>().is_ok();
    let explicit = parts.iter().all(|part| part.contains('=') || is_level(part));
    config.require("log.level", lenient || explicit, EXPECTED)?;
    let floor = match parts.as_slice() {
        [] => INFO,
        _ if parts.iter().any(|part| part == "info") => INFO,
        _ if parts.iter().any(is_level) => "",
        // A filter that names only other crates must not hide why the app stopped.
        _ => "warn,",
    };
    let parsed = EnvFilter::builder().parse(format!("{floor}{}", parts.join(",")));
    parsed.map_err(|_| config.invalid("log.level", EXPECTED))
}
