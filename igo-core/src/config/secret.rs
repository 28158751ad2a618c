//! A setting that must never be printed.

use std::fmt;

use serde::Deserialize;

/// A password, a token or a key in your own settings.
///
/// Its `Debug` output is `Secret(***)`, and it has no `Display`. `igo config` masks every key that
/// a field of this type reads.
///
/// ```
/// use igo_core::{Config, config::Secret};
///
/// #[derive(Debug, serde::Deserialize)]
/// struct Mail {
///     login: Secret,
/// }
///
/// # fn main() -> igo_core::Result {
/// let mail: Mail = Config::default().set("mail.login", "hunter2").section("mail")?;
/// assert_eq!(format!("{mail:?}"), "Mail { login: Secret(***) }");
/// assert_eq!(mail.login.expose(), "hunter2");
/// # Ok(()) }
/// ```
#[derive(Clone, Deserialize)]
#[serde(transparent)]
pub struct Secret(#[serde(deserialize_with = "super::non_empty")] String);

impl Secret {
    /// Returns the secret's text, which is never empty.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(***)")
    }
}
