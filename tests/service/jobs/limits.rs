//! A limit on how many jobs of one kind a replica runs.

use igo_core::{App, Result};
use igo_db::Db;
use igo_jobs::Jobs;
use igo_tests::{assert_has, eventually};

use super::{
    fleet::Fleet,
    queue::{Handles, Queue, Replica},
    step::{Act, Step, Urgent},
};
use crate::fixtures::Embedded;

/// A replica whose code limits steps to two.
fn limited_replica(queue: &Queue, settings: &[(&str, &str)]) -> Replica {
    let assemble = async |app: &mut App| -> Result<Handles> {
        let db = Db::open(app, "main").await?;
        let jobs = Jobs::open(app, &db).await?;
        jobs.work(app, queue.stage.clone()).job::<Step>().limit(2).job::<Urgent>().start()?;
        Ok(Handles { db, jobs })
    };
    Embedded::try_start(queue.config(settings), assemble).unwrap()
}

/// Lets a job of another kind pass, which shows that the replica has claimed since.
fn let_another_kind_pass(queue: &Queue, replica: &Replica) {
    let Handles { db, jobs } = &replica.state;
    let late = igo_jobs::Options::new().priority(9);
    let id = replica.run(jobs.enqueue_with(db, Urgent, late)).unwrap().to_string();
    eventually("it has run", || queue.rows("id").lines().all(|stored| stored != id));
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_limited_kind_leaves_the_other_slots_to_other_kinds() {
    let queue = Queue::start();
    let replica = limited_replica(&queue, &[]);
    queue.fill(40, "slow", Act::Hold, "case when i % 2 = 0 then 'q' || i end, null");
    for finished in 0..3 {
        eventually("two run", || queue.marks().len() >= finished + 2);
        let_another_kind_pass(&queue, &replica);
        assert_eq!(queue.marks().len(), finished + 2);
        queue.release(1);
    }
    queue.release(40);
    queue.wait_until_empty();
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn the_setting_overrides_the_limit_in_the_code() {
    let queue = Queue::start();
    let replica = limited_replica(&queue, &[("jobs.limits.step", "4")]);
    queue.fill(10, "slow", Act::Hold, "null, null");
    eventually("four run", || queue.marks().len() >= 4);
    let_another_kind_pass(&queue, &replica);
    assert_eq!(queue.marks().len(), 4);
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_limit_for_an_unknown_job_only_warns() {
    let log = Fleet::start().replica(&[("IGO_JOBS__LIMITS__WROK", "2")]).stop();
    assert_has(&log, &["jobs.limits.wrok", "no job has this name"]);
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_limit_that_follows_no_job_fails_the_start() {
    let queue = Queue::start();
    let assemble = async |app: &mut App| {
        let db = Db::open(app, "main").await?;
        Jobs::open(app, &db).await?.work(app, ()).limit(1).start()
    };
    let error = Embedded::try_start(queue.config(&[]), assemble).err().unwrap();
    assert_has(&error.to_string(), &["`limit` must follow the job"]);
}
