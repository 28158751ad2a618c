//! Telling which settings are secrets, without compiling the app.

use std::{collections::BTreeSet, fs, path::Path, sync::LazyLock};

use regex::Regex;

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
/// A newtype or an alias of `Secret`.
static WRAPPER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\b(?:struct\s+(\w+)\s*\(|type\s+(\w+)\s*=)[^;{]*\bSecret\b").unwrap()
});

/// The names of the fields and keys that a project's source reads as a `Secret`.
#[derive(Debug, Default)]
pub struct Secrets(BTreeSet<String>);

impl Secrets {
    /// Reads the Rust files below `root`.
    pub fn of(root: &Path) -> Self {
        let files =
            unignored_files(root).filter(|it| it.path().extension().is_some_and(|it| it == "rs"));
        Self::in_source(&String::from_iter(
            files.filter_map(|file| fs::read_to_string(file.path()).ok()),
        ))
    }

    fn in_source(source: &str) -> Self {
        if !source.contains("Secret") {
            return Self::default();
        }
        let wrappers = WRAPPER.captures_iter(source).filter_map(|it| it.get(1).or(it.get(2)));
        let types = wrappers.fold("Secret".to_owned(), |types, name| types + "|" + name.as_str());
        let secret = format!(r"\s*(?:\[|[\w:]+<(?:[\w:]+,\s*)?)*(?:\w+::)*(?:{types})\b");
        // A field with the attributes and comments above it, and a call that reads a key as that type.
        let above = r"((?:\s*(?:#\[[^\]]*\]|//.*))*)\s*(?:pub(?:\([^)]*\))?\s+)?";
        let field = Regex::new(&format!(r"{above}(?:r#)?(\w+)\s*:{secret}")).unwrap();
        let call =
            format!(r#"{secret}[^;"{{}}]*(?:settings|section|>)\(\s*"(?:[^"]*\.)?([^".]+)""#);

        let mut names = BTreeSet::new();
        for field in field.captures_iter(source) {
            // serde's `rename` and `alias` give other names, in quotes.
            names.extend(
                field[1].split('"').skip(1).step_by(2).chain([&field[2]]).map(without_case),
            );
        }
        names.extend(
            Regex::new(&call).unwrap().captures_iter(source).map(|it| without_case(&it[1])),
        );
        Self(names)
    }

    fn has_field_for(&self, key: &str) -> bool {
        declaration(key).is_none()
            && key.split('.').any(|part| self.0.contains(&without_case(part)))
    }

    /// Whether this value is surely a secret, and should not be in a file that is committed.
    pub fn is_certain(&self, key: &str, value: &str) -> bool {
        let is_named =
            declaration(key).is_none() && CERTAIN.is_match(key) || self.has_field_for(key);
        let is_placeholder = matches!(value, "" | "true" | "false") || key.ends_with("_file");
        is_named && !is_placeholder || URL_WITH_PASSWORD.is_match(value)
    }

    /// The value as it may be shown. A URL keeps only its scheme and host, since a webhook's path is
    /// as secret as a password.
    pub fn masked(&self, key: &str, value: &str) -> String {
        // igo's own secrets are all URLs.
        let looks_like_url =
            || ["url", "uri"].iter().any(|word| key.to_lowercase().ends_with(word));
        let is_url = declaration(key).map_or_else(looks_like_url, |setting| setting.secret);
        let is_secret =
            declaration(key).is_none() && SUSPECT.is_match(key) || self.has_field_for(key);
        // A list of tables, or a connection string, has keys of its own.
        let holds_secret = || {
            let mut words = value.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '-');
            SUSPECT.is_match(value) || words.any(|word| self.0.contains(&without_case(word)))
        };
        match URL.captures(value) {
            Some(url) if !is_secret => {
                let hidden = |group, shown| url.get(group).map_or("", |_| shown);
                format!("{}{}{}{}", &url[1], hidden(2, "***@"), &url[3], hidden(4, "/***"))
            }
            _ if value.is_empty() => "\"\"".into(),
            _ if is_url || is_secret || value.contains("://") || value.contains("-----BEGIN") => {
                MASK.into()
            }
            _ if declaration(key).is_none() && value.contains('=') && holds_secret() => MASK.into(),
            _ => value.into(),
        }
    }
}

/// The same for `api_key`, `api-key` and `apiKey`.
fn without_case(name: &str) -> String {
    name.to_lowercase().replace(['_', '-'], "")
}

#[cfg(test)]
mod tests {
    use super::Secrets;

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
        let secrets = Secrets::in_source(
            r#"struct Bank { pub(crate) pin_code: Secret, sender: String, spare: Option<config::Secret>,
                #[serde(rename = "tan")]
                /// One for each transfer.
                numbers: Vec<Secret>, by_user: HashMap<String, Secret>, plain: SecretSanta, login: Login }
            struct Login(pub Secret);
            fn read() {
                let one: Secret = app.settings("bank.iban")?;
                let all = app.settings::<HashMap<String, Secret>>("bank.clients")?;
            }"#,
        );
        for key in
            ["pin_code", "pin-code", "spare", "tan", "by_user.ann", "login", "iban", "clients.ann"]
        {
            assert_eq!(secrets.masked(&format!("bank.{key}"), "hush"), "***", "{key}");
        }
        for key in ["bank.sender", "bank.plain"] {
            assert_eq!(secrets.masked(key, "shown"), "shown");
        }
    }
}
