//! Run these with `igo test`, which starts PostgreSQL and Redis if the app uses them.
//!
//! Each `TestApp` has its own ports, database and cache. When a test fails, the app's log is shown.

use igo_core::Result;
use igo_test::TestApp;

use {{crate_name}}::assemble;

/// Every test fails if its app does not shut down cleanly at the end.
#[tokio::test]
async fn the_app_starts_and_stops_cleanly() -> Result {
    let app = TestApp::start(assemble).await?;
    assert!(app.handle().is_ready());
    Ok(())
}

#[cfg(feature = "http")]
mod web {
    use super::*;

    #[tokio::test]
    async fn an_unknown_path_gets_a_404_in_json() -> Result {
        let app = TestApp::start(assemble).await?;
        let reply = app.get("/nowhere").await?;
        assert_eq!(reply.status(), 404);
        assert!(reply.body().contains(r#""code":"NOT_FOUND""#));
        Ok(())
    }
}
{{#if example}}

#[cfg(all(feature = "http", feature = "db"))]
mod notes {
    use serde_json::json;

    use super::*;

    #[tokio::test]
    async fn a_new_note_is_listed() -> Result {
        let app = TestApp::start(assemble).await?;
        let reply = app.post("/notes", json!({ "text": "hi" })).await?;
        assert_eq!(reply.status(), 201);
        assert_eq!(app.get("/notes").await?.body(), r#"[{"id":1,"text":"hi"}]"#);
        Ok(())
    }

    #[tokio::test]
    async fn an_empty_note_is_refused() -> Result {
        let app = TestApp::start(assemble).await?;
        let reply = app.post("/notes", json!({ "text": "" })).await?;
        assert_eq!(reply.status(), 422);
        assert_eq!(app.get("/notes").await?.body(), "[]");
        Ok(())
    }
}

#[cfg(all(feature = "http", feature = "jobs"))]
mod jobs {
    use serde_json::json;

    use super::*;

    #[tokio::test]
    async fn an_announcement_enqueues_its_job() -> Result {
        // With no job running in the background, the test decides when they run.
        let config = igo_test::config()?.set("jobs.concurrency", 0);
        let app = TestApp::start_with(config, assemble).await?;
        app.post("/announcements", json!({ "text": "hi" })).await?;
        assert_eq!(app.state().jobs.run_due().await?, 1);
        Ok(())
    }
}
{{/if}}
