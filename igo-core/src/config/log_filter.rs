//! The setting `log.level`.

use tracing::level_filters::LevelFilter;
use tracing_subscriber::EnvFilter;

use super::{Config, Origin};
use crate::Result;

const EXPECTED: &str = "expected a level such as info, or a filter such as info,myapp=debug";

/// The directives of a valid `log.level`.
#[derive(Debug)]
pub(crate) struct LogLevel(Vec<String>);

/// Parses `level`, the value of `log.level`.
pub fn log_filter(config: &Config, level: &str) -> Result<EnvFilter> {
    Ok(LogLevel::parse(config, level)?.to_filter(&[]))
}

impl LogLevel {
    pub(crate) fn parse(config: &Config, level: &str) -> Result<Self> {
        // The filter would read an empty directive as the level `error`, and a space as part of a
        // name.
        let written = level.split(',').map(str::trim).filter(|directive| !directive.is_empty());
        let directives: Vec<_> = written.map(without_spaces).collect();

        // `EnvFilter` would take a mistyped level for a crate's name. Bare crate names are therefore
        // accepted only from RUST_LOG, where they are common.
        let origin = config.entries().get("log.level").map(|entry| &entry.origin);
        let is_rust_log = origin == Some(&Origin::Variable("RUST_LOG".into()));
        let has_bare_name = directives.iter().any(|text| !text.contains('=') && !is_level(text));
        let is_valid = EnvFilter::builder().parse(directives.join(",")).is_ok();
        config.require("log.level", is_valid && (is_rust_log || !has_bare_name), EXPECTED)?;
        Ok(Self(directives))
    }

    /// At the level `info`, the filter shows only warnings of the `quiet` targets, unless a directive
    /// names them.
    pub(crate) fn to_filter(&self, quiet: &[String]) -> EnvFilter {
        let Self(own) = self;
        let mut directives = Vec::new();
        if own.is_empty() || own.iter().any(|directive| directive == "info") {
            directives.push("info".to_owned());
            directives.extend(quiet.iter().map(|target| format!("{target}=warn")));
        } else if !own.iter().any(|directive| is_level(directive)) {
            // A filter that names only other crates must not hide why the app stopped.
            directives.push("warn".to_owned());
        }
        // Of two directives for one target, the later one wins.
        directives.extend(own.iter().cloned());
        EnvFilter::builder().parse_lossy(directives.join(","))
    }
}

fn without_spaces(directive: &str) -> String {
    let sides: Vec<_> = directive.split('=').map(str::trim).collect();
    sides.join("=")
}

fn is_level(directive: &str) -> bool {
    directive.parse::<LevelFilter>().is_ok()
}
