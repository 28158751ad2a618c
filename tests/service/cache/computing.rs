//! `get_or_compute`, from callers that miss at the same time.

use igo_cache::Cache;
use igo_core::{Result, anyhow::anyhow};
use igo_tests::{Redis, eventually};
use tokio::{
    sync::{mpsc, oneshot},
    task::JoinHandle,
};

use super::{HOUR, open};
use crate::fixtures::{Embedded, settings};

const CALLERS: usize = 30;

/// A computation that has begun, and waits for the test to send its outcome.
type Computation = oneshot::Sender<Result<u32>>;

/// Callers of one key.
struct Crowd {
    app: Embedded<Cache>,
    begin: mpsc::UnboundedSender<Computation>,
    begun: mpsc::UnboundedReceiver<Computation>,
}

impl Crowd {
    fn new(app: Embedded<Cache>) -> Self {
        let (begin, begun) = mpsc::unbounded_channel();
        Self { app, begin, begun }
    }

    fn call(&self) -> JoinHandle<Result<u32>> {
        let cache = self.app.state.clone();
        let begin = self.begin.clone();
        let compute = async move || {
            let (computation, outcome) = oneshot::channel();
            begin.send(computation)?;
            outcome.await?
        };
        self.app.runtime.spawn(async move { cache.get_or_compute("key", HOUR, compute).await })
    }

    /// Returns once Redis has told each of the new callers that the key is missing.
    fn call_many(&self, redis: &Redis) -> Vec<JoinHandle<Result<u32>>> {
        redis.command("CONFIG RESETSTAT");
        let callers = (0..CALLERS).map(|_| self.call()).collect();
        let misses = format!("keyspace_misses:{CALLERS}");
        eventually("all have missed", || redis.command("INFO stats").contains(&misses));
        callers
    }

    fn next_computation(&mut self) -> Computation {
        self.app.run(self.begun.recv()).unwrap()
    }

    /// Any further computation would wait for the test, and so make this hang.
    fn assert_all_get(&self, value: u32, callers: Vec<JoinHandle<Result<u32>>>) {
        for caller in callers {
            assert_eq!(self.app.run(caller).unwrap().unwrap(), value);
        }
    }
}

#[test]
#[ignore = "needs Redis"]
fn callers_that_miss_together_share_one_computation() {
    let redis = Redis::start();
    let mut crowd = Crowd::new(open(&redis.url(), settings()));
    let first = crowd.call();
    let computation = crowd.next_computation();
    let mut callers = crowd.call_many(&redis);
    callers.push(first);
    computation.send(Ok(7)).unwrap();
    assert!(crowd.begun.is_empty());
    crowd.assert_all_get(7, callers);
    assert_eq!(redis.command("GET key"), "7");
}

#[test]
#[ignore = "needs Redis"]
fn one_other_caller_takes_over_from_a_cancelled_one() {
    let redis = Redis::start();
    let mut crowd = Crowd::new(open(&redis.url(), settings()));
    let first = crowd.call();
    let _never_ends = crowd.next_computation();
    let others = crowd.call_many(&redis);
    first.abort();
    crowd.next_computation().send(Ok(7)).unwrap();
    assert!(crowd.begun.is_empty());
    crowd.assert_all_get(7, others);
}

#[test]
#[ignore = "needs Redis"]
fn a_failure_reaches_only_the_caller_whose_computation_it_was() {
    let redis = Redis::start();
    let mut crowd = Crowd::new(open(&redis.url(), settings()));
    let first = crowd.call();
    let failing = crowd.next_computation();
    let others = crowd.call_many(&redis);
    failing.send(Err(anyhow!("no luck"))).unwrap();
    assert_eq!(crowd.app.run(first).unwrap().unwrap_err().to_string(), "no luck");
    crowd.next_computation().send(Ok(7)).unwrap();
    assert!(crowd.begun.is_empty());
    crowd.assert_all_get(7, others);
}

#[test]
#[ignore = "needs Redis"]
fn a_value_is_shared_even_if_redis_does_not_store_it() {
    let redis = Redis::start();
    let mut crowd = Crowd::new(open(&redis.url(), settings()));
    redis.command("CONFIG SET maxmemory 1");
    let first = crowd.call();
    let computation = crowd.next_computation();
    let mut callers = crowd.call_many(&redis);
    callers.push(first);
    // This answer comes behind the misses, so each caller has got its own by now.
    crowd.app.run(crowd.app.state.get::<u32>("other")).unwrap();
    computation.send(Ok(7)).unwrap();
    assert!(crowd.begun.is_empty());
    crowd.assert_all_get(7, callers);

    // The process does not keep the value.
    let later = crowd.call();
    crowd.next_computation().send(Ok(8)).unwrap();
    crowd.assert_all_get(8, vec![later]);
}

#[test]
#[ignore = "needs Redis"]
fn a_computation_that_an_invalidation_has_overtaken_is_neither_shared_nor_stored() {
    let redis = Redis::start();
    let mut crowd = Crowd::new(open(&redis.url(), settings()));
    let before = crowd.call();
    let outdated = crowd.next_computation();
    crowd.app.run(crowd.app.state.invalidate("key"));

    let after = crowd.call();
    crowd.next_computation().send(Ok(2)).unwrap();
    crowd.assert_all_get(2, vec![after]);
    outdated.send(Ok(1)).unwrap();
    crowd.assert_all_get(1, vec![before]);
    assert_eq!(redis.command("GET key"), "2");
}

#[test]
#[ignore = "needs Redis"]
fn a_computation_may_ask_for_its_own_key() {
    let redis = Redis::start();
    let app = open(&redis.url(), settings());
    let cache = &app.state;
    let inner = || cache.get_or_compute("key", HOUR, async || Result::<u32>::Ok(7));
    let between = || cache.get_or_compute("other", HOUR, inner);
    assert_eq!(app.run(cache.get_or_compute("key", HOUR, between)).unwrap(), 7);
}
