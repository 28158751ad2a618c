//! The HTTP routes. igo adds `/health`, `/health/ready` and `/health/live`.

use axum::{
    Json, Router,
    extract::{
        Path, State,
        rejection::{JsonRejection, PathRejection},
    },
    http::StatusCode,
    routing::{get, post},
};
use igo_http::DrainGuard;

use crate::{
    AppState,
    order::{NewOrder, Order},
    problem::Problem,
    store::Store,
    webhook::Deliver,
};

/// Once the drain has begun, `guard` turns new orders away with a 503 that is safe to retry.
pub fn routes(guard: DrainGuard) -> Router<AppState> {
    Router::new().route("/orders", post(create).layer(guard)).route("/orders/{id}", get(read))
}

async fn create(
    State(state): State<AppState>,
    body: Result<Json<NewOrder>, JsonRejection>,
) -> Result<(StatusCode, Json<Order>), Problem> {
    let Json(new) = body?;
    let problems = new.problems();
    if !problems.is_empty() {
        let message = problems.join("; ");
        return Err(Problem { status: StatusCode::UNPROCESSABLE_ENTITY, message });
    }
    let order = place(&state, &new).await?;
    Ok((StatusCode::CREATED, Json(order)))
}

/// One transaction, so that there is never an order without its delivery.
async fn place(state: &AppState, new: &NewOrder) -> igo_core::Result<Order> {
    let mut tx = state.db.transaction().await?;
    let order = Store::create(&mut tx, new).await?;
    state.jobs.enqueue(&mut tx, Deliver { order: order.clone() }).await?;
    tx.commit().await?;
    Ok(order)
}

async fn read(
    State(state): State<AppState>,
    path: Result<Path<i64>, PathRejection>,
) -> Result<Json<Order>, Problem> {
    let Path(id) = path?;
    let Some(order) = state.store.find(id).await? else {
        let message = format!("there is no order {id}");
        return Err(Problem { status: StatusCode::NOT_FOUND, message });
    };
    state.views.count(id);
    Ok(Json(order))
}
