//! The `shutdown` section of the settings.

use std::{collections::BTreeMap, time::Duration};

use serde::Deserialize;

use crate::{
    Config, FailureKind, Result,
    config::{DurationSetting, duration},
};

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Policy {
    #[serde(deserialize_with = "duration")]
    pub(crate) delay: Duration,
    /// Zero is off.
    #[serde(deserialize_with = "duration")]
    max_delay: Duration,
    #[serde(deserialize_with = "duration")]
    pub(crate) timeout: Duration,
    reserve: Option<DurationSetting>,
    pub(crate) second_signal: SecondSignal,
    pub(crate) timeouts: BTreeMap<String, DurationSetting>,
    exit_codes: ExitCodes,
    /// The setting `reload.linger`, which only `App::run` reads.
    #[serde(skip)]
    pub(crate) linger: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum SecondSignal {
    Exit,
    Ignore,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ExitCodes {
    timeout: u8,
    hook: u8,
    plugin: u8,
    start: u8,
    crash: u8,
    second_signal: u8,
}

impl Default for ExitCodes {
    fn default() -> Self {
        Self { timeout: 1, hook: 1, plugin: 1, start: 1, crash: 1, second_signal: 1 }
    }
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            delay: Duration::ZERO,
            max_delay: Duration::ZERO,
            timeout: Duration::from_secs(10),
            reserve: None,
            second_signal: SecondSignal::Exit,
            timeouts: BTreeMap::new(),
            exit_codes: ExitCodes::default(),
            linger: Duration::ZERO,
        }
    }
}

impl Policy {
    pub(crate) fn read(config: &Config) -> Result<Self> {
        let policy: Self = config.section("shutdown")?;
        config.require("shutdown.timeout", !policy.timeout.is_zero(), "must be above zero")?;
        let fits = !policy.reserve().is_zero() && policy.reserve() < policy.timeout;
        config.require("shutdown.reserve", fits, "must be above zero and below the timeout")?;
        for (plugin, DurationSetting(limit)) in &policy.timeouts {
            let key = format!("shutdown.timeouts.{plugin}");
            config.require(&key, !limit.is_zero(), "must be above zero")?;
        }
        Ok(policy)
    }

    /// How long the delay may last if requests keep arriving.
    pub(crate) fn longest_delay(&self) -> Duration {
        self.delay.max(self.max_delay)
    }

    /// The longest time from the signal to the exit.
    pub(crate) fn longest_shutdown(&self) -> Duration {
        self.longest_delay() + self.timeout
    }

    /// The part of the timeout that is kept for the hook and the closing.
    pub(crate) fn reserve(&self) -> Duration {
        match self.reserve {
            Some(DurationSetting(reserve)) => reserve,
            None => self.timeout / 5,
        }
    }

    /// A short allowance for cut tasks to be dropped, or for the last log line to be written.
    pub(crate) fn margin(&self) -> Duration {
        (self.reserve() / 20).min(Duration::from_millis(25))
    }

    /// How long a plugin's `in_flight` may take.
    pub(crate) fn in_flight_timeout(&self) -> Duration {
        (self.reserve() / 8).min(Duration::from_millis(250))
    }

    pub(crate) fn exit_code(&self, kind: FailureKind) -> u8 {
        let codes = &self.exit_codes;
        match kind {
            FailureKind::Timeout => codes.timeout,
            FailureKind::Hook => codes.hook,
            FailureKind::Plugin => codes.plugin,
            FailureKind::Start => codes.start,
            FailureKind::Crash => codes.crash,
            FailureKind::SecondSignal => codes.second_signal,
            FailureKind::Script => 1,
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::config::declared;

    use super::*;

    #[test]
    fn the_declarations_match_the_code() {
        let declarations = include_str!("../settings.toml");
        declared::verify(declarations, "shutdown", &Config::default(), Policy::read).unwrap();
    }
}
