//! The plugin in this process, where a test can hold its handlers and ask its app.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering::Relaxed},
};

use igo_core::{App, Config, Context, Handle, Plugin, Result, anyhow::bail, async_trait};
use igo_tests::{PATIENCE, Signal, eventually};
use tokio::sync::{Notify, Semaphore};

use crate::{CONCURRENCY, broker::Broker};

fn config(broker: &Broker) -> Config {
    Config::default()
        .set("nats.url", broker.url())
        .set("nats.stream", "events")
        .set("nats.consumer", "service")
        .set("nats.pull_time", "1s")
        .set("shutdown.timeout", "50s")
}

/// Starts an app that calls `handler` with the number of earlier calls, and returns that count too.
fn start<F, Fut>(broker: &Broker, handler: F) -> (Handle, Arc<AtomicU32>)
where
    F: Fn(u32) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result> + Send + 'static,
{
    let calls = Arc::new(AtomicU32::new(0));
    let counter = calls.clone();
    let assemble = async |app: &mut App| {
        nats_consumer::consume(app, move |_| handler(counter.fetch_add(1, Relaxed))).await
    };
    let (app, ()) = broker.run(App::start(config(broker), assemble)).unwrap();
    (app, calls)
}

fn messages_in_flight(app: &Handle) -> u32 {
    let items = app.in_flight();
    items.iter().filter(|item| item.what.starts_with("message ")).count().try_into().unwrap()
}

#[test]
#[ignore = "needs nats-server: use tests/run"]
fn a_drain_finishes_only_the_messages_that_have_begun() {
    let broker = Broker::start();
    for number in 0..3 * CONCURRENCY {
        broker.publish(number);
    }
    let gate = Arc::new(Semaphore::new(0));
    let handlers_gate = gate.clone();
    let (app, calls) = start(&broker, move |_| {
        let gate = handlers_gate.clone();
        async move {
            let _permit = gate.acquire().await?;
            Ok(())
        }
    });
    eventually("every slot is busy", || calls.load(Relaxed) == CONCURRENCY);
    eventually("it has fetched ahead", || messages_in_flight(&app) == 2 * CONCURRENCY);

    app.request_shutdown("the test");
    eventually("the waiting ones go first", || messages_in_flight(&app) == CONCURRENCY);
    gate.add_permits(1);
    let report = broker.run(app.shutdown());
    assert_eq!(report.failures, []);
    assert_eq!(report.handed_back.len(), CONCURRENCY as usize);
    assert_eq!(calls.load(Relaxed), CONCURRENCY);

    let (_next, calls) = start(&broker, async |_| Ok(()));
    broker.wait_until_nothing_is_pending();
    assert_eq!(calls.load(Relaxed), 2 * CONCURRENCY);
}

#[test]
#[ignore = "needs nats-server: use tests/run"]
fn a_message_whose_handler_fails_or_panics_comes_again() {
    let broker = Broker::start();
    broker.publish(0);
    let (_app, calls) = start(&broker, async |earlier_calls| match earlier_calls {
        0 => bail!("it went wrong"),
        1 => panic!("it went very wrong"),
        _ => Ok(()),
    });
    broker.wait_until_nothing_is_pending();
    assert_eq!(calls.load(Relaxed), 3);
}

/// Holds up the shutdown after the consumer has closed, and so keeps the consumer from being
/// dropped.
struct ClosesLater {
    may_close: Arc<Notify>,
}

#[async_trait]
impl Plugin for ClosesLater {
    fn name(&self) -> &str {
        "closes_later"
    }

    async fn close(&self, _: &Context) -> Result {
        self.may_close.notified().await;
        Ok(())
    }
}

#[test]
#[ignore = "needs nats-server: use tests/run"]
fn the_close_ends_the_connection() {
    const CLOSED: &str = "Client connection closed";
    let broker = Broker::start();
    let may_close = Arc::new(Notify::new());
    let assemble = async |app: &mut App| {
        app.add(ClosesLater { may_close: may_close.clone() });
        nats_consumer::consume(app, async |_| Ok(())).await
    };
    let (app, ()) = broker.run(App::start(config(&broker), assemble)).unwrap();
    assert!(!broker.process.log().contains(CLOSED));

    app.request_shutdown("the test");
    broker.process.wait_for(CLOSED);
    may_close.notify_one();
    assert_eq!(broker.run(app.shutdown()).failures, []);
}

#[test]
#[ignore = "needs nats-server: use tests/run"]
fn a_dead_server_fails_the_check_but_not_an_idle_shutdown() {
    let broker = Broker::start();
    let (app, _) = start(&broker, async |_| Ok(()));
    let is_healthy = || broker.run(app.check(PATIENCE)).iter().all(|(_, health)| health.is_ok());
    assert!(is_healthy());
    broker.process.signal(Signal::KILL);
    eventually("the check fails", || !is_healthy());
    assert_eq!(broker.run(app.shutdown()).failures, []);
}
