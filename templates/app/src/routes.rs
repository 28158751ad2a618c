//! The HTTP routes. igo adds `/health`, `/health/ready` and `/health/live`.

use std::time::Duration;

use axum::{
    Json, Router,
    extract::State,
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::get,
};

#[cfg(feature = "db")]
use crate::notes::{self, NewNote, Note};
use crate::{AppState, stats::Stats};

pub fn routes() -> Router<AppState> {
    let routes = Router::new()
        .route("/", get(hello))
        .route("/slow", get(slow))
        .route("/stats", get(stats));
    #[cfg(feature = "db")]
    let routes = routes.route("/notes", get(list_notes).post(create_note));
    routes
}

async fn hello() -> &'static str {
    concat!("Hello from ", env!("CARGO_PKG_NAME"), "\n")
}

/// Ask for this, then press Ctrl-C: the answer still arrives.
async fn slow() -> &'static str {
    tokio::time::sleep(Duration::from_secs(3)).await;
    "Done\n"
}

async fn stats(State(state): State<AppState>) -> Result<Json<Stats>, Failure> {
    Ok(Json(Stats::read(&state).await?))
}

#[cfg(feature = "db")]
async fn list_notes(State(state): State<AppState>) -> Result<Json<Vec<Note>>, Failure> {
    Ok(Json(notes::list(&state.db).await?))
}

#[cfg(feature = "db")]
async fn create_note(
    State(state): State<AppState>,
    Json(note): Json<NewNote>,
) -> Result<Response, Failure> {
    if let Some(problem) = note.problem() {
        return Ok((StatusCode::UNPROCESSABLE_ENTITY, problem).into_response());
    }
    let mut tx = state.db.transaction().await?;
    let note = notes::create(&mut tx, note).await?;
    // In one transaction, so that there is never a note without its job.
    #[cfg(feature = "jobs")]
    {
        let job = crate::jobs::Announce { note: note.id };
        state.job_queue.enqueue(&mut tx, job).await?;
    }
    tx.commit().await?;
    Ok((StatusCode::CREATED, Json(note)).into_response())
}

/// Any error that `?` passes up: the cause goes to the log, and the client gets a bare 500.
struct Failure(anyhow::Error);

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        tracing::error!("a request failed: {:#}", self.0);
        StatusCode::INTERNAL_SERVER_ERROR.into_response()
    }
}
