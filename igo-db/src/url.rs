//! Connection URLs, read as libpq reads them. No message here quotes what may be a password.

use std::collections::BTreeMap;

use igo_core::{
    Result,
    anyhow::{Context, anyhow, bail, ensure},
};
use percent_encoding::percent_decode_str;
use tokio_postgres::{Config, config::SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::{error::explain, tls::Tls};

const ESCAPE: &str = "percent-encode any @ / ? # % in the password, as in %40";
/// Where Debian's and PostgreSQL's own builds keep their sockets.
const DEFAULT_SOCKETS: &str = "/var/run/postgresql,/tmp";

pub(crate) struct Target {
    /// Tried in order: `prefer` and `allow` have a second choice.
    pub(crate) attempts: Vec<Config>,
    pub(crate) tls: MakeRustlsConnect,
    /// Host and port, for messages.
    pub(crate) place: String,
}

impl Target {
    pub(crate) fn parse(url: &str) -> Result<Self> {
        let mut keys = keys(url)?;
        let tls = Tls::take_from(&mut keys)?;
        let address = keys.get("hostaddr").cloned();
        let host =
            keys.entry("host".into()).or_insert(address.unwrap_or(DEFAULT_SOCKETS.into())).clone();

        let quote = |value: &str| value.replace('\\', "\\\\").replace('\'', "\\'");
        let pairs: String =
            keys.iter().map(|(key, value)| format!("{key}='{}' ", quote(value))).collect();
        let config: Config = pairs.parse().map_err(|error| anyhow!(explain(&error)))?;

        // As in libpq, a Unix socket never speaks TLS.
        let local = host.split(',').all(|host| host.starts_with('/'));
        let tls = if local { Tls::default() } else { tls };
        let with = |mode: &SslMode| config.clone().ssl_mode(*mode).to_owned();
        let place = format!("{host} port {}", keys.get("port").map_or("5432", String::as_str));
        Ok(Self {
            attempts: tls.attempts().iter().map(with).collect(),
            tls: tls.connector()?,
            place,
        })
    }
}

/// Takes a URL apart into libpq's keys. The query overrules the rest, and empty values are unset.
fn keys(url: &str) -> Result<BTreeMap<String, String>> {
    let rest =
        ["postgres://", "postgresql://"].iter().find_map(|scheme| url.trim().strip_prefix(scheme));
    let rest = rest.context("expected a URL that begins with postgres:// or postgresql://")?;
    let (credentials, rest) = match rest.split_once('@') {
        Some((credentials, rest)) if !credentials.contains('/') => (credentials, rest),
        _ => ("", rest),
    };
    // With another @ about, what looks like a host or a key may be the rest of the password.
    let suspect = rest.contains('@');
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
            Err(_) if suspect => bail!("the URL has an unknown parameter or a stray @: {ESCAPE}"),
            Err(error) => return Err(error),
        }
    }
    let decode = |(key, value): (&str, &str)| {
        let value = percent_decode_str(value).decode_utf8();
        Ok((
            key.to_owned(),
            value.map_err(|_| anyhow!("the URL's {key} is not UTF-8"))?.into_owned(),
        ))
    };
    pairs.into_iter().filter(|(_, value)| !value.is_empty()).map(decode).collect()
}

/// Gives one of libpq's parameters the name that we know it by, or `None` if it needs nothing done.
fn translate<'a>(key: &'a str, value: &'a str) -> Result<Option<(&'a str, &'a str)>> {
    const KNOWN: &str = "user password dbname host hostaddr port options application_name \
        connect_timeout tcp_user_timeout keepalives keepalives_idle keepalives_interval \
        target_session_attrs load_balance_hosts channel_binding \
        sslmode sslnegotiation sslrootcert sslcert sslkey";
    Ok(match (key, value) {
        ("ssl", "true") | ("requiressl", "1") => Some(("sslmode", "require")),
        ("keepalives_count", _) => Some(("keepalives_retries", value)),
        ("gssencmode", "disable" | "prefer") | ("sslsni", "1") => None,
        ("sslcompression" | "fallback_application_name", _) => None,
        ("client_encoding", "utf8" | "UTF8" | "utf-8" | "UTF-8") => None,
        ("pgbouncer", _) => bail!("take pgbouncer= out of the URL, and set statement_cache = 0"),
        _ if KNOWN.split(' ').any(|known| known == key) => Some((key, value)),
        // After `password=a&b`, this is the rest of the password.
        (_, "") => bail!("the URL has a parameter without a value: percent-encode any & as %26"),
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

    #[test]
    fn a_password_reaches_the_driver_as_it_is() {
        let target = Target::parse("postgres://a:%27%5C%20host%3Dx@h").unwrap();
        assert_eq!(target.attempts[0].get_password(), Some(&b"'\\ host=x"[..]));
    }

    #[test]
    fn no_piece_of_a_badly_escaped_password_is_printed() {
        for password in
            ["hun@ter", "hun/ter", "hun@ter/ter", "12/hun?ter=1", "hun@x?ter=1", "hun%FFter"]
        {
            let error = Target::parse(&format!("postgres://app:{password}@host/db")).err().unwrap();
            let message = format!("{error:#}").replace("parameter", "");
            assert!(!message.contains("hun") && !message.contains("ter"), "{password}: {message}");
        }
    }
}
