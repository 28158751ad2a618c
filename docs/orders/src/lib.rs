//! An order service. `assemble` puts it together for the server, the scripts and the tests alike.

pub mod billing;
pub mod order;
mod problem;
mod routes;
pub mod store;
pub mod views;
pub mod webhook;

use igo_cache::Cache;
use igo_core::{App, Result};
use igo_db::Db;
use igo_http::{DrainGuard, Http};
use igo_jobs::Jobs;

use crate::{
    billing::Bill,
    store::Store,
    views::Views,
    webhook::{Deliver, Webhook},
};

/// What handlers, jobs and scripts share. Every field is a cheap handle.
#[derive(Clone)]
pub struct AppState {
    /// The orders.
    pub store: Store,
    /// The database, for a transaction.
    pub db: Db,
    /// Orders that the webhook has yet to hear of.
    pub jobs: Jobs,
    /// Where they are sent.
    pub webhook: Webhook,
    /// How often each order is read.
    pub views: Views,
}

/// Opens the pools, and adds the server and the background work to `app`.
pub async fn assemble(app: &mut App) -> Result<AppState> {
    let db = Db::open(app, "main").await?;
    let cache = Cache::open(app, "main").await?;
    let store = Store::new(db.clone(), cache);

    let jobs = Jobs::open(app, &db).await?;
    let webhook = Webhook::new(app)?;
    let views = Views::open(app, db.clone());
    let state = AppState { store, db, jobs, webhook, views };

    // A slow receiver must not take every slot.
    let worker = state.jobs.work(app, state.clone()).job::<Deliver>().limit(4);
    worker.cron_in("Europe/Paris", "0 2 1 * *", Bill::default()).start()?;

    let guard = DrainGuard::new(app.tracker("checkouts"));
    Http::serve(app, routes::routes(guard).with_state(state.clone()))?;
    Ok(state)
}
