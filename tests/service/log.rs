//! The log's filter, and failures that come before the app is running.

use igo_tests::{assert_has, get};
use serde_json::Value;

use crate::specimen::Specimen;

#[test]
fn spaces_and_stray_commas_in_a_filter_change_nothing() {
    for variable in ["RUST_LOG", "IGO_LOG__LEVEL"] {
        for filter in ["specimen=debug,", "specimen=debug, info", " specimen = debug ,, warn ", ","]
        {
            let log = Specimen::spawn(&[(variable, filter), ("PORT", "x")]).expect_exit(1);
            assert_has(&log, &["setting http.port"]);
            let shows_info = filter.contains("info") || filter == ",";
            assert_eq!(log.contains(" INFO "), shows_info, "{filter}: {log}");
        }
    }
}

#[test]
fn a_log_logger_that_was_installed_first_leaves_the_panic_hook_and_the_last_flush() {
    let mut specimen = Specimen::start(&[("SPECIMEN_LOGGER", "1"), ("IGO_LOG__FORMAT", "json")]);
    get(specimen.address(), "/panic");
    let log = specimen.stop();
    assert!(log.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()), "{log}");
    assert_has(&log, &["panic: specimen handler panic", "[shutdown:complete]"]);
}

/// tokio panics at this value while it builds the runtime.
#[test]
fn a_panic_before_there_is_an_app_is_written_and_counts_as_a_failed_start() {
    let variables = [("TOKIO_WORKER_THREADS", "0"), ("IGO_SHUTDOWN__EXIT_CODES__START", "7")];
    assert_has(&Specimen::spawn(&variables).expect_exit(7), &["TOKIO_WORKER_THREADS"]);
}
