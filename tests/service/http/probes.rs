//! The health, readiness and liveness routes.

use igo_core::{Plugin, Result, anyhow::bail, async_trait};
use igo_tests::{assert_has, get};

use crate::fixtures::{serve_with, settings};

#[test]
fn health_runs_every_check_and_shows_no_error_text_while_the_probes_depend_on_none() {
    struct Sick(&'static str);

    #[async_trait]
    impl Plugin for Sick {
        fn name(&self) -> &str {
            self.0
        }

        async fn check(&self) -> Result {
            if self.0 == "hanging" { std::future::pending().await } else { bail!("hush") }
        }
    }

    let config = settings().set("http.health_timeout", "50ms").set("http.live_path", "/livez");
    let served = serve_with(config, |app, routes| {
        ["broken", "hanging"].into_iter().for_each(|name| app.add(Sick(name)));
        routes
    });
    let health = get(served.address(), "/health");
    assert!(health.status == 503 && !health.body.contains("hush"));
    assert_has(&health.body, &[r#""broken":"failing","hanging":"failing","http":"ok""#]);
    let statuses = ["/health/ready", "/livez", "/health/live"];
    assert_eq!(statuses.map(|path| get(served.address(), path).status), [200, 200, 404]);
}
