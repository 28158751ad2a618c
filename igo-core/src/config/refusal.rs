//! Why a type has refused its settings. No message here holds a value, since it may be a secret.

use std::fmt::Display;

use serde::de::{self, Expected, Unexpected};

use super::{Config, tree::parse_list, within};
use crate::Error;

#[derive(Debug, thiserror::Error)]
#[error("the settings were refused")]
pub(super) struct Refusal {
    /// The dotted key. serde does not know it, so the reader fills it in.
    pub(super) key: Option<String>,
    pub(super) problem: Problem,
}

#[derive(Debug)]
pub(super) enum Problem {
    /// The section lacks this field.
    Missing(&'static str),
    /// The type has only these fields.
    UnknownField(&'static [&'static str]),
    /// The type has skipped the key, without saying which ones it knows.
    Ignored,
    Expected(String),
    /// The type's own message, which may quote the value.
    Other(String),
}

/// The error for a key that its section does not have.
#[derive(Debug, thiserror::Error)]
#[error("{setting}: unknown key; known are {}", known.join(", "))]
pub(super) struct UnknownKey {
    setting: String,
    pub(super) known: Vec<&'static str>,
}

impl Refusal {
    /// Names the key, unless a key below it has been named.
    pub(super) fn at(mut self, key: &str) -> Self {
        self.key.get_or_insert_with(|| key.to_owned());
        self
    }
}

impl From<Problem> for Refusal {
    fn from(problem: Problem) -> Self {
        Self { key: None, problem }
    }
}

impl de::Error for Refusal {
    fn custom<T: Display>(message: T) -> Self {
        Problem::Other(message.to_string()).into()
    }

    fn invalid_type(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Problem::Expected(in_plain_words(expected)).into()
    }

    fn invalid_value(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Problem::Expected(in_plain_words(expected)).into()
    }

    fn invalid_length(_: usize, expected: &dyn Expected) -> Self {
        Problem::Expected(in_plain_words(expected)).into()
    }

    fn unknown_variant(_: &str, known: &'static [&'static str]) -> Self {
        Problem::Expected(format!("one of {}", known.join(", "))).into()
    }

    fn unknown_field(_: &str, known: &'static [&'static str]) -> Self {
        Problem::UnknownField(known).into()
    }

    fn missing_field(field: &'static str) -> Self {
        Problem::Missing(field).into()
    }
}

impl Config {
    pub(super) fn explain(&self, key: &str, problem: Problem) -> Error {
        match problem {
            Problem::Missing(field) => missing(&format!("{key}.{field}")),
            Problem::UnknownField(fields) => {
                let known = [fields, self.left_out_beside(key)].concat();
                UnknownKey { setting: self.describe(key), known }.into()
            }
            Problem::Ignored => self.invalid(key, "unknown key"),
            Problem::Expected(expected) => self.invalid(key, format_args!("expected {expected}")),
            Problem::Other(message) => self.invalid(key, self.mask_value(key, message)),
        }
    }

    /// The keys that another type reads from the section that `key` is in.
    fn left_out_beside(&self, key: &str) -> &'static [&'static str] {
        let parent = key.rsplit_once('.').map(|(parent, _)| parent);
        match &self.left_out {
            Some(left_out) if left_out.section == key => left_out.keys,
            Some(left_out) if Some(left_out.section.as_str()) == parent => left_out.keys,
            _ => &[],
        }
    }

    /// Replaces the value of `key` in `message`, or every item of the list that it is part of.
    fn mask_value(&self, key: &str, mut message: String) -> String {
        for (set, entry) in self.entries.iter().filter(|(set, _)| within(key, set)) {
            let values = if set == key {
                vec![entry.value.as_str().into()]
            } else {
                parse_list(&entry.value)
            };
            for text in values.iter().filter_map(toml::Value::as_str) {
                if !text.is_empty() {
                    message = message.replace(text, "…");
                }
            }
        }
        message
    }
}

/// serde describes a number by the name of its Rust type, which an operator need not know.
fn in_plain_words(expected: &dyn Expected) -> String {
    let described = expected.to_string();
    let plain = match described.as_str() {
        "u8" => "a whole number from 0 to 255",
        "u16" => "a whole number from 0 to 65535",
        "u32" | "u64" | "usize" => "a whole number that is not negative",
        other => other,
    };
    plain.to_owned()
}

fn missing(key: &str) -> Error {
    let variable = key.to_uppercase().replace('.', "__");
    anyhow::anyhow!(
        "setting {key} is missing: set the variable IGO_{variable}, which in development can go in \
         .env. If it is not a secret, it can also go in igo.toml"
    )
}
