//! Sends about 60 requests a second to the address in `SERVICE`, and never sends one twice.
//!
//! A refused connection counts as a failure here, unlike in `igo drill`, since the Service chose the
//! pod and the client has no other address to try.

mod client;
mod tally;

use std::{
    env,
    io::Write,
    net::{Ipv4Addr, SocketAddr, TcpListener},
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use serde_json::Value;

use crate::{
    client::{Client, Request},
    tally::Tally,
};

/// A kind of client.
struct Profile {
    name: &'static str,
    clients: usize,
    request: Request,
    keeps_connection: bool,
    /// The longest rest between two requests. Each rest is a random part of it.
    rest: Duration,
}

const PROFILES: [Profile; 5] = [
    Profile {
        name: "new connections",
        clients: 2,
        request: Request::Hello,
        keeps_connection: false,
        rest: Duration::from_millis(200),
    },
    Profile {
        name: "keep-alive",
        clients: 4,
        request: Request::Hello,
        keeps_connection: true,
        rest: Duration::from_millis(200),
    },
    Profile {
        name: "seldom used",
        clients: 6,
        request: Request::Hello,
        keeps_connection: true,
        rest: Duration::from_secs(14),
    },
    Profile {
        name: "slow",
        clients: 3,
        request: Request::Slow,
        keeps_connection: true,
        rest: Duration::from_millis(20),
    },
    Profile {
        name: "enqueuing",
        clients: 2,
        request: Request::Announce,
        keeps_connection: true,
        rest: Duration::from_secs(2),
    },
];

struct Load {
    service: SocketAddr,
    tally: Mutex<Tally>,
    is_over: AtomicBool,
}

fn main() {
    let service = env::var("SERVICE").expect("SERVICE is not set").parse().unwrap();
    let load = Load { service, tally: Mutex::default(), is_over: AtomicBool::new(false) };
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, tally::PORT)).unwrap();
    let mut test = thread::scope(|scope| {
        for profile in &PROFILES {
            for _ in 0..profile.clients {
                scope.spawn(|| load.run_client(profile));
            }
        }
        let (test, _) = listener.accept().unwrap();
        load.is_over.store(true, Relaxed);
        test
    });
    test.write_all(&serde_json::to_vec(&load.tally).unwrap()).unwrap();
    drop(test);
    // The pod's network must outlast the tally's way to the test, which deletes the pod.
    loop {
        thread::park();
    }
}

impl Load {
    fn run_client(&self, profile: &Profile) {
        let mut client = Client::new(self.service, profile.keeps_connection);
        while !self.is_over.load(Relaxed) {
            self.record(profile, client.send(profile.request));
            client.rest(profile.rest.mul_f64(fastrand::f64()));
        }
    }

    fn record(&self, profile: &Profile, outcome: Result<String, String>) {
        let mut tally = self.tally.lock().unwrap();
        let count = tally.clients.entry(profile.name.to_owned()).or_default();
        match outcome {
            Ok(body) => {
                count.answered += 1;
                if profile.request == Request::Announce {
                    let note: Value = serde_json::from_str(&body).unwrap();
                    tally.notes.push(note["id"].as_i64().unwrap());
                }
            }
            Err(cause) => {
                // `kubectl logs --timestamps load` shows when it was.
                eprintln!("{}: {cause}", profile.name);
                *count.failed.entry(cause).or_default() += 1;
            }
        }
    }
}
