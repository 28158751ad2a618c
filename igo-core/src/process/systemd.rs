//! Notifications to systemd, and its watchdog.

use std::{
    env,
    ffi::OsStr,
    io,
    os::unix::net::{SocketAddr, UnixDatagram},
    process,
    sync::Arc,
    thread,
    time::Duration,
};

use sd_notify::NotifyState;

use super::spawn;
use crate::{Cause, Stage, lifecycle::Lifecycle};

/// The connection to systemd. Without `NOTIFY_SOCKET`, every method does nothing.
#[derive(Clone, Default)]
pub(super) struct Systemd {
    /// Opened once, so that notifications still work when the process is out of file descriptors.
    socket: Option<Arc<NotifySocket>>,
    /// How soon the watchdog must be fed again.
    watchdog: Option<Duration>,
}

struct NotifySocket {
    socket: UnixDatagram,
    address: SocketAddr,
}

impl NotifySocket {
    fn open(name: &OsStr) -> io::Result<Self> {
        Ok(Self { address: address(name)?, socket: UnixDatagram::unbound()? })
    }
}

impl Systemd {
    pub(super) fn connect(is_successor: bool) -> Self {
        let Some(name) = env::var_os("NOTIFY_SOCKET") else { return Self::default() };
        let socket = NotifySocket::open(&name).inspect_err(warn).ok();
        Self { socket: socket.map(Arc::new), watchdog: watchdog_timeout(is_successor) }
    }

    pub(super) fn is_manager(&self) -> bool {
        self.socket.is_some()
    }

    pub(super) fn notify(&self, states: &[NotifyState<'_>]) {
        let Some(NotifySocket { socket, address }) = self.socket.as_deref() else { return };
        let message: String = states.iter().map(|state| format!("{state}\n")).collect();
        if let Err(error) = socket.send_to_addr(message.as_bytes(), address) {
            warn(&error);
        }
    }

    /// Starts the thread that feeds the watchdog for as long as the app's runtime runs tasks.
    /// In a shutdown it feeds regardless, since the ceiling then bounds a hang and names its cause.
    pub(super) fn feed_watchdog(&self, life: &Arc<Lifecycle>) -> io::Result<()> {
        let Some(limit) = self.watchdog else { return Ok(()) };
        let systemd = self.clone();
        let life = life.clone();
        let feed = move || {
            let mut probe = life.runtime().spawn(async {});
            loop {
                thread::sleep(limit / 4);
                let is_alive = probe.is_finished();
                if is_alive {
                    probe = life.runtime().spawn(async {});
                }
                let is_due = match life.stage() {
                    Stage::Starting => false,
                    Stage::Ready => is_alive,
                    _ => true,
                };
                if is_due && is_main_process(&life) {
                    systemd.notify(&[NotifyState::Watchdog]);
                }
            }
        };
        spawn("igo-watchdog", feed)?;
        Ok(())
    }
}

/// Whether this is the unit's main process, the only one whose notifications systemd accepts. In a
/// reload that is the old process until it hands over.
pub(super) fn is_main_process(life: &Lifecycle) -> bool {
    !life.is_settling() && life.cause() != Some(&Cause::Reload)
}

fn watchdog_timeout(is_successor: bool) -> Option<Duration> {
    let number = |name| env::var(name).ok()?.parse::<u64>().ok();
    let names_another_process =
        number("WATCHDOG_PID").is_some_and(|pid| pid != u64::from(process::id()));
    // After a reload the variable still names the process that systemd started.
    if names_another_process && !is_successor {
        return None;
    }
    number("WATCHDOG_USEC").filter(|micros| *micros > 0).map(Duration::from_micros)
}

fn address(name: &OsStr) -> io::Result<SocketAddr> {
    #[cfg(target_os = "linux")]
    if let Some(name) = name.as_encoded_bytes().strip_prefix(b"@") {
        use std::os::linux::net::SocketAddrExt;
        return SocketAddr::from_abstract_name(name);
    }
    SocketAddr::from_pathname(name)
}

fn warn(error: &io::Error) {
    tracing::warn!(target: "igo", "cannot reach systemd on NOTIFY_SOCKET: {error}");
}
