//! The routes for notes.

#![cfg(feature = "db")]

use axum::{
    Json, Router,
    extract::{Path, State},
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

async fn show(State(state): State<AppState>, Path(id): Path<i64>) -> Result<Json<Note>> {
    let note = notes::find(&state.db, id).await?;
    note.map(Json).ok_or(Error::NotFound)
}

async fn create(
    State(state): State<AppState>,
    Json(new): Json<NewNote>,
) -> Result<(StatusCode, Json<Note>)> {
    let note = notes::create(&state.db, new.valid_text()?).await?;
    Ok((StatusCode::CREATED, Json(note)))
}
