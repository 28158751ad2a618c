//! The rig that the tests and the benchmark share: real processes, sockets and servers, all on
//! loopback. It panics where anything unexpected happens.

#[cfg(feature = "peers")]
pub mod billing;
mod certificates;
mod control_plane;
mod frames;
mod load;
#[cfg(doctest)]
mod manual;
mod postgres;
mod process;
mod redis;
mod relay;
mod release;
mod stream;
mod wire;

use std::{
    net::{Ipv4Addr, SocketAddr, TcpListener},
    sync::atomic::{AtomicU32, Ordering},
    thread,
    time::{Duration, Instant},
};

pub use rustix::process::Signal;

pub use crate::{
    certificates::Certificates,
    control_plane::{ControlPlane, ending_with_this_thread},
    frames::{Frame, Frames, Kind},
    load::{Load, Tally},
    postgres::Postgres,
    process::{Process, succeed},
    redis::Redis,
    relay::Relay,
    release::{Release, serving_process},
    stream::{Stream, TLS_HOST},
    wire::{Reply, Wire, get, post, request},
};

/// How long anything may take before a test gives up on it. No test measures speed with it.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Waits until `condition` holds.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

/// An address for a server that cannot be given port 0. It lies below the ports that the kernel
/// hands out, so that nobody takes it while the server restarts.
pub fn free_address() -> SocketAddr {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    loop {
        // Test programs that run at the same time begin at different ports.
        let offset = std::process::id() * 97 + TAKEN.fetch_add(1, Ordering::Relaxed);
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, 20_000 + (offset % 10_000) as u16));
        if TcpListener::bind(address).is_ok() {
            return address;
        }
    }
}

/// Panics unless `text` has each of `parts`, in this order.
#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    let mut rest = text;
    for part in parts {
        let Some((_, after)) = rest.split_once(part) else {
            panic!("no {part:?} in turn in:\n{text}")
        };
        rest = after;
    }
}
