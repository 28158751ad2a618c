//! The declarations of igo's own settings.
//!
//! Each crate declares what it reads in its `src/settings.toml`. The `igo` command reads those
//! files, so it need not compile the crates. Each crate's tests use [`verify`] to check that the
//! file matches the code.

use std::{collections::BTreeSet, fmt::Debug};

use anyhow::{Context, bail, ensure};
use serde::Deserialize;

use super::{
    Config, DurationSetting, log_filter::LogLevel, non_empty, refusal::UnknownKey,
    tree::parse_list, within,
};
use crate::Result;

/// One declared setting.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Setting {
    /// The dotted key, in which `*` stands for a name.
    pub key: String,
    kind: Kind,
    /// Another duration that this one must be shorter than. Only the app checks that.
    below: Option<String>,
    /// Its value if nothing sets it.
    pub default: Option<String>,
    /// One line of help, in Markdown.
    pub help: String,
    /// Whether its value may hold a password or a token.
    #[serde(default)]
    pub secret: bool,
    /// The conventional variable that sets it, for the name `main`.
    pub variable: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Boolean,
    Integer(u64, u64),
    Duration,
    PositiveDuration,
    Text,
    NonEmptyText,
    /// Text that is empty or begins with `prefix`.
    Prefixed {
        prefix: String,
        otherwise: String,
    },
    OneOf(Vec<String>),
    LogFilter,
    /// A list of numbers in which each is greater than the one before.
    RisingNumbers {
        otherwise: String,
    },
}

/// Reads the text of a crate's `settings.toml`.
///
/// # Panics
///
/// It panics if the text is not a list of declarations, which that crate's tests rule out.
pub fn parse(declarations: &str) -> Vec<Setting> {
    #[derive(Deserialize)]
    struct File {
        setting: Vec<Setting>,
    }
    toml::from_str::<File>(declarations).expect("the declarations are valid").setting
}

impl Setting {
    /// Whether `key` is this setting, with any name in place of `*`.
    pub fn matches(&self, key: &str) -> bool {
        key.split('.').count() == self.key.split('.').count()
            && key.split('.').zip(self.key.split('.')).all(|(part, own)| own == "*" || own == part)
    }

    /// Whether an empty variable is a value for this setting. If not, it counts as unset.
    pub fn takes_empty_text(&self) -> bool {
        matches!(self.kind, Kind::Text | Kind::Prefixed { .. })
    }

    /// Validates the value of `key` as the app would. The key must be set.
    pub fn check(&self, config: &Config, key: &str) -> Result {
        #[derive(Deserialize)]
        #[serde(transparent)]
        struct NonEmpty(#[serde(deserialize_with = "non_empty")] String);

        match &self.kind {
            Kind::Boolean => {
                config.section::<bool>(key)?;
            }
            Kind::Integer(least, most) => {
                let fits = config.section::<u64>(key).is_ok_and(|n| (*least..=*most).contains(&n));
                let expected = format!("expected a whole number from {least} to {most}");
                config.require(key, fits, &expected)?;
            }
            Kind::Duration => {
                config.section::<DurationSetting>(key)?;
            }
            Kind::PositiveDuration => {
                let DurationSetting(duration) = config.section(key)?;
                config.require(key, !duration.is_zero(), "must be above zero")?;
            }
            Kind::Text => {
                config.section::<String>(key)?;
            }
            Kind::NonEmptyText => {
                let NonEmpty(_text) = config.section(key)?;
            }
            Kind::Prefixed { prefix, otherwise } => {
                let text: String = config.section(key)?;
                config.require(key, text.is_empty() || text.starts_with(prefix), otherwise)?;
            }
            Kind::OneOf(choices) => {
                let text: String = config.section(key)?;
                let expected = format!("expected one of {}", choices.join(", "));
                config.require(key, choices.contains(&text), &expected)?;
            }
            Kind::LogFilter => {
                LogLevel::parse(config, &config.section::<String>(key)?)?;
            }
            Kind::RisingNumbers { otherwise } => {
                let text = config.entries.get(key).map_or("", |entry| &entry.value);
                config.require(key, are_rising_numbers(text), otherwise)?;
            }
        }
        Ok(())
    }
}

fn are_rising_numbers(text: &str) -> bool {
    let as_number = |item: &toml::Value| {
        let written = item.as_str().map_or_else(|| item.to_string(), str::to_owned);
        written.parse::<f64>().ok().filter(|number| number.is_finite())
    };
    let numbers: Option<Vec<_>> = parse_list(text).iter().map(as_number).collect();
    numbers.is_some_and(|numbers| !numbers.is_empty() && numbers.is_sorted_by(|a, b| a < b))
}

/// Checks that the declarations of `section` match the code that reads it: both must have the same
/// keys and defaults, and reject the same values. `base` supplies the required settings.
pub fn verify<T: Debug>(
    declarations: &str,
    section: &str,
    base: &Config,
    read: impl Fn(&Config) -> Result<T>,
) -> Result {
    let mut declared = parse(declarations);
    for setting in &mut declared {
        setting.key = setting.key.replace('*', "main");
    }
    declared.retain(|setting| within(&setting.key, section));

    verify_keys(&declared, section, base, &read)?;
    for setting in &declared {
        verify_default(setting, base, &read)?;
        verify_refusals(setting, base, &read)?;
    }
    Ok(())
}

fn verify_keys<T>(
    declared: &[Setting],
    section: &str,
    base: &Config,
    read: impl Fn(&Config) -> Result<T>,
) -> Result {
    let Err(error) = read(&base.clone().set(&format!("{section}.no_such_key"), 1)) else {
        bail!("the code accepts an unknown key in {section}");
    };
    let refusal: UnknownKey = error.downcast().context("the code does not list its keys")?;
    let in_code = BTreeSet::from_iter(refusal.known);
    let below_section = declared.iter().map(|setting| &setting.key[section.len() + 1..]);
    let in_file: BTreeSet<_> = below_section.filter_map(|key| key.split('.').next()).collect();
    ensure!(in_code == in_file, "the code reads {in_code:?}, and the file declares {in_file:?}");
    Ok(())
}

fn verify_default<T: Debug>(
    setting: &Setting,
    base: &Config,
    read: impl Fn(&Config) -> Result<T>,
) -> Result {
    let Setting { key, default: Some(default), .. } = setting else { return Ok(()) };
    let unset = format!("{:?}", read(base)?);
    let set = format!("{:?}", read(&base.clone().set(key, default))?);
    ensure!(set == unset, "the default of {key} is not {default}");
    Ok(())
}

fn verify_refusals<T: Debug>(
    setting: &Setting,
    base: &Config,
    read: impl Fn(&Config) -> Result<T>,
) -> Result {
    const SAMPLES: [&str; 12] =
        ["", "0", "1", "-1", "300", "2000", "9999999999", "3s", "true", "/a", "json", "ignore"];

    let key = &setting.key;
    let mut base = base.clone();
    if let Some(limit) = &setting.below {
        base = base.set(limit, "10years");
    }
    for sample in SAMPLES {
        let config = base.clone().set(key, sample);
        let is_declared_valid = setting.check(&config, key).is_ok();
        let in_code = read(&config);
        ensure!(is_declared_valid == in_code.is_ok(), "{key} = {sample:?}: {in_code:?}");
    }
    Ok(())
}
