//! A generated project on a real Kubernetes, under load. `tests/run --cluster` runs it.
//!
//! The control plane and PostgreSQL run here, on loopback. The node is an emulated machine that
//! can reach those two and nothing else. It takes minutes to set up, so the trials take turns with
//! one cluster, which is why they are not `#[test]`s.

mod cluster;
mod deployment;
mod images;
mod node;
mod shop;
#[path = "load/tally.rs"]
mod tally;
mod traffic;
mod trials;
#[expect(dead_code, reason = "the tests of the command use the rest")]
#[path = "../command/workshop.rs"]
mod workshop;

use std::{
    env,
    panic::{self, AssertUnwindSafe},
    process::ExitCode,
    time::Instant,
};

use crate::cluster::Cluster;

fn main() -> ExitCode {
    let filters: Vec<_> = env::args().skip(1).collect();
    let is_chosen = |name: &str| filters.is_empty() || filters.iter().any(|f| name.contains(f));
    let chosen: Vec<_> = trials::ALL.iter().filter(|trial| is_chosen(trial.name)).collect();
    if chosen.is_empty() {
        eprintln!("No trial has any of these in its name: {}", filters.join(" "));
        return ExitCode::FAILURE;
    }

    let cluster = Cluster::start();
    let mut failed = 0;
    for trial in &chosen {
        println!("{}", trial.name);
        let began = Instant::now();
        cluster.clear();
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| (trial.run)(&cluster)));
        let seconds = began.elapsed().as_secs();
        if outcome.is_ok() {
            println!("  ok, in {seconds} s");
        } else {
            failed += 1;
            println!("{}\n  FAILED, in {seconds} s", cluster.state());
        }
    }
    println!("{} passed, {failed} failed", chosen.len() - failed);
    if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
