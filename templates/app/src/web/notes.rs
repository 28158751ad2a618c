//! The routes for notes, and the status that each database error gets.

use axum::{
    Json, Router,
    extract::{Path, State, rejection::JsonRejection},
    http::StatusCode,
    routing::get,
};
use serde::Deserialize;

use super::{Error, Result};
use crate::AppState;
use crate::notes::{self, Note};

pub fn routes() -> Router<AppState> {
    Router::new()
        .route("/notes", get(list).post(create))
        .route("/notes/{id}", get(show))
}

#[derive(Deserialize)]
pub struct NewNote {
    text: String,
}

impl NewNote {
    pub fn valid_text(&self) -> Result<&str> {
        // PostgreSQL's `text` cannot hold a NUL.
        if !(1..=1000).contains(&self.text.chars().count()) || self.text.contains('\0') {
            let message = "text must have 1 to 1000 characters, and no NUL";
            return Err(Error::Invalid(message.into()));
        }
        Ok(&self.text)
    }
}

async fn list(State(state): State<AppState>) -> Result<Json<Vec<Note>>> {
    Ok(Json(notes::list(&state.db).await?))
}

async fn show(State(state): State<AppState>, Path(id): Path<String>) -> Result<Json<Note>> {
    let id = id.parse().map_err(|_| Error::NotFound)?;
    let note = notes::find(&state.db, id).await?;
    note.map(Json).ok_or(Error::NotFound)
}

async fn create(
    State(state): State<AppState>,
    body: Result<Json<NewNote>, JsonRejection>,
) -> Result<(StatusCode, Json<Note>)> {
    let note = notes::create(&state.db, body?.valid_text()?).await?;
    Ok((StatusCode::CREATED, Json(note)))
}

impl From<igo_db::Error> for Error {
    fn from(error: igo_db::Error) -> Self {
        use igo_db::Error::{Closed, TimedOut, Unavailable};
        match error {
            Closed { .. } | Unavailable { .. } | TimedOut { .. } => Self::Unavailable(error.into()),
            _ if error.violation().is_some() => Self::Conflict("it conflicts with a record".into()),
            _ => Self::Internal(error.into()),
        }
    }
}
