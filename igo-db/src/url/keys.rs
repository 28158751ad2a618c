//! Parses a URL into libpq's keys. No error message here quotes text that may be a password.

use std::collections::BTreeMap;

use igo_core::{
    Result,
    anyhow::{Context, bail, ensure},
};
use percent_encoding::percent_decode_str;

const ESCAPE: &str = "percent-encode any @ / ? # % in the password, as in %40";

pub(crate) type Keys = BTreeMap<String, String>;

/// Parses a URL into libpq's keys. Query parameters override the other parts of the URL, and an
/// empty value counts as not set.
pub(super) fn keys(url: &str) -> Result<Keys> {
    let url = url.trim();
    let rest = url.strip_prefix("postgres://").or(url.strip_prefix("postgresql://"));
    let rest = rest.context("expected a URL that begins with postgres:// or postgresql://")?;
    let (credentials, rest) = split_credentials(rest);
    let has_swallowed_query =
        credentials.contains("?password=") || credentials.contains("&password=");
    ensure!(!has_swallowed_query, "the URL has a stray @: {ESCAPE}");
    let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
    ensure!(!place.contains('@'), "the URL has a stray @: {ESCAPE}");

    let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
    let (hosts, database) = place.split_once('/').unwrap_or((place, ""));
    let (hosts, ports) = split_hosts(hosts)?;
    let mut pairs = vec![
        ("user", user),
        ("password", password),
        ("dbname", database),
        ("host", &hosts),
        ("port", &ports),
    ];
    pairs.extend(parameters(query)?);

    let mut keys = Keys::new();
    for (key, value) in pairs.into_iter().filter(|(_, value)| !value.is_empty()) {
        let Ok(value) = percent_decode_str(value).decode_utf8() else {
            bail!("the URL's {key} is not UTF-8");
        };
        keys.insert(key.to_owned(), value.into_owned());
    }
    for (key, value) in &keys {
        let has_swallowed_password = key != "password" && value.contains("password=");
        ensure!(!has_swallowed_password, "the URL lacks a ? or an & before password=");
    }
    Ok(keys)
}

/// Splits `a:1,[::1]:2` into libpq's two lists, `a,::1` and `1,2`.
fn split_hosts(list: &str) -> Result<(String, String)> {
    let mut hosts = Vec::new();
    let mut ports = Vec::new();
    for entry in list.split(',') {
        let (host, port) = match entry.rsplit_once(':') {
            Some((host, port)) if !port.contains(']') => (host, port),
            _ => (entry, ""),
        };
        let is_valid = port.is_empty() || port.parse::<u16>().is_ok();
        ensure!(is_valid, "the URL's port is not a number: {ESCAPE}");
        hosts.push(host.trim_matches(['[', ']']));
        ports.push(port);
    }
    Ok((hosts.join(","), ports.join(",")))
}

fn parameters(query: &str) -> Result<Vec<(&str, &str)>> {
    // After a second @ or a password, what looks like a key may be the rest of the password.
    let mut may_be_password = query.contains('@');
    let mut pairs = Vec::new();
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        match translate(key, value) {
            Ok(translated) => pairs.extend(translated),
            Err(_) if may_be_password => {
                bail!("the URL has an unknown parameter, or a stray @ or &: {ESCAPE}")
            }
            Err(error) => return Err(error),
        }
        if key == "password" {
            may_be_password = true;
        }
    }
    Ok(pairs)
}

/// Splits what follows a URL's scheme into the user with the password, and the rest.
pub(crate) fn split_credentials(rest: &str) -> (&str, &str) {
    match rest.split_once('@') {
        Some((credentials, rest)) if !credentials.contains('/') => (credentials, rest),
        _ => ("", rest),
    }
}

/// Maps one of libpq's parameters to the name that igo uses for it. Returns `None` if the parameter
/// can be ignored.
fn translate<'a>(key: &'a str, value: &'a str) -> Result<Option<(&'a str, &'a str)>> {
    const KNOWN: &str = "user password dbname host hostaddr port options application_name \
        connect_timeout tcp_user_timeout keepalives keepalives_idle keepalives_interval \
        target_session_attrs load_balance_hosts channel_binding passfile \
        sslmode sslnegotiation sslrootcert sslcert sslkey sslsni";
    Ok(match (key, value) {
        ("ssl", "true") | ("requiressl", "1") => Some(("sslmode", "require")),
        ("keepalives_count", _) => Some(("keepalives_retries", value)),
        ("gssencmode", "disable" | "prefer") => None,
        ("sslcompression" | "fallback_application_name", _) => None,
        // This parameter names the encoding of the client's strings, which in Rust is always UTF-8.
        ("client_encoding", _) => None,
        ("pgbouncer", _) => bail!("take pgbouncer= out of the URL, and set statement_cache = 0"),
        _ if KNOWN.split(' ').any(|known| known == key) => Some((key, value)),
        // Do not quote the key: in `password=a&b`, it is the rest of the password.
        (_, "") => bail!("the URL has a parameter without a value: percent-encode any & as %26"),
        _ if key.contains(|c: char| !c.is_ascii_alphabetic() && c != '_' && c != '-') => {
            bail!("the URL has a parameter that is not supported")
        }
        _ => bail!("the URL's parameter {key:?} is not supported"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flat(url: &str) -> String {
        let pairs: Vec<_> = keys(url).unwrap().iter().map(|(k, v)| format!("{k}={v}")).collect();
        pairs.join(" ")
    }

    #[test]
    fn urls_are_read_as_libpq_reads_them() {
        for (url, expected) in [
            ("postgres://a:p%40s%2F@h:1/d", "dbname=d host=h password=p@s/ port=1 user=a"),
            ("postgresql://a:p?#:s@h\r\n", "host=h password=p?#:s user=a"),
            ("postgres://%2Frun%2Fpg/d", "dbname=d host=/run/pg"),
            ("postgres://a@:7/d?host=/run/pg", "dbname=d host=/run/pg port=7 user=a"),
            (
                "postgres://h/d?host=/cloudsql/a:b&user=me@srv",
                "dbname=d host=/cloudsql/a:b user=me@srv",
            ),
            (
                "postgres://[::1],[::2]:2?ssl=true&gssencmode=disable",
                "host=::1,::2 port=,2 sslmode=require",
            ),
        ] {
            assert_eq!(flat(url), expected);
        }
    }
}
