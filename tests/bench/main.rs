//! igo beside its peers, in one run. `docs/performance.md` has the method of each figure.

mod cost;
mod http2;
mod jobs;
mod migrations;
mod pools;
mod route;
mod server;
mod stopping;
mod table;

use std::env;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

const PARTS: [(&str, fn()); 10] = [
    // It reports this process's peak memory, so nothing may run before it.
    ("jobs", jobs::measure),
    ("bulk", jobs::bulk),
    ("cost", cost::measure),
    ("transports", cost::transports),
    ("telemetry", cost::telemetry),
    ("idle", stopping::idle),
    ("losses", stopping::losses),
    ("pools", pools::measure),
    ("route", route::measure),
    ("migrations", migrations::measure),
];

fn main() {
    // The servers inherit this, and need it for 10,000 connections.
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();

    let asked: Vec<_> = env::args().skip(1).filter(|word| word != "--bench").collect();
    for name in &asked {
        assert!(PARTS.iter().any(|(part, _)| part == name), "there is no part named {name}");
    }
    for (part, measure) in PARTS {
        if asked.is_empty() || asked.iter().any(|name| name == part) {
            measure();
        }
    }
}
