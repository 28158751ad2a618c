//! Real processes, stopped with SIGTERM.

use std::{
    ops::Range,
    process::Command,
    sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
    thread,
    time::Duration,
};

use igo_tests::{Process, Signal, eventually};

use crate::{CONCURRENCY, broker::Broker};

const QUICK: &[(&str, &str)] = &[("IGO_WORK__MILLIS", "20")];
/// Handlers that take a day, and a drain of 4 s.
const STUCK: &[(&str, &str)] =
    &[("IGO_WORK__MILLIS", "86400000"), ("IGO_SHUTDOWN__RESERVE", "46s")];

fn replica(broker: &Broker, variables: &[(&str, &str)]) -> Process {
    let mut command = Command::new(env!("CARGO_BIN_EXE_nats-consumer"));
    command.env_clear().env("IGO_NATS__URL", broker.url()).env("IGO_SHUTDOWN__TIMEOUT", "50s");
    Process::spawn(command.envs(variables.iter().copied()))
}

/// The numbers of the messages that `log` says were handled, in ascending order.
fn handled(log: &str) -> Vec<u32> {
    let lines = log.lines().filter_map(|line| line.split_once("handled "));
    let mut numbers: Vec<_> = lines.map(|(_, number)| number.parse().unwrap()).collect();
    numbers.sort_unstable();
    numbers
}

fn handed_back(log: &str) -> u32 {
    log.matches("handing back nats: message").count().try_into().unwrap()
}

/// Lets one more replica empty the stream, and checks that it and those that wrote `earlier_logs`
/// have handled each of `numbers` once.
#[track_caller]
fn assert_all_are_handled_once(broker: &Broker, earlier_logs: &str, numbers: Range<u32>) {
    let mut last = replica(broker, QUICK);
    broker.wait_until_nothing_is_pending();
    let logs = earlier_logs.to_owned() + &last.stop();
    assert_eq!(handled(&logs), Vec::from_iter(numbers));
}

#[test]
#[ignore = "needs nats-server: use tests/run"]
fn restarts_under_load_leave_no_message_to_time_out() {
    const MOST_MESSAGES: u32 = 5000;
    let broker = Broker::start();
    let published = AtomicU32::new(0);
    let is_over = AtomicBool::new(false);
    let mut logs = String::new();
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(Relaxed) && published.load(Relaxed) < MOST_MESSAGES {
                broker.publish(published.fetch_add(1, Relaxed));
                thread::sleep(Duration::from_millis(5));
            }
        });
        for variables in [QUICK, STUCK, QUICK, QUICK, STUCK, QUICK] {
            // Each replica finds a backlog, so the signal finds it busy.
            for _ in 0..100 {
                broker.publish(published.fetch_add(1, Relaxed));
            }
            let delivered = broker.info().delivered.consumer_sequence;
            let mut replica = replica(&broker, variables);
            eventually("it has fetched ahead", || {
                broker.info().delivered.consumer_sequence >= delivered + u64::from(2 * CONCURRENCY)
            });
            logs += &replica.stop();
        }
        is_over.store(true, Relaxed);
    });
    assert_all_are_handled_once(&broker, &logs, 0..published.into_inner());
    assert!(handed_back(&logs) >= 4 * CONCURRENCY, "{logs}");
}

#[test]
#[ignore = "needs nats-server: use tests/run"]
fn messages_that_an_open_pull_brings_during_the_drain_are_handed_back() {
    let broker = Broker::start();
    let mut leaving = replica(&broker, &[("IGO_NATS__PULL_TIME", "1m")]);
    eventually("its pull is open", || broker.info().num_waiting == 1);
    leaving.signal(Signal::TERM);
    leaving.wait_for("nats has begun to drain");
    for number in 0..CONCURRENCY {
        broker.publish(number);
    }
    let log = leaving.expect_exit(0);
    assert_all_are_handled_once(&broker, &log, 0..CONCURRENCY);
    assert_eq!(handed_back(&log), CONCURRENCY, "{log}");
}
