//! The process exits, with the right code, whatever is stuck.

use igo_tests::{Signal, Wire, assert_has, get};

use super::{MARK_CLOSE, SHORT};
use crate::fixtures::Specimen;

#[test]
fn the_process_exits_with_every_runtime_thread_blocked() {
    let mut specimen = Specimen::start(&[SHORT, MARK_CLOSE, ("TOKIO_WORKER_THREADS", "1")]);
    get(specimen.address(), "/blocking?ms=600000");
    let mut blocking = Wire::connect(specimen.address());
    blocking.ask("GET /hello");
    blocking.send(igo_tests::request("GET /block?ms=600000"));
    specimen.signal(Signal::TERM);
    assert_has(&specimen.expect_exit(1), &["timeout_reached", "[shutdown:complete]"]);
    assert_eq!(specimen.marks(), ["hook", "closed"]);
}

/// The sequence runs to its end, but `main` never returns, so only the ceiling can end the process.
#[test]
fn the_ceiling_ends_a_process_whose_main_thread_is_stuck() {
    let code = ("IGO_SHUTDOWN__EXIT_CODES__TIMEOUT", "7");
    let mut specimen = Specimen::spawn(&[SHORT, MARK_CLOSE, code, ("SPECIMEN_START_BLOCKS", "1")]);
    specimen.wait_for("assembly is blocking");
    specimen.signal(Signal::TERM);
    assert_has(&specimen.expect_exit(7), &["timeout_reached", "app: start-up", "exit_code=7"]);
}

/// tokio panics at this value while it builds the runtime.
#[test]
fn a_panic_before_there_is_an_app_is_written_and_counts_as_a_failed_start() {
    let variables = [("TOKIO_WORKER_THREADS", "0"), ("IGO_SHUTDOWN__EXIT_CODES__START", "7")];
    assert_has(&Specimen::spawn(&variables).expect_exit(7), &["TOKIO_WORKER_THREADS"]);
}
