//! How fast jobs are stored.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use igo_jobs::Options;

use super::contender::{Contender::Igo, Empty, Replica, Rig};
use crate::table::{heading, medians, row};

const BULK: usize = 100_000;
/// Single calls are timed on fewer jobs. That favours them, as the table stays small.
const SINGLE_CALLS: usize = 10_000;

/// By the job's number.
type OptionsOfJob = fn(usize) -> Options;

#[derive(Clone, Copy)]
enum Write {
    Enqueue,
    PlainInsert,
    AddJob,
}

/// A delay before each flush stands for a network disk or a synchronous standby.
pub(super) fn with_slow_commits(rig: &Rig) {
    let server = rig.server(Igo);
    let set = |settings: [&str; 3]| {
        for setting in settings {
            server.sql(&format!("alter system set {setting}"));
        }
        server.sql("select pg_reload_conf()");
    };
    rig.prepare(Igo, &["create table if not exists plain (payload json)".into()]);
    set(["fsync = on", "commit_delay = 5000", "commit_siblings = 0"]);
    let client = rig.replica(0);
    let writes = [Write::Enqueue, Write::PlainInsert, Write::AddJob];
    let [rates] = medians(5, &writes, |write| {
        let began = Instant::now();
        let clients = (0..10).map(|_| write_for_a_second(&client, *write));
        let commits: u32 = rig.runtime.block_on(join_all(clients)).into_iter().sum();
        [f64::from(commits) / began.elapsed().as_secs_f64()]
    });
    rig.stop(client);
    set(["fsync = off", "commit_delay = default", "commit_siblings = default"]);
    heading(&["igo", "plain inserts", "the engine's add_job"]);
    row("Transactions per second of ten clients, with slow commits", 0, &rates);
}

async fn write_for_a_second(Replica { db, jobs, .. }: &Replica, write: Write) -> u32 {
    let began = Instant::now();
    let mut commits = 0;
    while began.elapsed() < Duration::from_secs(1) {
        let mut tx = db.transaction().await.unwrap();
        let sql = match write {
            Write::Enqueue => None,
            Write::PlainInsert => Some("insert into plain values ('{}')"),
            Write::AddJob => Some("select graphile_worker.add_job('empty')"),
        };
        if let Some(sql) = sql {
            tx.execute(sql, &[]).await.unwrap();
        } else {
            jobs.enqueue(&mut tx, Empty::default()).await.unwrap();
        }
        tx.commit().await.unwrap();
        commits += 1;
    }
    commits
}

pub(super) fn in_bulk(rig: &Rig) {
    let client = rig.replica(0);
    heading(&["enqueue_many", "single calls"]);
    let kinds: [(&str, OptionsOfJob); 3] = [
        ("Jobs stored per second in one transaction", |_| Options::new()),
        ("The same with `replace` keys", |number| Options::new().replace(number.to_string())),
        ("The same with `deduplicate` keys", |number| {
            Options::new().deduplicate(number.to_string())
        }),
    ];
    for (measure, options) in kinds {
        let [rates] = medians(3, &[(BULK, BULK), (SINGLE_CALLS, 1)], |&(count, per_call)| {
            rig.prepare(Igo, &[]);
            [rig.runtime.block_on(store(&client, count, per_call, options))]
        });
        row(measure, 0, &rates);
    }
    rig.stop(client);
}

async fn store(client: &Replica, count: usize, per_call: usize, options: OptionsOfJob) -> f64 {
    let began = Instant::now();
    let mut tx = client.db.transaction().await.unwrap();
    for first in (0..count).step_by(per_call) {
        let jobs = (first..first + per_call).map(|number| (Empty::default(), options(number)));
        client.jobs.enqueue_many_with(&mut tx, jobs).await.unwrap();
    }
    tx.commit().await.unwrap();
    count as f64 / began.elapsed().as_secs_f64()
}
