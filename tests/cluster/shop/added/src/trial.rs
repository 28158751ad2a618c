//! What the trials need of the app, beyond what is generated.

use std::{env, thread, time::Duration};

use axum::{Router, routing::get};
use igo_core::{App, Result};
use igo_db::Db;
use igo_jobs::JobContext;
use tokio::time::sleep;

use crate::AppState;

/// The job's work. Every tenth takes longer than a drain, so a pod that stops has to hand it back.
pub async fn announce(db: &Db, note: i64, cx: &JobContext) -> Result {
    let seconds = if note % 10 == 0 { 12 } else { 1 };
    sleep(Duration::from_secs(seconds)).await;
    let sql = "insert into announced (note, attempt) values ($1, $2)";
    db.execute(sql, &[&note, &i64::from(cx.attempt())]).await?;
    Ok(())
}

pub fn routes() -> Router<AppState> {
    Router::new().route("/block", get(block))
}

/// The node has one CPU, so this takes the runtime's only thread.
async fn block() {
    thread::sleep(Duration::from_secs(3600));
}

/// With the argument `crash`, the app panics 8 s after it is ready.
pub fn crash_if_told(app: &mut App) {
    if env::args().any(|argument| argument == "crash") {
        app.worker("fault", async |_| {
            sleep(Duration::from_secs(8)).await;
            panic!("this release is bad");
        });
    }
}
