//! The health, readiness and liveness routes.

use igo_core::{Config, Plugin, Result, anyhow::bail, async_trait};
use igo_tests::{assert_has, get};

use crate::fixtures::{Embedded, Gate, serve, serve_with, settings};

/// A plugin whose check does not pass.
enum Sick {
    Broken,
    Hanging,
}

#[async_trait]
impl Plugin for Sick {
    fn name(&self) -> &str {
        match self {
            Self::Broken => "broken",
            Self::Hanging => "hanging",
        }
    }

    async fn check(&self) -> Result {
        match self {
            Self::Broken => bail!("hush"),
            Self::Hanging => std::future::pending().await,
        }
    }
}

fn serve_sick(config: Config) -> Embedded<Gate> {
    serve_with(config.set("http.health_timeout", "50ms"), |app, routes| {
        app.add(Sick::Broken);
        app.add(Sick::Hanging);
        routes
    })
}

#[test]
fn health_shows_every_checks_outcome_without_its_error() {
    let served = serve_sick(settings());
    let health = get(served.address(), "/health");
    assert_eq!(health.status, 503);
    assert_has(&health.body, &[r#""broken":"failing","hanging":"failing","http":"ok""#]);
    assert!(!health.body.contains("hush"));
}

#[test]
fn readiness_and_liveness_depend_on_no_check() {
    let served = serve_sick(settings());
    assert_eq!(get(served.address(), "/health/ready").status, 200);
    assert_eq!(get(served.address(), "/health/live").status, 200);
}

#[test]
fn a_probe_can_be_moved() {
    let served = serve(settings().set("http.live_path", "/livez"));
    assert_eq!(get(served.address(), "/livez").status, 200);
    assert_eq!(get(served.address(), "/health/live").status, 404);
}
