//! What a drill is to do.

use std::time::Duration;

use rustix::process::Signal;

use super::request::Request;

pub(super) const TERMINATE: (Signal, &str) = (Signal::TERM, "SIGTERM");
pub(super) const INTERRUPT: (Signal, &str) = (Signal::INT, "SIGINT");
pub(super) const HANG_UP: (Signal, &str) = (Signal::HUP, "SIGHUP");

pub(super) struct Plan {
    pub(super) probe: Request,
    pub(super) requests: Vec<Request>,
    pub(super) clients: u16,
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
