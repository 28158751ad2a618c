//! Telling which settings are secrets, without compiling the app.

mod source;

use std::{collections::BTreeSet, fs, path::Path, sync::LazyLock};

use regex::Regex;

use self::source::{SecretNames, without_case, words};
use crate::{settings::declaration, unignored_files};

const MASK: &str = "***";

/// Any of these in a key is reason enough to mask its value.
static SUSPECT: LazyLock<Regex> = LazyLock::new(|| {
    let words = "pass|pwd|secret|token|key|credential|auth|private|salt|pepper|sign|bearer";
    Regex::new(&format!("(?i){words}|cookie|session|dsn|licen[cs]e|jwt|hmac|seed")).unwrap()
});
/// A key that ends like this is a secret surely enough for the doctor to say so.
static CERTAIN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("(?i)(password|passwd|secret|token|(api|secret|private|signing)[_-]?key)$").unwrap()
});
/// With any other `@` in it, what looks like the host may be the rest of a password.
static URL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^([a-z][a-z0-9+]*://)([^@/?#]*@)?([\w.\[\]:,-]*)([/?#][^@]*)?$").unwrap()
});
static URL_WITH_PASSWORD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"://([^@/\s]*:[^@\s]+@|\S*[?&]pass(word)?=[^&])").unwrap());

/// Decides which values are secrets, by their keys, their looks and the project's source.
#[derive(Debug, Default)]
pub struct Secrets {
    names: SecretNames,
}

impl Secrets {
    /// Reads the Rust files below `root`, to find the keys that they read as a `Secret`.
    pub fn of(root: &Path) -> Self {
        let files =
            unignored_files(root).filter(|file| file.path().extension() == Some("rs".as_ref()));
        let sources: Vec<_> =
            files.filter_map(|file| fs::read_to_string(file.path()).ok()).collect();
        Self { names: SecretNames::in_sources(&sources) }
    }

    /// Whether this value is surely a secret, and should not be in a file that is committed.
    pub fn is_certain(&self, key: &str, value: &str) -> bool {
        let is_named = declaration(key).is_none()
            && (CERTAIN.is_match(key) || has_part_in(key, &self.names.declared));
        let is_placeholder = matches!(value, "" | "true" | "false") || key.ends_with("_file");
        (is_named && !is_placeholder) || URL_WITH_PASSWORD.is_match(value)
    }

    /// The value as it may be shown. A URL keeps only its scheme and host, since a webhook's path is
    /// as secret as a password.
    pub fn masked(&self, key: &str, value: &str) -> String {
        if value.is_empty() {
            return "\"\"".into();
        }
        let declared = declaration(key);
        if declared.is_none() && self.may_be_secret(key, key.split('.')) {
            return MASK.into();
        }
        if let Some(url) = URL.captures(value) {
            let credentials = if url.get(2).is_some() { "***@" } else { "" };
            let path = if url.get(4).is_some() { "/***" } else { "" };
            return format!("{}{credentials}{}{path}", &url[1], &url[3]);
        }
        let is_hidden = match declared {
            Some(setting) => setting.secret,
            None => {
                let is_url = ["url", "uri"].iter().any(|end| key.to_lowercase().ends_with(end));
                // A list of tables, or a connection string, has keys of its own.
                is_url || (value.contains('=') && self.may_be_secret(value, words(value)))
            }
        };
        if is_hidden || value.contains("://") || value.contains("-----BEGIN") {
            MASK.into()
        } else {
            value.into()
        }
    }

    /// Whether `text`, which is made of `names`, hints at a secret in any way.
    fn may_be_secret<'a>(&self, text: &str, names: impl Iterator<Item = &'a str>) -> bool {
        let SecretNames { declared, suspected } = &self.names;
        SUSPECT.is_match(text)
            || names
                .map(without_case)
                .any(|name| declared.contains(&name) || suspected.contains(&name))
    }
}

fn has_part_in(key: &str, names: &BTreeSet<String>) -> bool {
    key.split('.').any(|part| names.contains(&without_case(part)))
}

#[cfg(test)]
mod tests {
    use super::{SecretNames, Secrets};

    fn secrets_in(sources: &[&str]) -> Secrets {
        let sources: Vec<_> = sources.iter().map(ToString::to_string).collect();
        Secrets { names: SecretNames::in_sources(&sources) }
    }

    #[test]
    fn no_piece_of_a_secret_is_shown() {
        for (key, value, shown) in [
            ("db.main.url", "postgres://ann:hush@db:5432/shop", "postgres://***@db:5432/***"),
            ("db.main.url", "postgres://db?password=hush", "postgres://db/***"),
            ("db.main.url", "postgres://db?password=a@hush", "***"),
            ("db.main.url", "postgres://ann:hu/sh@db", "***"),
            ("db.main.url", "host=db password=hush", "***"),
            ("webhook.url", "https://example.com/hush", "https://example.com/***"),
            ("mail.api_key", "hush", "***"),
            ("mail.servers", r#"[{ name = "a", token = "hush" }]"#, "***"),
            ("mail.sender", "shop", "shop"),
            ("shutdown.second_signal", "ignore", "ignore"),
        ] {
            assert_eq!(Secrets::default().masked(key, value), shown);
        }
    }

    #[test]
    fn fields_of_the_secret_type_are_found_however_they_are_written() {
        let secrets = secrets_in(&[
            r#"struct Bank { pub(crate) pin_code: Secret, sender: String, spare: Option<config::Secret>,
                #[serde(rename = "tan")]
                /// One for each transfer.
                numbers: Vec<Secret>, by_user: HashMap<String, Secret>, plain: SecretSanta, login: Login }
            struct Login(pub Secret);
            fn read() {
                let one: Secret = app.settings("bank.iban")?;
                let all = app.settings::<HashMap<String, Secret>>("bank.clients")?;
            }"#,
        ]);
        for key in
            ["pin_code", "pin-code", "spare", "tan", "by_user.ann", "login", "iban", "clients.ann"]
        {
            assert_eq!(secrets.masked(&format!("bank.{key}"), "hush"), "***", "{key}");
            assert!(secrets.is_certain(&format!("bank.{key}"), "hush"), "{key}");
        }
        for key in ["bank.sender", "bank.plain"] {
            assert_eq!(secrets.masked(key, "shown"), "shown");
        }
    }

    #[test]
    fn a_secret_is_found_through_any_type_that_leads_to_it() {
        for source in [
            "use igo_core::config::Secret as Hidden; struct Bank { pin: Hidden }",
            "type One = Secret; struct Two(One); struct Bank { pin: Two }",
            "struct Boxed<T>(T, Secret); struct Bank { pin: Boxed<u8> }",
            "struct Bank { pin: (u8, Secret) }",
            "struct Bank { pin: HashMap<Vec<u8>, Secret> }",
            "struct Bank { r#pin: /* never shown */ Secret }",
            "enum Bank { Card { pin: Secret } }",
            r#"struct Bank { #[serde(rename(deserialize = "pin"))] code: Secret }"#,
            "fn open(pin: Secret) {}",
            "fn open() { Bank { pin: Secret::from(raw.pin) }; }",
            r#"fn open() { let code = Secret::from(config.section::<String>("bank.pin")?); }"#,
            r#"fn open() { State { code: read::<Secret>("bank.pin")? } }"#,
        ] {
            let secrets = secrets_in(&[source]);
            assert_eq!(secrets.masked("bank.pin", "hush"), "***", "{source}");
            assert_eq!(secrets.masked("shop.branch", "north"), "north", "{source}");
        }
    }

    #[test]
    fn code_that_cannot_be_parsed_errs_towards_masking() {
        for sources in [
            &["struct Bank { pin: Secret, half_typed"][..],
            &["cfg_if! { if #[cfg(unix)] { struct Bank { pin: Secret } } }"],
            &[r#"fn open() { assert!(app.settings::<Secret>("bank.pin").is_ok()); }"#],
            &["struct Code(Secret); fn half_typed(", "struct Bank { pin: Code }"],
        ] {
            let secrets = secrets_in(sources);
            assert_eq!(secrets.masked("bank.pin", "hush"), "***", "{sources:?}");
            assert_eq!(secrets.masked("shop.branch", "north"), "north", "{sources:?}");
        }
    }

    #[test]
    fn a_comment_or_a_neighbouring_statement_makes_no_secret() {
        let secrets = secrets_in(&[r#"
            // branch: Secret
            fn open() {
                let pin: Secret = app.settings("bank.pin")?;
                let branch: String = app.settings("bank.branch")?;
            }"#]);
        assert_eq!(secrets.masked("bank.branch", "north"), "north");
    }
}
