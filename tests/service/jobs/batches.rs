//! `enqueue_many`, and how new jobs are announced.

use igo_db::Delivery;
use igo_jobs::{EnqueueError, Options};

use super::{
    queue::{Handles, Queue},
    step::{Act, Step, step},
};

fn steps(count: usize) -> impl Iterator<Item = Step> {
    (0..count).map(|number| step(&number.to_string(), Act::Succeed))
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_batch_has_the_result_of_single_calls() {
    const COLUMNS: &str =
        "select payload ->> 'name', key, priority from graphile_worker._private_jobs
                           order by payload ->> 'name'";
    let mut random = fastrand::Rng::with_seed(21);
    let queue = Queue::start();
    let client = queue.client();
    let Handles { db, jobs } = &client.state;
    for _ in 0..6 {
        let mut options = || {
            let key = random.u8(..6).to_string();
            let plain = Options::new().priority(random.i16(..));
            [plain.clone(), plain.clone().replace(&key), plain.deduplicate(&key)][random.usize(..3)]
                .clone()
        };
        let all: Vec<_> = steps(16).map(|job| (job, options())).collect();
        let (earlier, later) = all.split_at(4);

        let [singly, together] = [1, later.len()].map(|size| {
            queue.postgres.sql("delete from graphile_worker._private_jobs");
            let mut ids = Vec::new();
            for batch in earlier.chunks(1).chain(later.chunks(size)) {
                ids.extend(client.run(jobs.enqueue_many_with(db, batch.to_vec())).unwrap());
            }
            let names = queue.postgres.sql(&format!(
                "select payload ->> 'name' from unnest(array{ids:?}) with ordinality as given (id, place)
                 left join graphile_worker._private_jobs using (id) order by place"
            ));
            (queue.postgres.sql(COLUMNS), names)
        });
        assert_eq!(together, singly);
    }
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn the_jobs_of_a_batch_run_in_its_order_whatever_their_keys() {
    let queue = Queue::start();
    let client = queue.client();
    let Handles { db, jobs } = &client.state;
    let options = [Options::new().deduplicate("z"), Options::new(), Options::new().replace("a")];
    client.run(jobs.enqueue_many_with(db, steps(3).zip(options))).unwrap();
    assert_eq!(client.enqueued(), ["0", "1", "2"]);
    client.run_due().unwrap();
    assert_eq!(queue.marks(), ["0 1", "1 1", "2 1"]);
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn one_transaction_takes_more_keys_than_the_server_has_locks() {
    let queue = Queue::start();
    let client = queue.client();
    let Handles { db, jobs } = &client.state;
    let keyed = || steps(20_000).map(|job| (job.clone(), Options::new().replace(job.name)));
    let mut tx = client.run(db.transaction()).unwrap();
    let first = client.run(jobs.enqueue_many_with(&mut tx, keyed())).unwrap();
    let second = client.run(jobs.enqueue_many_with(&mut tx, keyed())).unwrap();
    client.run(tx.commit()).unwrap();
    assert!(first == second);
    assert_eq!(queue.stored(), 20_000);
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn one_job_that_is_refused_refuses_its_batch() {
    let queue = Queue::start();
    let client = queue.client();
    let Handles { db, jobs } = &client.state;
    let batch = steps(3).chain([step("\0", Act::Succeed)]);
    let error = client.run(jobs.enqueue_many(db, batch)).unwrap_err();
    assert!(matches!(error, EnqueueError::Refused { .. }), "{error}");
    assert!(client.run(jobs.enqueue_many(db, steps(0))).unwrap().is_empty());
    assert_eq!(queue.stored(), 0);
}

/// A notification inside the transaction would keep enqueuers from committing together.
#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn jobs_are_announced_after_their_commit_and_not_by_it() {
    let queue = Queue::start();
    let client = queue.client();
    let Handles { db, jobs } = &client.state;
    let mut news = client.run(db.listen("jobs:insert")).unwrap();
    client.run(async {
        // The server commits this one, and igo takes it for rolled back.
        let mut unannounced = db.transaction().await.unwrap();
        jobs.enqueue_many(&mut unannounced, steps(2)).await.unwrap();
        unannounced.execute("commit", &[]).await.unwrap();
        drop(unannounced);

        let mut announced = db.transaction().await.unwrap();
        jobs.enqueue_many(&mut announced, steps(3)).await.unwrap();
        announced.commit().await.unwrap();
        assert_eq!(news.recv().await, Some(Delivery::Message(r#"{"count":3}"#.into())));
    });
    assert_eq!(queue.stored(), 5);
}
