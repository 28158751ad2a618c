//! Text settings that must not be empty.

use serde::{
    Deserialize, Deserializer,
    de::{Error, IntoDeserializer, Unexpected},
};

/// Reads text that must not be empty, such as a host or a path, into a `String`, a `PathBuf` or an
/// `Option` of one. An empty variable then counts as unset, as it does for a number.
///
/// ```
/// #[derive(serde::Deserialize)]
/// struct Mail {
///     #[serde(default, deserialize_with = "igo_core::config::non_empty")]
///     relay: Option<String>,
/// }
/// ```
pub fn non_empty<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de>,
{
    let text = String::deserialize(deserializer)?;
    if text.is_empty() {
        return Err(D::Error::invalid_value(Unexpected::Str(""), &"text that is not empty"));
    }
    // Unlike a plain string's deserializer, this one can also fill an `Option`.
    T::deserialize(toml::Value::String(text).into_deserializer()).map_err(D::Error::custom)
}
