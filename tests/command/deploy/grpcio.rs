//! A gRPC client that is not Rust's.

use std::process::Command;

use igo_tests::{Process, Signal, assert_has};

#[test]
#[ignore = "needs grpcio: use tests/run --deploy"]
fn grpcio_hears_not_serving_and_gets_unavailable_for_every_call_that_is_cut() {
    let mut specimen = Command::new(env!("CARGO_BIN_EXE_specimen"));
    specimen.envs([("PORT", "0"), ("IGO_SHUTDOWN__TIMEOUTS__HTTP", "2s")]);
    let mut app = Process::spawn(&mut specimen);
    let address = app.address_after("listening on http://").to_string();
    let script = include_str!("grpc_client.py");
    let mut client =
        Process::spawn(Command::new("/usr/bin/python3").args(["-c", script, &address]));
    client.wait_for("the calls are open");
    app.signal(Signal::TERM);
    let ended = ["watch", "ticks", "unary"]
        .map(|call| format!("{call} UNAVAILABLE the server is shutting down"));
    assert_has(
        &client.expect_exit(0),
        &["check 0801", "watch 0802", &ended[0], &ended[1], &ended[2]],
    );
    app.expect_exit(1);
}
