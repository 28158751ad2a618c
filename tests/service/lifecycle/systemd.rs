//! What systemd hears from the app, and its watchdog.

use std::{
    fs,
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixDatagram},
    },
    process,
    sync::atomic::{AtomicU32, Ordering},
    time::Duration,
};

use igo_tests::{PATIENCE, Signal, Wire, assert_has, get};

use crate::fixtures::Specimen;

/// Stands in for systemd's end of `NOTIFY_SOCKET`.
struct Systemd {
    socket: UnixDatagram,
    name: String,
}

impl Systemd {
    fn at(name: String) -> Self {
        let address = match name.strip_prefix('@') {
            Some(name) => SocketAddr::from_abstract_name(name),
            None => SocketAddr::from_pathname(&name),
        };
        Self { socket: UnixDatagram::bind_addr(&address.unwrap()).unwrap(), name }
    }

    fn on_abstract_socket() -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        Self::at(format!("@igo-{}-{}", process::id(), COUNT.fetch_add(1, Ordering::Relaxed)))
    }

    fn variable(&self) -> (&str, &str) {
        ("NOTIFY_SOCKET", &self.name)
    }

    fn hear_within(&self, limit: Duration) -> Option<String> {
        let mut message = [0; 200];
        self.socket.set_read_timeout(Some(limit)).unwrap();
        let length = self.socket.recv(&mut message).ok()?;
        Some(str::from_utf8(&message[..length]).unwrap().to_owned())
    }

    /// Waits for a message with `text` in it, and passes over others.
    #[track_caller]
    fn hear(&self, text: &str) -> String {
        let mut messages = std::iter::from_fn(|| self.hear_within(PATIENCE)).take(1000);
        messages.find(|message| message.contains(text)).expect(text)
    }
}

fn parent_of(pid: &str) -> String {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    status.lines().find_map(|line| line.strip_prefix("PPid:\t")).unwrap().to_owned()
}

#[test]
fn systemd_hears_of_readiness_a_hand_over_and_the_stop() {
    let folder = tempfile::tempdir_in("/tmp").unwrap();
    let systemd = Systemd::at(format!("{}/notify", folder.path().display()));
    let mut specimen = Specimen::start(&[systemd.variable(), ("IGO_RELOAD__ENABLED", "true")]);
    systemd.hear("READY=1");
    let keeps_the_old_process = specimen.begin("GET /slow?ms=600000");
    specimen.signal(Signal::HUP);
    systemd.hear("RELOADING=1");

    // systemd does not wait at a stop for a main process that was somebody else's child.
    let announcement = systemd.hear("MAINPID=");
    let announced = announcement.lines().find_map(|line| line.strip_prefix("MAINPID=")).unwrap();
    assert_ne!(parent_of(announced), specimen.pid().to_string());
    assert_has(&announcement, &["READY=1"]);

    drop(keeps_the_old_process);
    assert!(specimen.exit().success());
    assert_eq!(get(specimen.address(), "/pid").body, announced);
    specimen.signal_group(Signal::TERM);
    systemd.hear("STOPPING=1");
}

#[test]
fn the_watchdog_starves_when_the_runtime_hangs_but_never_in_a_shutdown() {
    let systemd = Systemd::on_abstract_socket();
    let watchdog = ("WATCHDOG_USEC", "100000");
    let specimen = Specimen::start(&[systemd.variable(), watchdog, ("TOKIO_WORKER_THREADS", "1")]);
    (0..3).for_each(|_| drop(systemd.hear("WATCHDOG=1")));

    let _blocking = Wire::asking(specimen.address(), "GET /block?ms=600000");
    specimen.wait_for("the handler is blocking");
    let falls_silent = (0..200).any(|_| systemd.hear_within(Duration::from_secs(1)).is_none());
    assert!(falls_silent, "the watchdog is fed while the app hangs");

    specimen.signal(Signal::TERM);
    (0..3).for_each(|_| drop(systemd.hear("WATCHDOG=1")));
}

#[test]
fn the_watchdog_is_fed_until_the_last_thread_is_blocked() {
    let systemd = Systemd::on_abstract_socket();
    let watchdog = ("WATCHDOG_USEC", "100000");
    let specimen = Specimen::start(&[systemd.variable(), watchdog, ("TOKIO_WORKER_THREADS", "2")]);
    let _first = Wire::asking(specimen.address(), "GET /block?ms=600000");
    specimen.wait_for("the handler is blocking");
    while systemd.hear_within(Duration::from_millis(1)).is_some() {}
    (0..3).for_each(|_| drop(systemd.hear("WATCHDOG=1")));

    let _second = Wire::asking(specimen.address(), "GET /block?ms=600000");
    specimen.wait_for_nth("the handler is blocking", 1);
    let falls_silent = (0..200).any(|_| systemd.hear_within(Duration::from_secs(1)).is_none());
    assert!(falls_silent, "the watchdog is fed while the app hangs");
}

#[test]
fn a_watchdog_that_is_meant_for_another_process_is_not_fed() {
    let systemd = Systemd::on_abstract_socket();
    Specimen::start(&[systemd.variable(), ("WATCHDOG_USEC", "1000"), ("WATCHDOG_PID", "1")]).stop();
    let heard: String =
        std::iter::from_fn(|| systemd.hear_within(Duration::from_millis(1))).collect();
    assert!(heard.contains("READY=1") && !heard.contains("WATCHDOG"), "{heard}");
}
