//! An order service. `assemble` puts it together for the server, the scripts and the tests alike.

mod dispatcher;
pub mod order;
mod problem;
mod routes;
pub mod store;
pub mod views;

use std::time::Duration;

use igo_cache::Cache;
use igo_core::{App, Queue, Result};
use igo_db::Db;
use igo_http::{DrainGuard, Http};

use crate::{order::Order, store::Store, views::Views};

/// What handlers, jobs and scripts share. Every field is a cheap handle.
#[derive(Clone)]
pub struct AppState {
    /// The orders.
    pub store: Store,
    /// Orders that the webhook has yet to hear of.
    pub webhooks: Queue<Order>,
    /// How often each order is read.
    pub views: Views,
}

/// Opens the pools, and adds the server and the background work to `app`.
pub async fn assemble(app: &mut App) -> Result<AppState> {
    let db = Db::open(app, "main").await?;
    let store = Store::new(db.clone(), Cache::open(app, "main").await?);
    let state = AppState {
        webhooks: dispatcher::open(app, store.clone())?,
        views: Views::open(app, db),
        store,
    };

    let guard = DrainGuard::new(app.tracker("checkouts"));
    Http::serve(app, routes::routes(guard).with_state(state.clone()))?;
    app.every("sweeper", Duration::from_secs(60), state.clone(), sweep);
    Ok(state)
}

/// Queues again the orders whose webhook failed, or was lost with a killed process.
async fn sweep(state: AppState) -> Result {
    for order in state.store.claim_overdue().await? {
        state.webhooks.push(order).await?;
    }
    Ok(())
}
