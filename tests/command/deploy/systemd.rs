//! The parts of systemd that work without a running one.

use std::fs;

use igo_tests::{Process, free_address, get, succeed};

use crate::workshop::Workshop;

const SPECIMEN: &str = env!("CARGO_BIN_EXE_specimen");

#[test]
#[ignore = "needs systemd's tools: use tests/run --deploy"]
fn systemd_analyze_accepts_the_unit_and_would_refuse_a_typing_error() {
    let workshop = Workshop::enter();
    let verify = |unit: String| {
        let file = workshop.root.join("myapp.service");
        fs::write(&file, unit).unwrap();
        let mut verify =
            workshop.command("systemd-analyze", "verify --man=no --recursive-errors=no");
        verify.arg(file);
        verify
    };
    let unit = fs::read_to_string(workshop.project.join("deploy/myapp.service")).unwrap();
    // It wants the program to be there.
    let unit = unit.replace("/opt/myapp/myapp", SPECIMEN);
    succeed(&mut verify(unit.clone()));
    Process::spawn(&mut verify(unit.replace("TimeoutStopSec", "TimeoutStop"))).expect_exit(1);
}

#[test]
#[ignore = "needs systemd's tools: use tests/run --deploy"]
fn activated_sockets_are_served_by_name() {
    let [http, admin] = [(); 2].map(|()| free_address());
    let options = format!("-l {admin} -l {http} --fdname=admin:http -E IGO_ADMIN__PORT=0");
    let workshop = Workshop::enter();
    let mut app =
        Process::spawn(workshop.command("systemd-socket-activate", &options).arg(SPECIMEN));
    app.wait_for_nth("Listening on", 1);
    assert_eq!(get(http, "/hello").body, "hello");
    assert_eq!(get(admin, "/in-flight").status, 200);
    app.stop();
}
