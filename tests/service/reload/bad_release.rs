//! A new release that hangs or fails leaves the old one serving.

use igo_tests::{Load, Release, Signal, assert_has, get, serving_process};

use super::{ENABLED, LONG_DELAY, NEVER_SETTLES, hanging_reload, script};
use crate::fixtures::{PROGRAM, Specimen};

#[test]
fn a_new_process_that_hangs_is_ended_and_the_old_one_keeps_serving() {
    let (mut specimen, _release) = hanging_reload(&[ENABLED, ("IGO_RELOAD__TIMEOUT", "2s")]);
    assert_has(&specimen.wait_for("reload failed, still serving"), &["not ready after 2s"]);
    assert_eq!(get(specimen.address(), "/health/ready").status, 200);
    specimen.stop();
}

#[test]
fn a_release_that_fails_right_after_it_is_ready_leaves_the_old_one_serving() {
    let release = Release::of(PROGRAM);
    let variables = [ENABLED, NEVER_SETTLES, LONG_DELAY, ("SPECIMEN", PROGRAM)];
    let specimen = Specimen::start_as(release.path(), &variables);
    let load = Load::start(specimen.address(), 4, "GET /hello");
    for (round, broken) in ["crashes-at-once", "fails-at-once"].into_iter().enumerate() {
        release.deploy(script(broken));
        specimen.signal(Signal::HUP);
        let failure = specimen.wait_for_nth("reload failed, still serving", round);
        assert_has(&failure, &["exit status: 1"]);
        assert_eq!(serving_process(specimen.address()), specimen.pid());
        assert_eq!(get(specimen.admin(), "/health/ready").status, 200);
    }
    let tally = load.finish();
    assert_eq!((tally.lost, tally.refused, tally.failed), (0, 0, 0));
}
