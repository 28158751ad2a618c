//! igo's own keys, and the variables that set them.

use std::sync::LazyLock;

use igo_core::__private::declared::{self, Setting};

use crate::{Feature, Project};

/// Every setting that igo's crates read, as they declare it. `declared/` links to their files.
pub static DECLARED: LazyLock<Vec<Setting>> = LazyLock::new(|| {
    let files = [
        include_str!("../../declared/igo-core.toml"),
        include_str!("../../declared/igo-http.toml"),
        include_str!("../../declared/igo-telemetry.toml"),
        include_str!("../../declared/igo-db.toml"),
        include_str!("../../declared/igo-cache.toml"),
        include_str!("../../declared/igo-jobs.toml"),
    ];
    files.into_iter().flat_map(declared::parse).collect()
});

/// The declaration of `key`, if it is one of igo's own.
pub fn declaration(key: &str) -> Option<&'static Setting> {
    let declared = |key: &str| DECLARED.iter().find(|setting| setting.matches(key));
    declared(key).or_else(|| declared(&key_of_main_server(key)?))
}

/// Whether `key` is in the section of a plugin that is off. The app may then use it for itself.
pub fn is_off(project: &Project, key: &str) -> bool {
    feature_of(key).is_some_and(|feature| !feature.is_forwarded() && !project.has(feature))
}

/// The feature without which nothing reads `key`.
pub(super) fn feature_of(key: &str) -> Option<Feature> {
    if key_of_main_server(key).as_deref().unwrap_or(key).starts_with("http.tls.") {
        return Some(Feature::Tls);
    }
    let with_sections =
        [Feature::Db, Feature::Cache, Feature::Jobs, Feature::Metrics, Feature::Webhook];
    with_sections.into_iter().find(|feature| feature.name() == section(key))
}

/// Whether `key` is one of igo's own with `_file` added, and is no setting itself.
pub fn names_value_file(key: &str) -> bool {
    let is_own = declaration(key).is_some_and(|setting| !setting.key.ends_with('*'));
    !is_own && key.strip_suffix("_file").and_then(declaration).is_some()
}

/// The variable `IGO_<SECTION>__<KEY>` of a dotted key.
pub fn variable(key: &str) -> String {
    format!("IGO_{}", key.to_uppercase().replace('.', "__"))
}

/// The dotted key that a variable sets, if it sets one.
pub fn key_of_variable(name: &str) -> Option<String> {
    if let Some(path) = name.strip_prefix("IGO_")
        && path.contains("__")
    {
        return Some(path.to_lowercase().replace("__", "."));
    }
    match name.strip_suffix("_FILE") {
        // Programs commonly use this name for the file that they log to.
        Some("RUST_LOG") => None,
        Some(name) => Some(key_of_conventional(name)? + "_file"),
        None => key_of_conventional(name),
    }
}

/// The key that a variable such as `PORT` or `DATABASE_URL` sets.
fn key_of_conventional(name: &str) -> Option<String> {
    let setting = DECLARED.iter().find(|setting| setting.variable.as_deref() == Some(name))?;
    Some(setting.key.replace('*', "main"))
}

/// Whether the app ignores this variable when it is empty. A pool's empty URL means that the value
/// was not passed through, so it counts as set, and no local server replaces it.
pub(super) fn is_unset_when_empty(variable: &str) -> bool {
    let key = variable.strip_prefix("IGO_").unwrap_or_default().to_lowercase().replace("__", ".");
    declaration(&key).is_some_and(|setting| !setting.takes_empty_text() && !setting.secret)
}

pub(super) fn section(key: &str) -> &str {
    key.split('.').next().unwrap_or(key)
}

/// Maps a named server's key to the main server's: `http.servers.NAME.host` becomes `http.host`.
fn key_of_main_server(key: &str) -> Option<String> {
    let (_name, rest) = key.strip_prefix("http.servers.")?.split_once('.')?;
    if rest.starts_with("servers.") { None } else { Some(format!("http.{rest}")) }
}
