//! Durations in settings and in JSON.

use std::{fmt, time::Duration};

use serde::{
    Deserialize, Deserializer, Serializer,
    de::{Error, Unexpected, Visitor},
};

/// The longest duration accepted. It is more than any setting needs, and too small to overflow an
/// `Instant`.
const MAX: Duration = Duration::from_secs(10 * 366 * 24 * 3600);
const EXPECTED: &str =
    "a duration such as 5s or 250ms, or a number of milliseconds, up to ten years";
/// The name under which a duration asks for its value, and by which the settings' reader knows it.
pub(super) const TYPE_NAME: &str = "igo_core::config::duration";

/// Reads `"5s"`, `"250ms"`, `"1h 30m"` or a bare number of milliseconds, up to ten years.
///
/// ```
/// #[derive(serde::Deserialize)]
/// struct Sweeper {
///     #[serde(deserialize_with = "igo_core::config::duration")]
///     period: std::time::Duration,
/// }
/// ```
pub fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    deserializer.deserialize_newtype_struct(TYPE_NAME, DurationVisitor)
}

/// A [`duration`] as a type, for use inside an `Option` or a map, where `deserialize_with` does not
/// apply.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(transparent)]
pub(crate) struct DurationSetting(#[serde(deserialize_with = "duration")] pub(crate) Duration);

pub(crate) fn millis<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_u64(duration.as_millis() as u64)
}

struct DurationVisitor;

impl DurationVisitor {
    fn accept<E: Error>(self, duration: Option<Duration>) -> Result<Duration, E> {
        match duration {
            Some(duration) if duration <= MAX => Ok(duration),
            _ => Err(E::invalid_value(Unexpected::Other("something else"), &self)),
        }
    }
}

impl<'de> Visitor<'de> for DurationVisitor {
    type Value = Duration;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(EXPECTED)
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, inner: D) -> Result<Duration, D::Error> {
        inner.deserialize_any(self)
    }

    fn visit_u64<E: Error>(self, millis: u64) -> Result<Duration, E> {
        self.accept(Some(Duration::from_millis(millis)))
    }

    fn visit_i64<E: Error>(self, millis: i64) -> Result<Duration, E> {
        self.accept(millis.try_into().ok().map(Duration::from_millis))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Duration, E> {
        match text.trim().parse() {
            Ok(millis) => self.visit_u64(millis),
            Err(_) => self.accept(humantime::parse_duration(text).ok()),
        }
    }
}
