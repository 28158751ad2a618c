//! What a drill is to do.

use std::{collections::BTreeMap, sync::atomic::AtomicU64, time::Duration};

use anyhow::{Result, ensure};
use rustix::process::Signal;
use tokio_rustls::TlsConnector;

use super::{connection::Protocol, request::Request};

pub(super) const TERMINATE: NamedSignal = NamedSignal { signal: Signal::TERM, name: "SIGTERM" };
pub(super) const INTERRUPT: NamedSignal = NamedSignal { signal: Signal::INT, name: "SIGINT" };
pub(super) const HANG_UP: NamedSignal = NamedSignal { signal: Signal::HUP, name: "SIGHUP" };

#[derive(PartialEq)]
pub(super) struct NamedSignal {
    pub(super) signal: Signal,
    pub(super) name: &'static str,
}

pub(super) struct Plan {
    pub(super) probe: Request,
    pub(super) requests: Vec<Request>,
    /// The next number for `{n}`. It is not reset between rounds, because the server's data is not.
    pub(super) counter: AtomicU64,
    pub(super) clients: u16,
    pub(super) rest: Duration,
    /// The protocol of the requests that can use either.
    pub(super) protocol: Protocol,
    /// The servers to send requests to, by name, each with a connector if it uses TLS.
    pub(super) servers: BTreeMap<String, Option<TlsConnector>>,
    pub(super) signal: NamedSignal,
    pub(super) kill_time: Duration,
    pub(super) warm_up: Duration,
    pub(super) ready_timeout: Duration,
}

impl Plan {
    pub(super) fn is_reload(&self) -> bool {
        self.signal == HANG_UP
    }
}

pub(super) fn parse_time(text: &str) -> Result<Duration> {
    let duration = humantime::parse_duration(text)?;
    ensure!(duration <= Duration::from_secs(24 * 3600), "that is more than a day");
    Ok(duration)
}
