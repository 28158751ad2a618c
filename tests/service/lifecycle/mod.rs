//! A process from its start to its exit: signals, hooks, the log and process managers.

mod delay;
mod embedded;
mod exit;
mod hooks;
mod isolation;
mod log;
mod pm2;
mod scripts;
mod signals;
mod system_limits;
mod systemd;

const SHORT: (&str, &str) = ("IGO_SHUTDOWN__TIMEOUT", "3s");
const MARK_CLOSE: (&str, &str) = ("SPECIMEN_MARK_CLOSE", "1");
