//! The admin port.

use std::{net::SocketAddr, sync::mpsc};

use igo_core::{App, Context, Layer, Plugin, Result, async_trait};
use igo_tests::{Signal, Wire, assert_has, free_address, get};
use serde_json::Value;
use tokio::task::spawn_blocking;

use crate::fixtures::{Embedded, Specimen, settings};

#[test]
fn the_admin_port_shows_a_shutdown_while_it_goes_on() {
    let specimen = Specimen::start(&[("SPECIMEN_HOOK", "hang")]);
    let client = specimen.begin("GET /slow?ms=600000");
    specimen.signal(Signal::TERM);
    specimen.wait_for("[shutdown:subsystems_draining]");
    let ask = |path| get(specimen.admin(), path);
    let listed: Value = serde_json::from_str(&ask("/in-flight").body).unwrap();
    assert_eq!(listed["total"], 1);
    assert_eq!(listed["items"][0]["what"], "GET /slow");
    let metrics = ask("/metrics").body;
    for line in ["igo_ready 0", "igo_in_flight{plugin=\"http\"} 1", "specimen_slow_total 1"] {
        assert_has(&metrics, &[line]);
    }

    drop(client);
    specimen.wait_for("running on_shutdown");
    assert_eq!(ask("/health/ready").status, 503);
    assert_eq!(ask("/health/live").status, 200);
    assert_has(&ask("/metrics").body, &["duration_seconds{phase=\"subsystems_draining\"}"]);
}

/// Asks the admin port from within its own `close`, and sends the answer to the test.
struct AsksWhileClosing {
    name: &'static str,
    layer: Layer,
    admin: SocketAddr,
    answers: mpsc::Sender<String>,
}

#[async_trait]
impl Plugin for AsksWhileClosing {
    fn name(&self) -> &str {
        self.name
    }

    fn layer(&self) -> Layer {
        self.layer
    }

    async fn close(&self, _: &Context) -> Result {
        let admin = self.admin;
        let reply = spawn_blocking(move || get(admin, "/health/live")).await?;
        Ok(self.answers.send(reply.body)?)
    }
}

#[test]
fn the_admin_port_outlasts_the_close_of_every_other_plugin() {
    let admin = free_address();
    let (answers, answered) = mpsc::channel();
    let assemble = async |app: &mut App| {
        // A layer closes in reverse order, so the second of these closes after the admin plugin.
        for (name, layer) in [("service", Layer::Service), ("exporter", Layer::Telemetry)] {
            app.add(AsksWhileClosing { name, layer, admin, answers: answers.clone() });
        }
        igo_http::observe(app)
    };
    let served = Embedded::try_start(settings().set("admin.port", admin.port()), assemble).unwrap();

    served.expect_clean();
    assert_eq!(Vec::from_iter(answered.try_iter()), [r#"{"stage":"closing"}"#; 2]);
    assert!(Wire::try_connect(admin).is_err());
}

#[test]
fn the_admin_port_answers_the_liveness_probe_when_the_main_one_is_full() {
    let specimen = Specimen::spawn(&[("IGO_HTTP__MAX_CONNECTIONS", "2")]);
    let _busy = [(); 2].map(|()| Wire::uploading(specimen.address()));
    assert_eq!(Wire::connect(specimen.address()).reply().unwrap().status, 503);
    assert_eq!(get(specimen.admin(), "/health/live").status, 200);
}
