//! A service that logs each message, after pretending to work on it for `work.millis`.

use std::{process::ExitCode, time::Duration};

use igo_core::{App, Result};

fn main() -> ExitCode {
    App::run(assemble)
}

async fn assemble(app: &mut App) -> Result {
    let work_time = Duration::from_millis(app.settings("work.millis")?);
    nats_consumer::consume(app, move |message| async move {
        tokio::time::sleep(work_time).await;
        tracing::info!("handled {}", String::from_utf8_lossy(&message.payload));
        Ok(())
    })
    .await
}
