//! Connection URLs, read as libpq reads them.
//!
//! A mistyped URL can have its password in any part. So no message quotes a part of the URL unless
//! that is known not to be the password.

mod keys;
mod passfile;
mod tls;

use std::{net::IpAddr, path::PathBuf, time::Duration};

use igo_core::{
    __private::{KEEPALIVE, Renewable, SILENCE},
    Result,
    anyhow::{Context, bail, ensure},
};
use tokio_postgres::{Config, config::SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

pub(crate) use self::keys::{Keys, split_credentials};
use self::tls::Tls;
use crate::error::explained;

/// Where Debian's and PostgreSQL's own builds keep their sockets.
const DEFAULT_SOCKETS: &str = "/var/run/postgresql,/tmp";
const DEFAULT_PORT: u16 = 5432;
/// The server truncates a name to this many bytes.
const NAME_BYTES: usize = 63;

pub(crate) struct Target {
    pub(crate) hosts: Vec<Host>,
    pub(crate) is_shuffled: bool,
    pub(crate) role: Role,
    pub(crate) connect_timeout: Option<Duration>,
    /// The TLS modes to try, in order. `prefer` and `allow` have a fallback.
    pub(crate) ssl_modes: &'static [SslMode],
    pub(crate) tls: Renewable<MakeRustlsConnect>,
    /// The settings that are the same for every host.
    shared: Config,
    passfile: Option<PathBuf>,
}

#[derive(Clone)]
pub(crate) struct Host {
    /// A name, an address, or the folder of a Unix socket.
    pub(crate) name: String,
    /// The address from `hostaddr`. If it is set, the name is not resolved.
    pub(crate) address: Option<IpAddr>,
    pub(crate) port: u16,
}

/// The kind of server that `target_session_attrs` asks for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Any,
    ReadWrite,
    ReadOnly,
    Primary,
    Standby,
    PreferStandby,
}

impl Target {
    pub(crate) fn parse(url: &str) -> Result<Self> {
        let mut keys = keys::keys(url)?;
        let tls = Tls::take_from(&mut keys)?;
        let hosts = take_hosts(&mut keys)?;
        // As in libpq, a Unix socket never speaks TLS.
        let tls = if hosts.iter().all(Host::is_local) { Tls::default() } else { tls };
        let role = take_role(&mut keys)?;
        let passfile = keys.remove("passfile").map(PathBuf::from);
        let connect_timeout = take_connect_timeout(&mut keys)?;
        keys.entry("tcp_user_timeout".into()).or_insert(SILENCE.as_millis().to_string());
        for key in ["keepalives_idle", "keepalives_interval"] {
            keys.entry(key.into()).or_insert(KEEPALIVE.as_secs().to_string());
        }
        let shared = driver_config(&keys)?;
        Ok(Self {
            hosts,
            is_shuffled: keys.get("load_balance_hosts").is_some_and(|how| how == "random"),
            role,
            connect_timeout,
            ssl_modes: tls.attempts(),
            tls: tls.connector()?,
            shared,
            passfile,
        })
    }

    /// The keys that the URL sets, for another driver.
    #[cfg(feature = "sqlx")]
    pub(crate) fn keys(url: &str) -> Result<Keys> {
        keys::keys(url)
    }

    /// Returns the driver's settings for one host. The password file is read on every call, since
    /// the password may be rotated.
    pub(crate) fn config(&self, host: &Host) -> Result<Config> {
        let mut config = self.shared.clone();
        config.host(&host.name).port(host.port);
        if let (Some(file), None) = (&self.passfile, config.get_password()) {
            let user = config.get_user().context("passfile needs a user in the URL")?;
            let database = config.get_dbname().unwrap_or(user);
            let login = [&host.port.to_string(), database, user];
            if let Some(password) = passfile::look_up(file, &host.passfile_names(), login)? {
                config.password(password);
            }
        }
        Ok(config)
    }

    /// The database that the URL names, which by default has the user's name.
    pub(crate) fn database(&self) -> Option<&str> {
        self.shared.get_dbname().or(self.shared.get_user())
    }

    /// Whether an error message may name a host that does not resolve. It may if the URL has a
    /// password in the proper place and the name has no special characters, since the name is then
    /// not a misplaced password.
    pub(crate) fn may_name(&self, host: &Host) -> bool {
        self.shared.get_password().is_some() && is_plain(&host.name)
    }

    /// Removes the user name and the database name from a server's message, where they may contain
    /// a misplaced password.
    pub(crate) fn redact(&self, mut message: String) -> String {
        let has_password = self.shared.get_password().is_some();
        let user = self.shared.get_user().filter(|user| !has_password || !is_plain(user));
        let database = self.shared.get_dbname().filter(|database| !is_plain(database));
        for name in [user, database].into_iter().flatten() {
            let name = &name[..name.floor_char_boundary(NAME_BYTES)];
            // Search for the name itself, because the server's quotation marks depend on its
            // language.
            message = if is_plain(name) {
                replace_word(&message, name)
            } else {
                message.replace(name, "…")
            };
        }
        message
    }
}

impl Host {
    pub(crate) fn is_local(&self) -> bool {
        self.address.is_none() && self.name.starts_with('/')
    }

    /// The names of this host in a password file, in groups of falling preference.
    ///
    /// libpq calls a socket `localhost` if it is in the folder that libpq was built with, and names
    /// any other by its folder. igo takes `localhost` for those too, if no other line fits.
    fn passfile_names(&self) -> Vec<Vec<&str>> {
        let name = self.name.as_str();
        if !self.is_local() {
            vec![vec![name]]
        } else if DEFAULT_SOCKETS.split(',').any(|folder| folder == name) {
            vec![vec![name, "localhost"]]
        } else {
            vec![vec![name], vec!["localhost"]]
        }
    }
}

fn is_plain(text: &str) -> bool {
    text.chars().all(is_name_character)
}

fn is_name_character(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '-' | '.')
}

fn replace_word(message: &str, word: &str) -> String {
    let pieces = message.split_inclusive(|c| !is_name_character(c));
    let redact = |piece: &str| match piece.strip_prefix(word) {
        Some(end) if !end.starts_with(is_name_character) => format!("…{end}"),
        _ => piece.to_owned(),
    };
    pieces.map(redact).collect()
}

fn take_role(keys: &mut Keys) -> Result<Role> {
    Ok(match keys.remove("target_session_attrs").as_deref() {
        None | Some("any") => Role::Any,
        Some("read-write") => Role::ReadWrite,
        Some("read-only") => Role::ReadOnly,
        Some("primary") => Role::Primary,
        Some("standby") => Role::Standby,
        Some("prefer-standby") => Role::PreferStandby,
        Some(_) => bail!(
            "target_session_attrs must be any, read-write, read-only, primary, standby or \
             prefer-standby"
        ),
    })
}

/// The manager enforces this timeout itself, so that it covers the whole handshake and not only the
/// TCP connect.
fn take_connect_timeout(keys: &mut Keys) -> Result<Option<Duration>> {
    let Some(seconds) = keys.remove("connect_timeout") else { return Ok(None) };
    match seconds.parse::<i32>() {
        Ok(seconds @ 1..) => Ok(Some(Duration::from_secs(seconds.unsigned_abs().into()))),
        Ok(_) => Ok(None),
        Err(_) => bail!("connect_timeout is not a number of seconds"),
    }
}

fn take_hosts(keys: &mut Keys) -> Result<Vec<Host>> {
    let addresses = keys.remove("hostaddr");
    let names = keys.remove("host").or(addresses.clone()).unwrap_or(DEFAULT_SOCKETS.into());
    let addresses = addresses.unwrap_or_default();
    let ports = keys.remove("port").unwrap_or_default();

    let names: Vec<_> = names.split(',').collect();
    let addresses: Vec<_> = addresses.split(',').collect();
    let ports: Vec<_> = ports.split(',').collect();
    ensure!(
        addresses == [""] || addresses.len() == names.len(),
        "hostaddr must list one address for each host"
    );
    ensure!(ports.len() == 1 || ports.len() == names.len(), "give one port, or one for each host");

    let mut hosts = Vec::new();
    for (index, name) in names.into_iter().enumerate() {
        let address = match addresses.get(index) {
            None | Some(&"") => None,
            Some(address) => Some(address.parse().ok().context("hostaddr is not an IP address")?),
        };
        let port = match *ports.get(index).unwrap_or(&ports[0]) {
            "" => DEFAULT_PORT,
            port => port.parse().ok().context("the port is not a number")?,
        };
        hosts.push(Host { name: name.to_owned(), address, port });
    }
    Ok(hosts)
}

/// tokio-postgres takes its settings by name only in libpq's `key='value'` form.
fn driver_config(keys: &Keys) -> Result<Config> {
    let mut pairs = String::new();
    for (key, value) in keys {
        let quoted = value.replace('\\', "\\\\").replace('\'', "\\'");
        pairs += &format!("{key}='{quoted}' ");
    }
    pairs.parse().map_err(explained)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_reaches_the_driver_as_it_is() {
        let target = Target::parse("postgres://a:%27%5C%20host%3Dx@h").unwrap();
        assert_eq!(target.shared.get_password(), Some(&b"'\\ host=x"[..]));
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
