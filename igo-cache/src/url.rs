//! Redis URLs. Every part is honoured or refused, and no message quotes what may be a password.

use std::{collections::BTreeMap, path::PathBuf};

use igo_core::{
    Result,
    anyhow::{Context, anyhow, bail, ensure},
};
use percent_encoding::percent_decode_str;
use redis::{ProtocolVersion, RedisConnectionInfo};
use url::{Host, Url};

const FORM: &str =
    "expected redis://[user:password@]host[:port][/number], rediss://… or unix:///path";
const ESCAPE: &str = "percent-encode any / ? # % & in the password, as in %2F";
const DEFAULT_PORT: u16 = 6379;

pub(crate) struct Target {
    pub(crate) address: Address,
    pub(crate) login: RedisConnectionInfo,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Address {
    Tcp { host: String, port: u16, is_secure: bool },
    Unix(PathBuf),
}

impl Target {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let text = text.trim();
        let (scheme, rest) = text.split_once("://").unwrap_or_default();
        let is_unix = matches!(scheme, "unix" | "redis+unix" | "valkey+unix");
        // An unescaped `/`, `?` or `#` in the password ends the authority early. The start of the
        // password would then be read as a host or a port.
        let authority_end = rest.find(['/', '?', '#']).unwrap_or(rest.len());
        let (authority, beyond) = rest.split_at(authority_end);
        ensure!(is_unix || !beyond.contains('@'), "the URL has a stray @: {ESCAPE}");
        let url = Url::parse(text).map_err(|_| anyhow!(FORM))?;
        match url.fragment() {
            Some("insecure") => bail!("#insecure is not supported: set ca_file instead"),
            Some(_) => bail!("the URL has a stray #: {ESCAPE}"),
            None => {}
        }

        let mut parts = Parts::of(&url)?;
        // `Url` does not tell an empty password from none.
        parts.has_empty_password = authority.contains(":@");
        let ssl = parts.ssl()?;
        let address = if is_unix {
            unix_address(&url, ssl)?
        } else {
            parts.set("db", url.path().trim_matches('/'))?;
            tcp_address(&url, ssl)?
        };
        Ok(Self { address, login: parts.login()? })
    }
}

/// What the URL's `ssl` parameter says.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Ssl {
    Unset,
    On,
    Off,
}

fn unix_address(url: &Url, ssl: Ssl) -> Result<Address> {
    ensure!(ssl != Ssl::On, "a Unix socket cannot use TLS");
    let path = url.to_file_path().map_err(|()| anyhow!(FORM))?;
    ensure!(!path.to_string_lossy().contains(['=', '&']), "the URL's ? is missing");
    Ok(Address::Unix(path))
}

fn tcp_address(url: &Url, ssl: Ssl) -> Result<Address> {
    let is_secure = match (url.scheme(), ssl) {
        ("redis" | "valkey", _) => ssl == Ssl::On,
        ("rediss" | "valkeys", Ssl::Off) => bail!("ssl=false contradicts the URL's scheme"),
        ("rediss" | "valkeys", _) => true,
        _ => bail!(FORM),
    };
    let host = match url.host().context(FORM)? {
        Host::Ipv6(address) => address.to_string(),
        host => host.to_string(),
    };
    Ok(Address::Tcp { host, port: url.port().unwrap_or(DEFAULT_PORT), is_secure })
}

/// The parts of the URL other than the address. Most can be given either in their usual position or
/// as a query parameter.
#[derive(Default)]
struct Parts {
    values: BTreeMap<&'static str, String>,
    has_empty_password: bool,
}

impl Parts {
    fn of(url: &Url) -> Result<Self> {
        let mut parts = Self::default();
        parts.set("user", &decode(url.username())?)?;
        parts.set("password", &decode(url.password().unwrap_or_default())?)?;
        for (parameter, value) in url.query_pairs() {
            parts.set(part_name(&parameter)?, &value)?;
        }
        Ok(parts)
    }

    fn set(&mut self, name: &'static str, value: &str) -> Result {
        if !value.is_empty() {
            let first = self.values.entry(name).or_insert_with(|| value.to_owned());
            ensure!(first == value, "the URL gives two different values for {name}");
        }
        Ok(())
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str)
    }

    fn ssl(&self) -> Result<Ssl> {
        let Some(value) = self.get("ssl") else {
            return Ok(Ssl::Unset);
        };
        match value.to_ascii_lowercase().as_str() {
            "true" | "1" | "yes" => Ok(Ssl::On),
            "false" | "0" | "no" => Ok(Ssl::Off),
            _ => bail!("the URL's ssl must be true or false"),
        }
    }

    fn login(&self) -> Result<RedisConnectionInfo> {
        let Ok(db) = self.get("db").unwrap_or("0").parse::<u32>() else {
            bail!("the URL's database is not a number");
        };
        let protocol = match self.get("protocol") {
            None | Some("2" | "resp2") => ProtocolVersion::RESP2,
            Some("3" | "resp3") => ProtocolVersion::RESP3,
            Some(_) => bail!("the URL's protocol must be 2 or 3"),
        };
        let login = RedisConnectionInfo::default().set_db(db.into()).set_protocol(protocol);
        Ok(match (self.get("user"), self.get("password")) {
            (None | Some("default"), None) => login,
            (None, Some(password)) => login.set_password(password),
            (Some(user), Some(password)) => login.set_username(user).set_password(password),
            (Some(user), None) if self.has_empty_password => {
                login.set_username(user).set_password("")
            }
            // Some clients read `redis://word@host` as a user, and others as a password.
            (Some(_), None) => bail!(
                "the URL has a user and no password: write user:password@, or :password@ for the \
                 default user, or user:@ for a user who has none"
            ),
        })
    }
}

/// Returns the name of the part that a query parameter sets.
fn part_name(parameter: &str) -> Result<&'static str> {
    Ok(match parameter {
        "db" => "db",
        "user" | "username" => "user",
        "pass" | "password" => "password",
        "ssl" | "tls" => "ssl",
        "protocol" => "protocol",
        // Do not quote the name: in `password=a&b`, it is the rest of the password.
        _ => bail!(
            "the URL has a parameter that is not supported: those are db, user, password, ssl and \
             protocol. Time-outs and certificates are settings"
        ),
    })
}

fn decode(text: &str) -> Result<String> {
    match percent_decode_str(text).decode_utf8() {
        Ok(decoded) => Ok(decoded.into_owned()),
        Err(_) => bail!("the URL's user or password is not UTF-8"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_part_is_honoured() {
        let tcp = |host: &str, port, is_secure| Address::Tcp { host: host.into(), port, is_secure };
        for (url, address, login) in [
            ("redis://h", tcp("h", 6379, false), (0, None, None)),
            ("redis://a:p%40@[::1]:1/2\r\n", tcp("::1", 1, false), (2, Some("a"), Some("p@"))),
            ("redis://h?db=3&ssl=True&password=p", tcp("h", 6379, true), (3, None, Some("p"))),
            ("valkeys://a:@h/3?db=3", tcp("h", 6379, true), (3, Some("a"), Some(""))),
            ("redis://default@h", tcp("h", 6379, false), (0, None, None)),
            ("unix:///s?db=1&user=a&pass=p", Address::Unix("/s".into()), (1, Some("a"), Some("p"))),
        ] {
            let target = Target::parse(url).unwrap();
            let found = (target.login.db(), target.login.username(), target.login.password());
            assert_eq!((&target.address, found), (&address, login), "{url}");
        }
    }

    #[test]
    fn what_cannot_be_honoured_is_refused_without_being_quoted() {
        for url in [
            "redis://hush@h",
            "redis://h/1?db=2",
            "redis://h/hush",
            "redis://h?password=a&hush=1",
            "redis://:a#hush",
            "redis://:hush/hush@h",
            "redis://a:hush",
            "rediss://h?ssl=false",
            "redis://h?ssl=hush",
            "redis://h?protocol=hush",
            "unix:///s&pass=hush",
            "hush://h",
            "hush",
        ] {
            let error = Target::parse(url).err().expect(url);
            assert!(!format!("{error:#}").contains("hush"), "{error:#}");
        }
    }
}
