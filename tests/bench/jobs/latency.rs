//! How soon a job starts.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use igo_core::Event;
use tokio::sync::broadcast::Receiver;

use super::contender::{Contender::Igo, Replica, Rig, Timed};
use crate::table::{medians, milliseconds};

pub(super) fn measure(rig: &Rig) {
    rig.prepare(Igo, &[]);
    let mut started = rig.starts.subscribe();
    let running = rig.replica(10);
    let client = rig.replica(0);
    let here = commit_to_start(rig, &running, &mut started);
    let elsewhere = commit_to_start(rig, &client, &mut started);
    rig.runtime.block_on(client.jobs.enqueue(&client.db, Timed { ends: false })).unwrap();
    started.blocking_recv().unwrap();
    let slowest = slowest_hand_back(rig, running, &mut started);
    rig.stop(client);

    println!("\n| | ms |\n|---|--:|");
    println!("| From commit to start, on the idle replica that has enqueued | {here:.1} |");
    println!("| The same on another replica | {elsewhere:.1} |");
    println!("| From hand-back to start on another replica, the slowest of 9 | {slowest:.1} |");
}

/// The median time from a commit to the start of its job, in milliseconds.
fn commit_to_start(rig: &Rig, enqueuer: &Replica, started: &mut Receiver<Instant>) -> f64 {
    let [[median]] = medians(201, &[()], |()| {
        sleep(Duration::from_millis(20));
        rig.runtime.block_on(async {
            let mut tx = enqueuer.db.transaction().await.unwrap();
            enqueuer.jobs.enqueue(&mut tx, Timed { ends: true }).await.unwrap();
            let committing = Instant::now();
            tx.commit().await.unwrap();
            [milliseconds(started.recv().await.unwrap() - committing)]
        })
    });
    median
}

/// Passes the endless job that `running` has from replica to replica, and gives the longest time
/// from a hand-back to the next start, in milliseconds.
fn slowest_hand_back(rig: &Rig, mut running: Replica, started: &mut Receiver<Instant>) -> f64 {
    let mut slowest = Duration::ZERO;
    for _ in 0..9 {
        let next = rig.replica(10);
        let began = Instant::now();
        let report = rig.runtime.block_on(running.app.shutdown());
        let mut events = report.events.iter();
        let (after, _) =
            events.find(|(_, event)| matches!(event, Event::HandedBack { .. })).unwrap();
        let handed_back = began + *after;
        slowest = slowest.max(started.blocking_recv().unwrap() - handed_back);
        running = next;
    }
    rig.stop(running);
    milliseconds(slowest)
}
