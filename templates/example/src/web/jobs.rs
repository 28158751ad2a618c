//! A route that enqueues a durable job.

#![cfg(feature = "jobs")]

use axum::{Json, Router, extract::State, http::StatusCode, routing::post};

use super::{Result, notes::NewNote};
use crate::notes::{self, Note};
use crate::{AppState, jobs::Announce};

pub fn routes() -> Router<AppState> {
    Router::new().route("/announcements", post(announce))
}

/// Creates a note and its job in one transaction, so that neither can exist without the other.
async fn announce(
    State(state): State<AppState>,
    Json(new): Json<NewNote>,
) -> Result<(StatusCode, Json<Note>)> {
    let mut tx = state.db.transaction().await?;
    let note = notes::create(&mut tx, new.valid_text()?).await?;
    let job = Announce { note: note.id };
    state.jobs.enqueue(&mut tx, job).await?;
    tx.commit().await?;
    Ok((StatusCode::CREATED, Json(note)))
}
