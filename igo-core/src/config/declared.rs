//! The declarations of igo's own settings. This is for igo's crates, and may change in any release.
//!
//! Each crate declares what it reads in its `src/settings.toml`. The `igo` command reads those
//! files, so it need not compile the crates. Each crate's tests use [`verify`] to check that the
//! file matches the code.

use std::{collections::BTreeSet, fmt::Debug};

use anyhow::{Context, ensure};
use serde::{Deserialize, Deserializer, de::Error};

use super::{Config, DurationSetting, non_empty};
use crate::Result;

/// One declared setting.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Setting {
    /// The dotted key, in which `*` stands for a name.
    pub key: String,
    kind: Kind,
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
    /// Begins with `/`, or is empty.
    Route,
    OneOf(Vec<String>),
    LogFilter,
    Bounds,
}

/// The upper bounds of a histogram's buckets: a list, or comma-separated numbers in a variable.
#[derive(Debug, Default)]
pub struct Bounds(pub Vec<f64>);

impl<'de> Deserialize<'de> for Bounds {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Written {
            List(Vec<f64>),
            Text(String),
        }
        let bounds = match Written::deserialize(deserializer) {
            Ok(Written::List(list)) => Some(list),
            Ok(Written::Text(text)) => {
                text.trim_matches(['[', ']']).split(',').map(|it| it.trim().parse().ok()).collect()
            }
            Err(_) => None,
        };
        let is_sound = |it: &Vec<f64>| {
            !it.is_empty() && it.iter().all(|it| it.is_finite()) && it.is_sorted_by(|a, b| a < b)
        };
        let expected = "expected numbers in rising order, such as [0.25, 2.5, 25]";
        bounds.filter(is_sound).map(Self).ok_or_else(|| D::Error::custom(expected))
    }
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
        matches!(self.kind, Kind::Text | Kind::Route)
    }

    /// Validates the value of `key` as the app would. The key must be set.
    pub fn check(&self, config: &Config, key: &str) -> Result {
        #[derive(Deserialize)]
        #[serde(transparent)]
        struct NonEmpty(#[serde(deserialize_with = "non_empty")] String);

        let text = || config.section::<String>(key);
        match &self.kind {
            Kind::Boolean => config.section::<bool>(key).map(drop),
            Kind::Integer(least, most) => {
                let fits = config.section(key).is_ok_and(|it: u64| (*least..=*most).contains(&it));
                config.require(
                    key,
                    fits,
                    &format!("expected a whole number from {least} to {most}"),
                )
            }
            Kind::Duration => config.section::<DurationSetting>(key).map(drop),
            Kind::PositiveDuration => config.require(
                key,
                !config.section::<DurationSetting>(key)?.0.is_zero(),
                "must be above zero",
            ),
            Kind::Text => text().map(drop),
            Kind::NonEmptyText => config.section(key).map(|NonEmpty(text)| drop(text)),
            Kind::Route => {
                let is_route = text()?.chars().next().is_none_or(|first| first == '/');
                config.require(
                    key,
                    is_route,
                    "must begin with /, or be empty to turn the probe off",
                )
            }
            Kind::OneOf(choices) => {
                let expected = format!("expected one of {}", choices.join(", "));
                config.require(key, choices.contains(&text()?), &expected)
            }
            Kind::Bounds => config.section::<Bounds>(key).map(drop),
            Kind::LogFilter => super::log_filter(config, &text()?).map(drop),
        }
    }
}

/// Checks that the declarations of `section` match the code that reads it: both must have the same
/// keys and defaults, and reject the same values. `base` supplies the required settings.
pub fn verify<T: Debug>(
    declarations: &str,
    section: &str,
    base: &Config,
    read: impl Fn(&Config) -> Result<T>,
) -> Result {
    const SAMPLES: [&str; 12] =
        ["", "0", "1", "-1", "300", "2000", "9999999999", "3s", "true", "/a", "json", "ignore"];
    let mut declared = parse(declarations);
    declared.iter_mut().for_each(|setting| setting.key = setting.key.replace('*', "main"));
    declared.retain(|setting| super::within(&setting.key, section));

    let refusal =
        read(&base.clone().set(&format!("{section}.no_such_key"), 1)).unwrap_err().to_string();
    let (_, known) = refusal.split_once("known are ").context(refusal.clone())?;
    let names = declared.iter().filter_map(|it| it.key[section.len() + 1..].split('.').next());
    ensure!(BTreeSet::from_iter(names) == known.split(", ").collect(), "the code reads {known}");

    let unset = format!("{:?}", read(base)?);
    for setting @ Setting { key, default, .. } in &declared {
        if let Some(default) = default {
            let read = format!("{:?}", read(&base.clone().set(key, default))?);
            ensure!(read == unset, "the default of {key} is not {default}");
        }
        for sample in SAMPLES {
            let config = base.clone().set(key, sample);
            let (declared, real) = (setting.check(&config, key), read(&config));
            // A declaration cannot express a rule that involves a second setting.
            let is_joint =
                real.as_ref().is_err_and(|it| it.to_string().contains("below the timeout"));
            ensure!(is_joint || declared.is_ok() == real.is_ok(), "{key} = {sample:?}: {real:?}");
        }
    }
    Ok(())
}
