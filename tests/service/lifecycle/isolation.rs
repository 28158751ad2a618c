//! A plugin or a subscriber that blocks or panics prevents no later step.

use igo_core::{App, Gauge, Layer, Plugin};
use igo_tests::{Signal, assert_has};

use crate::fixtures::{Embedded, Specimen, settings};

#[test]
fn a_plugin_whose_in_flight_blocks_is_named_and_stops_no_later_step() {
    let mut specimen = Specimen::start(&[
        ("SPECIMEN_BLOCKS", "in_flight"),
        ("SPECIMEN_MARK_CLOSE", "1"),
        ("IGO_SHUTDOWN__TIMEOUT", "6s"),
    ]);
    let _client = specimen.begin("GET /slow?ms=600000");
    specimen.signal(Signal::TERM);
    let log = specimen.expect_exit(1);
    assert_has(&log, &["[shutdown:timeout_reached]", "GET /slow", "its in_flight() blocks"]);
    assert_eq!(specimen.marks(), ["hook", "closed"]);
}

#[test]
fn a_subscriber_that_blocks_stops_no_step() {
    let variables = [("SPECIMEN_BLOCKS", "subscriber"), ("SPECIMEN_MARK_CLOSE", "1")];
    let mut specimen = Specimen::start(&variables);
    specimen.stop();
    assert_eq!(specimen.marks(), ["hook", "closed"]);
}

/// Panics in the method that it is named after.
struct Panics(&'static str);

impl Plugin for Panics {
    fn name(&self) -> &str {
        assert_ne!(self.0, "name");
        self.0
    }

    fn layer(&self) -> Layer {
        assert_ne!(self.0, "layer");
        Layer::Service
    }

    fn closes_in_parallel(&self) -> bool {
        assert_ne!(self.0, "closes_in_parallel");
        false
    }

    fn gauges(&self) -> Vec<Gauge> {
        assert_ne!(self.0, "gauges");
        vec![Gauge::new("one", "One.", 1.0)]
    }
}

#[test]
fn a_plugin_that_panics_when_it_describes_itself_fails_the_start_and_is_closed() {
    for method in ["name", "layer", "closes_in_parallel"] {
        let assemble = async |app: &mut App| {
            app.add(Panics(method));
            Ok(())
        };
        let error = Embedded::try_start(settings(), assemble).err().unwrap();
        assert_has(&error.to_string(), &["Panics panicked"]);
        let mut events = error.report().events.iter().map(|(_, event)| event);
        assert!(events.any(|event| matches!(event, igo_core::Event::Closed { .. })), "{method}");
    }
}

#[test]
fn a_plugin_whose_gauges_panic_hides_nobody_elses() {
    let assemble = async |app: &mut App| {
        app.add(Panics("gauges"));
        app.add(Panics("well"));
        Ok(())
    };
    let gauges = Embedded::try_start(settings(), assemble).unwrap().app.gauges();
    assert_eq!(Vec::from_iter(gauges.iter().map(|(_, gauges)| gauges.len())), [0, 1]);
}
