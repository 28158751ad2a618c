//! The second release and this one on one job queue, through an upgrade and a rollback.

use std::{collections::BTreeSet, fs, path::Path};

use igo_tests::{Postgres, Process, Signal, Wire, eventually};

use super::{CURRENT_SPECIMEN, history::SECOND, start_specimen};

/// Records the time of each cron job that is enqueued.
const AUDIT: &str = "
    create table fired (time timestamptz);
    create function audit() returns trigger language plpgsql as $$ begin
        insert into fired values ((new.payload -> '_cron' ->> 'ts')::timestamptz); return new;
    end $$;
    create trigger audit after insert on graphile_worker._private_jobs
        for each row when (new.payload -> '_cron' is not null) execute function audit()";
const MISS_CRON_TIMES: &str = "
    update graphile_worker._private_known_crontabs
    set last_execution = date_trunc('minute', now()) - interval '30 minutes';
    delete from fired";

struct Queue {
    postgres: Postgres,
    /// The ids in the payloads of the jobs that must finish.
    enqueued: BTreeSet<String>,
}

impl Queue {
    fn replica(&self, program: &Path) -> Process {
        let url = self.postgres.url();
        let variables = [
            ("DATABASE_URL", url.as_str()),
            ("SPECIMEN_JOBS", "1"),
            ("SPECIMEN_CRON", "* * * * *"),
            ("SPECIMEN_MARKS", "marks"),
            ("IGO_JOBS__RECOVER_AFTER", "6s"),
            // A drain of 2 s.
            ("IGO_SHUTDOWN__RESERVE", "48s"),
        ];
        let replica = start_specimen(program, self.postgres.folder(), &variables);
        replica.wait_for("ready pid=");
        replica
    }

    fn enqueue(&mut self, replica: &Process, id: &str, query: &str) {
        let mut wire = Wire::connect(replica.address_after("listening on http://"));
        assert_eq!(wire.ask(&format!("POST /jobs?id={id}&{query}")).status, 200);
        self.enqueued.insert(id.to_owned());
    }

    fn add_job(&mut self, id: &str, fields: &str, options: &str) {
        let payload = format!("json_build_object('id', '{id}' {fields})");
        self.postgres.sql(&format!("select graphile_worker.add_job('work', {payload}, {options})"));
        self.enqueued.insert(id.to_owned());
    }

    fn marks(&self, word: &str) -> BTreeSet<String> {
        let marks = fs::read_to_string(self.postgres.folder().join("marks")).unwrap_or_default();
        marks.lines().filter_map(|line| line.strip_prefix(word)).map(str::to_owned).collect()
    }

    /// Has `leaving` leave jobs in every state. Their ids begin with `tag`.
    fn leave_jobs(&mut self, leaving: &Process, tag: &str) {
        const LATER: &str = "run_at => now() + interval '1 day'";
        self.add_job(&format!("{tag}-failed"), ", 'fail', '1'", "max_attempts => 1");
        self.add_job(&format!("{tag}-keyed"), "", &format!("job_key => '{tag}', {LATER}"));
        self.add_job(&format!("{tag}-waiting"), "", LATER);
        self.enqueue(leaving, &format!("{tag}-retried"), "fail=1");
        // Its first attempt never ends, and holds up its serial queue.
        let serial = format!("queue_name => '{tag}'");
        self.add_job(&format!("{tag}-running"), ", 'hang', 'true'", &serial);
        for number in 0..5 {
            self.add_job(&format!("{tag}-serial-{number}"), "", &serial);
        }
        for id in ["failed", "retried", "running"] {
            eventually(id, || self.marks("start ").contains(&format!("{tag}-{id}")));
        }
        // After a hand-back, its next attempt would be the first again.
        self.postgres.sql(&format!(
            "update graphile_worker._private_jobs set attempts = 2
             where payload ->> 'id' = '{tag}-running'"
        ));
    }

    /// Has both replicas enqueue and run jobs, in shared serial queues too.
    fn work_together(&mut self, replicas: [&Process; 2], tag: &str) {
        for number in 0..40 {
            self.enqueue(replicas[number % 2], &format!("{tag}-both-{number}"), "ms=20");
            let shared = format!("queue_name => 'shared {}'", number % 2);
            self.add_job(&format!("{tag}-shared-{number}"), ", 'ms', '5'", &shared);
        }
        eventually("they are done", || self.marks("done ").contains(&format!("{tag}-shared-39")));
        assert!(!self.marks("start ").contains(&format!("{tag}-serial-0")), "it has overtaken");
    }

    /// Makes the jobs due that [`leave_jobs`](Self::leave_jobs) has left, and waits for them.
    fn finish(&self) {
        self.postgres.sql(
            "select graphile_worker.reschedule_jobs(array[id], run_at => now(), max_attempts => 9,
                 attempts => least(attempts, 1))
             from graphile_worker.jobs where locked_at is null and task_identifier = 'work'
             and (attempts = max_attempts or run_at > now() + interval '1 hour')",
        );
        let left = "select count(*) from graphile_worker.jobs where task_identifier = 'work'";
        eventually("every job is done", || self.postgres.sql(left) == "0");
    }

    fn expect_no_cron_time_twice(&self) {
        let is_up_to_date = "select max(time) >= date_trunc('minute', now()) from fired";
        eventually("cron has caught up", || self.postgres.sql(is_up_to_date) == "t");
        assert_eq!(self.postgres.sql("select count(*) - count(distinct time) from fired"), "0");
    }
}

#[test]
#[ignore = "builds the second release: use tests/run --deploy"]
fn an_upgrade_and_a_rollback_lose_no_job_and_fire_no_cron_time_twice() {
    let old = SECOND.specimen();
    let new = Path::new(CURRENT_SPECIMEN);
    let mut queue = Queue { postgres: Postgres::start(), enqueued: BTreeSet::new() };
    let mut serving = queue.replica(&old);
    queue.postgres.sql(AUDIT);
    let known = "select count(*) from graphile_worker._private_known_crontabs";
    eventually("the line is known", || queue.postgres.sql(known) == "1");

    let deploys =
        [(new, Signal::TERM), (&old, Signal::TERM), (new, Signal::KILL), (&old, Signal::KILL)];
    for (round, (program, signal)) in deploys.into_iter().enumerate() {
        let tag = format!("round{round}");
        queue.leave_jobs(&serving, &tag);
        queue.postgres.sql(MISS_CRON_TIMES);
        let next = queue.replica(program);
        queue.work_together([&serving, &next], &tag);
        serving.signal(signal);
        assert_eq!(serving.exit().code(), (signal == Signal::TERM).then_some(0));
        serving = next;
        queue.finish();
        queue.expect_no_cron_time_twice();
    }
    serving.stop();
    assert_eq!(queue.marks("done "), queue.enqueued);
}
