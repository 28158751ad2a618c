//! The section `jobs` of the settings.

use std::time::Duration;

use igo_core::{Config, Result, config::duration};
use serde::Deserialize;

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    pub(crate) concurrency: u16,
    pub(crate) max_attempts: i16,
    #[serde(deserialize_with = "duration")]
    pub(crate) recover_after: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self { concurrency: 10, max_attempts: 25, recover_after: Duration::from_secs(30) }
    }
}

impl Settings {
    pub(crate) fn read(config: &Config) -> Result<Self> {
        let settings: Self = config.section("jobs")?;
        let positive = "must be above zero";
        config.require("jobs.max_attempts", settings.max_attempts > 0, positive)?;
        config.require("jobs.recover_after", !settings.recover_after.is_zero(), positive)?;
        Ok(settings)
    }
}

#[cfg(test)]
mod tests {
    use igo_core::__private::declared;

    use super::*;

    #[test]
    fn the_declarations_match_the_code() {
        declared::verify(include_str!("settings.toml"), "jobs", &Config::default(), Settings::read)
            .unwrap();
    }
}
