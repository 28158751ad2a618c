//! Rolling restarts behind a proxy that retries nothing.

use std::{fs, net::SocketAddr};

use igo_tests::{Load, Process, Wire, eventually, free_address, get};

use crate::workshop::Workshop;

#[test]
#[ignore = "needs HAProxy: use tests/run --deploy"]
fn ten_rolling_restarts_under_load_show_no_error() {
    let workshop = Workshop::enter();
    let [front, stats, a, b] = [(); 4].map(|()| free_address());
    let settings = format!(
        "defaults\n mode http\n retries 0\n timeout connect 30s\n timeout client 60s\n \
         timeout server 60s\n timeout check 30s\n\
         listen stats\n bind {stats}\n stats uri /\n\
         listen app\n bind {front}\n option httpchk GET /health/ready\n \
         default-server check inter 200ms fall 2 rise 1\n server a {a}\n server b {b}\n"
    );
    let file = workshop.root.join("haproxy.cfg");
    fs::write(&file, settings).unwrap();

    let start = |address: SocketAddr| {
        let mut specimen = workshop.command(env!("CARGO_BIN_EXE_specimen"), "");
        specimen.env("PORT", address.port().to_string()).env("IGO_SHUTDOWN__DELAY", "2s");
        let instance = Process::spawn(&mut specimen);
        instance.wait_for("listening on http://");
        instance
    };
    let mut instances = [a, b].map(start);
    let _haproxy = Process::spawn(workshop.command("haproxy", "-db -f").arg(file));
    eventually("HAProxy listens", || {
        [front, stats].iter().all(|at| Wire::try_connect(*at).is_ok())
    });
    let is_up = |row: &&str| row.contains(",UP,") && !row.contains("BACKEND");
    let servers_up = || get(stats, "/;csv").body.lines().filter(is_up).count();

    let load = Load::start(front, 16, "POST /slow?ms=20");
    for turn in [0, 1].into_iter().cycle().take(10) {
        eventually("both instances are up", || servers_up() == 2);
        load.wait_for_answers(200);
        instances[turn].stop();
        instances[turn] = start([a, b][turn]);
    }
    let tally = load.finish();
    assert_eq!((tally.lost, tally.failed, tally.refused), (0, 0, 0));
}
