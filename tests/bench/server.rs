//! A contender's process.

use std::{
    fs,
    net::SocketAddr,
    process::Command,
    time::{Duration, Instant},
};

use igo_tests::{Certificates, Process, Signal, TLS_HOST, Wire, eventually, free_address, get};

pub(crate) const PROGRAM: &str = env!("CARGO_BIN_EXE_contender");
pub(crate) const FRAMEWORKS: [&str; 3] = ["igo", "axum", "actix"];
pub(crate) const HELLO: &str = "GET /hello";
pub(crate) const CLIENTS: usize = 32;

pub(crate) struct Server {
    pub(crate) process: Process,
    pub(crate) address: SocketAddr,
}

impl Server {
    pub(crate) fn start(name: &str) -> Self {
        Self::start_as(Command::new(PROGRAM).arg(name))
    }

    pub(crate) fn start_as(command: &mut Command) -> Self {
        Self::start_at(command, free_address())
    }

    pub(crate) fn start_with_tls(command: &mut Command) -> Self {
        let file = |name| Certificates::shared().join(name);
        command
            .env("IGO_HTTP__TLS__CERT", file("server.crt"))
            .env("IGO_HTTP__TLS__KEY", file("server.key"));
        Self::start_at(
            command.env("IGO_HTTP__HOST", TLS_HOST.to_string()),
            (TLS_HOST, free_address().port()).into(),
        )
    }

    fn start_at(command: &mut Command, address: SocketAddr) -> Self {
        let process = Process::spawn(command.env("PORT", address.port().to_string()));
        eventually("it listens", || Wire::try_connect(address).is_ok());
        let is_grpc = command.get_args().any(|name| name == "tonic" || name == "igo-tonic");
        if !is_grpc {
            assert_eq!(get(address, "/hello").body, "hello");
        }
        Self { process, address }
    }

    /// From SIGTERM to a clean exit.
    pub(crate) fn stop(&mut self) -> Duration {
        let began = Instant::now();
        self.process.signal(Signal::TERM);
        assert!(self.process.exit().success(), "{}", self.process.log());
        began.elapsed()
    }

    /// What all its threads have used, in the kernel too.
    pub(crate) fn cpu(&self) -> Duration {
        let threads = fs::read_dir(format!("/proc/{}/task", self.process.pid())).unwrap();
        let mut total = Duration::ZERO;
        for thread in threads {
            let stat = fs::read_to_string(thread.unwrap().path().join("schedstat")).unwrap();
            let (nanoseconds, _) = stat.split_once(' ').unwrap();
            total += Duration::from_nanos(nanoseconds.parse().unwrap());
        }
        total
    }

    pub(crate) fn resident_bytes(&self) -> f64 {
        let memory = fs::read_to_string(format!("/proc/{}/smaps_rollup", self.process.pid()));
        1024.0 * number_after(&memory.unwrap(), "Rss:")
    }
}

#[track_caller]
pub(crate) fn word_after<'a>(text: &'a str, label: &str) -> &'a str {
    let word = text.split_once(label).and_then(|(_, rest)| rest.split_whitespace().next());
    word.unwrap_or_else(|| panic!("no {label} in:\n{text}"))
}

#[track_caller]
pub(crate) fn number_after(text: &str, label: &str) -> f64 {
    word_after(text, label).parse().unwrap()
}
