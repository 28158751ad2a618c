//! `get_or_compute`, from callers that miss at the same time.

use futures_util::{FutureExt, StreamExt, stream::FuturesUnordered};
use igo_cache::Cache;
use igo_core::{Result, anyhow::anyhow};
use igo_tests::Redis;
use tokio::{
    sync::{mpsc, oneshot},
    task::JoinHandle,
};

use super::{HOUR, open};
use crate::fixtures::{Embedded, settings};

const CALLERS: usize = 30;

/// A computation that has begun, and waits for the test to send its outcome.
type Computation = oneshot::Sender<Result<u32>>;

/// The outcomes of a group of callers.
type Callers = JoinHandle<Vec<Result<u32>>>;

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

    fn one_call(&self) -> impl Future<Output = Result<u32>> + use<> {
        let cache = self.app.state.clone();
        let begin = self.begin.clone();
        let compute = async move || {
            let (computation, outcome) = oneshot::channel();
            begin.send(computation)?;
            outcome.await?
        };
        async move { cache.get_or_compute("key", HOUR, compute).await }
    }

    /// Returns once each of the new callers has found the key missing.
    fn call(&self, count: usize) -> Callers {
        let mut calls: FuturesUnordered<_> =
            (0..count).map(|_| self.one_call().map(Some).boxed()).collect();
        // One task handles the answers in their order, and this one comes last.
        let (have_missed, missed) = oneshot::channel();
        let cache = self.app.state.clone();
        let last = async move {
            cache.get::<u32>("other").await.unwrap();
            have_missed.send(()).unwrap();
            None
        };
        calls.extend([last.boxed()]);
        let callers = self.app.runtime.spawn(calls.filter_map(async |outcome| outcome).collect());
        self.app.run(missed).unwrap();
        callers
    }

    fn next_computation(&mut self) -> Computation {
        self.app.run(self.begun.recv()).unwrap()
    }

    /// Any further computation would wait for the test, and so make this hang.
    fn assert_all_get(&self, value: u32, callers: Callers) {
        for outcome in self.app.run(callers).unwrap() {
            assert_eq!(outcome.unwrap(), value);
        }
    }
}

#[test]
#[ignore = "needs Redis"]
fn callers_that_miss_together_share_one_computation() {
    let redis = Redis::start();
    let mut crowd = Crowd::new(open(&redis.url(), settings()));
    let callers = crowd.call(CALLERS);
    crowd.next_computation().send(Ok(7)).unwrap();
    crowd.assert_all_get(7, callers);
    assert_eq!(redis.command("GET key"), "7");
}

#[test]
#[ignore = "needs Redis"]
fn one_other_caller_takes_over_from_a_cancelled_one() {
    let redis = Redis::start();
    let mut crowd = Crowd::new(open(&redis.url(), settings()));
    let first = crowd.call(1);
    let _never_ends = crowd.next_computation();
    let others = crowd.call(CALLERS);
    first.abort();
    crowd.next_computation().send(Ok(7)).unwrap();
    crowd.assert_all_get(7, others);
}

#[test]
#[ignore = "needs Redis"]
fn a_failure_reaches_only_the_caller_whose_computation_it_was() {
    let redis = Redis::start();
    let mut crowd = Crowd::new(open(&redis.url(), settings()));
    let first = crowd.call(1);
    let failing = crowd.next_computation();
    let others = crowd.call(CALLERS);
    failing.send(Err(anyhow!("no luck"))).unwrap();
    assert_eq!(crowd.app.run(first).unwrap().remove(0).unwrap_err().to_string(), "no luck");
    crowd.next_computation().send(Ok(7)).unwrap();
    crowd.assert_all_get(7, others);
}

#[test]
#[ignore = "needs Redis"]
fn after_two_failures_the_callers_do_not_wait_for_each_other() {
    let redis = Redis::start();
    let mut crowd = Crowd::new(open(&redis.url(), settings()));
    let callers = crowd.call(CALLERS);
    for _ in 0..2 {
        crowd.next_computation().send(Err(anyhow!("no luck"))).unwrap();
    }
    let side_by_side: Vec<_> = (2..CALLERS).map(|_| crowd.next_computation()).collect();
    for computation in side_by_side {
        computation.send(Ok(7)).unwrap();
    }
    assert_eq!(crowd.app.run(callers).unwrap().iter().flatten().count(), CALLERS - 2);
    assert_eq!(redis.command("GET key"), "7");
}

#[test]
#[ignore = "needs Redis"]
fn a_value_is_shared_even_if_redis_does_not_store_it() {
    let redis = Redis::start();
    let mut crowd = Crowd::new(open(&redis.url(), settings()));
    redis.command("CONFIG SET maxmemory 1");
    // The process does not keep the value for the second round.
    for value in [7, 8] {
        let callers = crowd.call(CALLERS);
        crowd.next_computation().send(Ok(value)).unwrap();
        crowd.assert_all_get(value, callers);
    }
}

#[test]
#[ignore = "needs Redis"]
fn a_computation_that_an_invalidation_has_overtaken_is_neither_shared_nor_stored() {
    let redis = Redis::start();
    let mut crowd = Crowd::new(open(&redis.url(), settings()));
    let before = crowd.call(1);
    let outdated = crowd.next_computation();
    crowd.app.run(crowd.app.state.invalidate("key"));

    let after = crowd.call(1);
    crowd.next_computation().send(Ok(2)).unwrap();
    crowd.assert_all_get(2, after);
    outdated.send(Ok(1)).unwrap();
    crowd.assert_all_get(1, before);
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
