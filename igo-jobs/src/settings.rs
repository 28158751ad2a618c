//! The section `jobs` of the settings.

use std::{collections::BTreeMap, time::Duration};

use igo_core::{Config, Result, config::duration};
use serde::Deserialize;

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    pub(crate) concurrency: u16,
    pub(crate) max_attempts: i16,
    #[serde(deserialize_with = "duration")]
    pub(crate) recover_after: Duration,
    /// By a name that has the same [`limit_key`] as the job's. A variable's name comes last among
    /// those, since it has only lower case and underscores.
    pub(crate) limits: BTreeMap<String, u16>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            concurrency: 10,
            max_attempts: 25,
            recover_after: Duration::from_secs(30),
            limits: BTreeMap::new(),
        }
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

/// Returns a job's name as a variable can spell it: `send_mail` for `Send.Mail`.
pub(crate) fn limit_key(name: &str) -> String {
    name.to_lowercase().replace(|character: char| !character.is_alphanumeric(), "_")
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
