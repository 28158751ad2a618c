//! The service from start to stop.

use axum::{Json, Router, routing::post};
use igo_core::{App, Config, Handle, Result, Stage};
use igo_tests::{Postgres, Redis};
use orders::{assemble, order::Order};
use tokio::{net::TcpListener, sync::mpsc};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL and Redis: use tests/run"]
async fn a_shutdown_loses_no_webhook_and_no_view() -> Result {
    let postgres = Postgres::start();
    let redis = Redis::start();
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let config = Config::default()
        .set("http.port", 0)
        .set("db.main.url", postgres.url())
        .set("db.main.migrate_on_start", "migrations")
        .set("cache.main.url", redis.url())
        .set("dispatch.url", format!("http://{}/", listener.local_addr()?))
        .set("dispatch.timeout", "1m")
        .set("shutdown.timeout", "1m");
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
