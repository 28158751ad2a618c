//! Three replicas, through stops, kills, reloads and restarts of the database in a seeded order.

use std::collections::{BTreeMap, BTreeSet};

use igo_tests::{Signal, eventually, get, serving_process};
use rustix::process::kill_process;

use super::{
    fleet::{Fleet, enqueue},
    queue::rows,
};
use crate::fixtures::Specimen;

const VARIABLES: [(&str, &str); 5] = [
    ("IGO_JOBS__RECOVER_AFTER", "6s"),
    ("IGO_RELOAD__ENABLED", "true"),
    ("IGO_RELOAD__SETTLE", "50ms"),
    // A drain of 2 s.
    ("IGO_SHUTDOWN__TIMEOUT", "12s"),
    ("IGO_SHUTDOWN__RESERVE", "10s"),
];

#[derive(Debug, Clone, Copy)]
enum Blow {
    Stop,
    Kill,
    Reload,
    RestartDatabase,
}

struct Run {
    fleet: Fleet,
    replicas: Vec<Specimen>,
    committed: BTreeSet<String>,
    /// For each job, how many more beginnings than one have an explanation.
    excuses: BTreeMap<String, usize>,
    /// The `id` of the payload, by the job's own.
    ids: BTreeMap<String, String>,
}

impl Run {
    fn start() -> Self {
        let fleet = Fleet::start();
        let replicas = (0..3).map(|_| fleet.replica(&VARIABLES)).collect();
        Self {
            fleet,
            replicas,
            committed: BTreeSet::new(),
            excuses: BTreeMap::new(),
            ids: BTreeMap::new(),
        }
    }

    fn enqueue_some(&mut self, round: usize, random: &mut fastrand::Rng) {
        for number in 0..25 {
            let id = format!("{round}-{number}");
            let rollback = random.u8(..5) == 0;
            let ms = if random.u8(..25) == 0 { 2500 } else { random.u64(..300) };
            let replica = &self.replicas[random.usize(..3)];
            let query = format!("id={id}&ms={ms}&rollback={rollback}");
            assert_eq!(enqueue(replica, &query), 200);
            if !rollback {
                self.committed.insert(id);
            }
        }
        let stored = rows(&self.fleet.postgres, "id, payload->>'id'");
        for row in stored.lines() {
            let (job, id) = row.split_once('|').unwrap();
            self.ids.insert(job.to_owned(), id.to_owned());
        }
    }

    /// Starts a job that runs until its replica is killed, and returns that replica's index. A
    /// replica that is chosen at random may hold no job, and its kill would prove nothing.
    fn occupy_a_replica(&mut self, round: usize) -> usize {
        let id = format!("{round}-hangs");
        assert_eq!(enqueue(&self.replicas[0], &format!("id={id}&hang=true")), 200);
        self.fleet.wait_for("start", &id, 1);
        let find =
            format!("select id from graphile_worker._private_jobs where payload->>'id' = '{id}'");
        let title = format!("job {} ", self.fleet.postgres.sql(&find));
        self.committed.insert(id);
        let runs_it = |replica: &Specimen| get(replica.admin(), "/in-flight").body.contains(&title);
        self.replicas.iter().position(runs_it).unwrap()
    }

    fn strike(&mut self, blow: Blow, index: usize) {
        match blow {
            Blow::Stop => {
                self.shut_down(index, Signal::TERM);
                self.replicas[index] = self.fleet.replica(&VARIABLES);
            }
            Blow::Reload => self.shut_down(index, Signal::HUP),
            Blow::Kill => {
                self.replicas[index].signal_group(Signal::KILL);
                self.replicas[index] = self.fleet.replica(&VARIABLES);
            }
            // A restart that is shorter than `recover_after` excuses nothing.
            Blow::RestartDatabase => {
                self.fleet.postgres.crash(|| {});
                for replica in &self.replicas {
                    eventually("it enqueues again", || enqueue(replica, "rollback=true") == 200);
                }
            }
        }
    }

    /// Signals a replica's serving process, waits for its clean exit, and excuses the jobs that it
    /// has handed back.
    fn shut_down(&mut self, index: usize, signal: Signal) {
        const COMPLETE: &str = "[shutdown:complete]";
        let replica = &self.replicas[index];
        let serving = serving_process(replica.address());
        let before = replica.log();
        kill_process(serving, signal).unwrap();
        let last_line = replica.wait_for_nth(COMPLETE, before.matches(COMPLETE).count());
        let log = replica.log();
        assert!(last_line.contains("exit_code=0"), "{log}");
        for rest in log[before.len()..].split("handing back job_queue: job ").skip(1) {
            let (job, _) = rest.split_once(' ').unwrap();
            *self.excuses.entry(self.ids[job].clone()).or_default() += 1;
        }
    }

    /// Records each job that recovery takes from a replica, and which replica that was.
    fn audit_recoveries(&self) {
        self.fleet.postgres.sql(
            "create table recovered (id text, replica text);
             create function audit() returns trigger language plpgsql as $$ begin
                 insert into recovered values (old.payload->>'id', old.locked_by); return new;
             end $$;
             create trigger audit after update of last_error on graphile_worker._private_jobs
                 for each row when (new.run_at > old.run_at) execute function audit()",
        );
    }
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn every_committed_job_finishes_and_none_begins_twice_without_a_reason() {
    let seed = std::env::var("SEED").map_or(14, |seed| seed.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(seed);
    let mut run = Run::start();
    run.audit_recoveries();

    let mut blows = [Blow::Stop, Blow::Kill, Blow::Reload, Blow::RestartDatabase].repeat(4);
    random.shuffle(&mut blows);
    for (round, blow) in blows.into_iter().enumerate() {
        let target = match blow {
            Blow::Kill => run.occupy_a_replica(round),
            _ => random.usize(..3),
        };
        run.enqueue_some(round, &mut random);
        run.strike(blow, target);
    }
    let Run { fleet, committed, mut excuses, .. } = run;
    eventually("the queue is empty", || rows(&fleet.postgres, "id").is_empty());

    let dead = fleet.postgres.sql("select count(distinct replica) from recovered");
    assert_eq!(dead, "4", "seed {seed}: exactly the killed replicas must be taken for dead");
    for id in fleet.postgres.sql("select id from recovered").lines() {
        *excuses.entry(id.into()).or_default() += 1;
    }
    assert!(fleet.count("done").keys().eq(&committed), "seed {seed}: a job was lost");
    assert!(fleet.count("start").keys().eq(&committed), "seed {seed}: a rolled-back job ran");
    for (id, begun) in fleet.count("start") {
        let allowed = 1 + excuses.get(&id).unwrap_or(&0);
        assert!(begun <= allowed, "seed {seed}: job {id} began {begun} times");
    }
}
