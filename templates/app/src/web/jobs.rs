//! A route that enqueues a durable job.

use anyhow::Context;
use axum::{
    Json, Router,
    extract::{State, rejection::JsonRejection},
    http::StatusCode,
    routing::post,
};

use super::{Result, notes::NewNote};
use crate::notes::{self, Note};
use crate::{AppState, jobs::Announce};

pub fn routes() -> Router<AppState> {
    Router::new().route("/announcements", post(announce))
}

/// Creates a note and its job in one transaction, so that neither can exist without the other.
async fn announce(
    State(state): State<AppState>,
    body: Result<Json<NewNote>, JsonRejection>,
) -> Result<(StatusCode, Json<Note>)> {
    let mut tx = state.db.transaction().await?;
    let note = notes::create(&mut tx, body?.valid_text()?).await?;
    let enqueued = state.job_queue.enqueue(&mut tx, Announce { note: note.id });
    enqueued.await.context("cannot enqueue the announcement")?;
    tx.commit().await?;
    Ok((StatusCode::CREATED, Json(note)))
}
