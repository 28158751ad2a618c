//! What a drill is to do.

use std::{collections::BTreeMap, sync::atomic::AtomicU64, time::Duration};

use rustix::process::Signal;
use tokio_rustls::TlsConnector;

use super::request::Request;

pub(super) const TERMINATE: (Signal, &str) = (Signal::TERM, "SIGTERM");
pub(super) const INTERRUPT: (Signal, &str) = (Signal::INT, "SIGINT");
pub(super) const HANG_UP: (Signal, &str) = (Signal::HUP, "SIGHUP");

pub(super) struct Plan {
    pub(super) probe: Request,
    pub(super) requests: Vec<Request>,
    /// The next number for `{n}`. It is not reset between rounds, because the server's data is not.
    pub(super) counter: AtomicU64,
    pub(super) clients: u16,
    pub(super) rest: Duration,
    pub(super) http2: bool,
    /// The servers to send requests to, by name, each with a connector if it uses TLS.
    pub(super) servers: BTreeMap<String, Option<TlsConnector>>,
    pub(super) signal: (Signal, &'static str),
    pub(super) kill_time: Duration,
    pub(super) warm_up: Duration,
    pub(super) ready_timeout: Duration,
}

impl Plan {
    pub(super) fn is_reload(&self) -> bool {
        self.signal == HANG_UP
    }
}
