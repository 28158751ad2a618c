//! The service from start to stop.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, SystemTime},
};

use axum::{Json, Router, http::StatusCode, routing::post};
use igo_core::{App, Config, Handle, Result, Stage};
use igo_tests::{Postgres, Redis};
use orders::{assemble, billing::Bill, order::Order};
use tokio::{net::TcpListener, sync::mpsc};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL and Redis: use tests/run"]
async fn a_shutdown_loses_no_webhook_and_no_view() -> Result {
    let postgres = Postgres::start();
    let redis = Redis::start();
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let config = settings(&postgres, &redis, &listener)?;
    let (app, state) = App::start(config.clone(), assemble).await?;
    let mut received = receive_once_draining(listener, app.clone());
    let url = format!("http://{}/orders", app.local_addr("http").unwrap());

    let acknowledged = (0..20).map(|_| create(&url)).collect::<Result<Vec<_>>>()?;
    let id = acknowledged[0].id;
    let total = || read(&url, id).map(|order| order.total_cents);

    assert_eq!(total()?, Some(750));
    let make_old =
        format!("update orders set total_cents = null, unit_cents = 100 where id = {id}");
    postgres.sql(&make_old);
    assert_eq!(total()?, Some(750), "the second read is cached");
    assert_eq!(state.store.backfill_totals().await?, 1);
    assert_eq!(total()?, Some(300), "the backfill evicts what it changes");

    assert!(received.is_empty(), "every delivery is still to come");
    let report = app.shutdown().await;
    assert!(report.is_clean(), "{:?}", report.failures);

    // The next replica delivers what this one had not begun.
    let (next, state) = App::start(config.set("jobs.concurrency", 0), assemble).await?;
    assert!(state.jobs.run_due().await? >= 10);
    assert!(next.shutdown().await.is_clean());
    let mut delivered: Vec<_> = std::iter::from_fn(|| received.try_recv().ok()).collect();
    delivered.sort_by_key(|order| order.id);
    assert_eq!(delivered, acknowledged);
    assert_eq!(postgres.sql(&format!("select views from orders where id = {id}")), "3");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL and Redis: use tests/run"]
async fn a_delivery_waits_as_long_as_a_busy_receiver_asks() -> Result {
    let postgres = Postgres::start();
    let redis = Redis::start();
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let config = settings(&postgres, &redis, &listener)?.set("jobs.concurrency", 0);
    let (app, state) = App::start(config, assemble).await?;
    let is_busy = Arc::new(AtomicBool::new(true));
    let busy_once = move || async move {
        let is_busy = is_busy.swap(false, Relaxed);
        (
            if is_busy { StatusCode::TOO_MANY_REQUESTS } else { StatusCode::OK },
            [("retry-after", "900")],
        )
    };
    tokio::spawn(axum::serve(listener, Router::new().route("/", post(busy_once))).into_future());

    create(&format!("http://{}/orders", app.local_addr("http").unwrap()))?;
    state.jobs.run_due().await?;
    let job = "select attempts, run_at - updated_at from graphile_worker.jobs";
    assert_eq!(postgres.sql(job), "0|00:15:00");
    state.jobs.run_scheduled().await?;
    assert_eq!(postgres.sql("select delivered_at is not null from orders"), "t");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL and Redis: use tests/run"]
async fn the_monthly_run_invoices_each_order_once() -> Result {
    let postgres = Postgres::start();
    let redis = Redis::start();
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let config = settings(&postgres, &redis, &listener)?.set("jobs.concurrency", 0);
    let (_app, state) = App::start(config, assemble).await?;
    // 02:00 in Paris, on the first of February and of March 2027.
    for (seconds, total) in [(1_801_443_600, "1200|360000"), (1_803_862_800, "2400|720000")] {
        postgres.sql(
            "insert into orders (item, quantity, unit_cents)
             select 'tea', 3, 100 from generate_series(1, 1200)",
        );
        state.jobs.run_cron::<Bill>(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)).await?;
        assert_eq!(postgres.sql("select count(*), sum(cents) from invoices"), total);
    }
    Ok(())
}

fn settings(postgres: &Postgres, redis: &Redis, receiver: &TcpListener) -> Result<Config> {
    Ok(Config::default()
        .set("http.port", 0)
        .set("db.main.url", postgres.url())
        .set("db.main.migrate_on_start", "migrations")
        .set("cache.main.url", redis.url())
        .set("dispatch.url", format!("http://{}/", receiver.local_addr()?))
        .set("dispatch.timeout", "1m")
        .set("shutdown.timeout", "1m"))
}

/// A webhook receiver that holds each request until the app's drain has begun.
fn receive_once_draining(listener: TcpListener, app: Handle) -> mpsc::UnboundedReceiver<Order> {
    let (record, received) = mpsc::unbounded_channel();
    let accept = move |Json(order): Json<Order>| async move {
        app.reached(Stage::Draining).await;
        record.send(order).unwrap();
    };
    tokio::spawn(axum::serve(listener, Router::new().route("/", post(accept))).into_future());
    received
}

fn create(url: &str) -> Result<Order> {
    let request = ureq::post(url).content_type("application/json");
    let reply = request.send(r#"{"item": "tea", "quantity": 3, "unit_cents": 250}"#)?;
    Ok(serde_json::from_reader(reply.into_body().into_reader())?)
}

fn read(url: &str, id: i64) -> Result<Order> {
    let reply = ureq::get(format!("{url}/{id}")).call()?;
    Ok(serde_json::from_reader(reply.into_body().into_reader())?)
}
