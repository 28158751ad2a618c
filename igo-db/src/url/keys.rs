//! Parses a URL into libpq's keys. No error message here quotes text that may be a password.

use std::collections::BTreeMap;

use igo_core::{
    Result,
    anyhow::{Context, anyhow, bail, ensure},
};
use percent_encoding::percent_decode_str;

const ESCAPE: &str = "percent-encode any @ / ? # % in the password, as in %40";

pub(crate) type Keys = BTreeMap<String, String>;

/// Parses a URL into libpq's keys. Query parameters override the other parts of the URL, and an
/// empty value counts as not set.
pub(super) fn keys(url: &str) -> Result<Keys> {
    let rest =
        ["postgres://", "postgresql://"].iter().find_map(|scheme| url.trim().strip_prefix(scheme));
    let rest = rest.context("expected a URL that begins with postgres:// or postgresql://")?;
    let (credentials, rest) = split_credentials(rest);
    ensure!(
        !["?password=", "&password="].iter().any(|it| credentials.contains(it)),
        "the URL has a stray @: {ESCAPE}"
    );
    // If there is a second @, what looks like a host or a key may be the rest of the password.
    let mut suspect = rest.contains('@');
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    ensure!(!rest.contains('@'), "the URL has a stray @: {ESCAPE}");
    let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
    let (hosts, database) = rest.split_once('/').unwrap_or((rest, ""));

    let split = |host: &str| match host.rsplit_once(':').filter(|(_, port)| !port.contains(']')) {
        Some((host, port)) => (host.trim_matches(['[', ']']).to_owned(), port.to_owned()),
        None => (host.trim_matches(['[', ']']).to_owned(), String::new()),
    };
    let (hosts, ports): (Vec<_>, Vec<_>) = hosts.split(',').map(split).unzip();
    let numeric = ports.iter().all(|port| port.is_empty() || port.parse::<u16>().is_ok());
    ensure!(numeric, "the URL's port is not a number: {ESCAPE}");
    let (hosts, ports) = (hosts.join(","), ports.join(","));

    let mut pairs = vec![("user", user), ("password", password), ("dbname", database)];
    pairs.extend([("host", hosts.as_str()), ("port", ports.as_str())]);
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        match translate(key, value) {
            Ok(pair) => pairs.extend(pair),
            Err(_) if suspect => {
                bail!("the URL has an unknown parameter, or a stray @ or &: {ESCAPE}")
            }
            Err(error) => return Err(error),
        }
        suspect |= key == "password";
    }
    let decode = |(key, value): (&str, &str)| {
        let value = percent_decode_str(value).decode_utf8();
        Ok((
            key.to_owned(),
            value.map_err(|_| anyhow!("the URL's {key} is not UTF-8"))?.into_owned(),
        ))
    };
    let set = pairs.into_iter().filter(|(_, value)| !value.is_empty());
    let keys: Keys = set.map(decode).collect::<Result<_>>()?;
    let swallowed =
        |(key, value): (&String, &String)| key != "password" && value.contains("password=");
    ensure!(!keys.iter().any(swallowed), "the URL lacks a ? or an & before password=");
    Ok(keys)
}

/// Splits what follows a URL's scheme into the user with the password, and the rest.
pub(crate) fn split_credentials(rest: &str) -> (&str, &str) {
    rest.split_once('@').filter(|(credentials, _)| !credentials.contains('/')).unwrap_or(("", rest))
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
