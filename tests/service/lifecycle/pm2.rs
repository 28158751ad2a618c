//! What pm2 hears from the app, and what the app makes of its variables.

use std::{
    io::{BufRead, BufReader},
    os::unix::net::UnixStream,
    process::Command,
};

use command_fds::{CommandFdExt, FdMapping};
use igo_tests::{Signal, assert_has, get};

use crate::fixtures::{PROGRAM, Specimen};

#[test]
fn under_pm2_a_short_kill_timeout_is_warned_of_and_a_reload_refused() {
    let pm2 = [("pm_id", "0"), ("IGO_RELOAD__ENABLED", "true"), ("IGO_SHUTDOWN__TIMEOUT", "10s")];
    let mut specimen = Specimen::start(&pm2);
    specimen.signal(Signal::HUP);
    specimen.wait_for("reload refused: pm2");
    assert_has(&specimen.stop(), &["set kill_timeout to 15000"]);

    let log = Specimen::start(&[&pm2[..], &[("kill_timeout", "15000")]].concat()).stop();
    assert!(!log.contains("kill_timeout"), "{log}");
}

#[test]
fn the_warning_counts_the_longest_delay() {
    let pm2 = [("pm_id", "0"), ("kill_timeout", "55000"), ("IGO_SHUTDOWN__MAX_DELAY", "15s")];
    Specimen::start(&pm2).wait_for("set kill_timeout to 70000");
}

#[test]
fn a_child_of_the_app_is_not_told_of_the_channel_to_pm2() {
    let (pm2, channel) = UnixStream::pair().unwrap();
    let mut with_channel = Command::new(PROGRAM);
    with_channel.fd_mappings(vec![FdMapping { parent_fd: channel.into(), child_fd: 3 }]).unwrap();
    let variables = [("pm_id", "0"), ("NODE_CHANNEL_FD", "3")];
    let specimen = Specimen::spawn_as(&mut with_channel, &variables);
    drop(with_channel);
    assert_eq!(BufReader::new(pm2).lines().next().unwrap().unwrap(), "\"ready\"");
    let inherited = get(specimen.address(), "/child").body;
    assert!(inherited.contains("pm_id=0") && !inherited.contains("NODE_CHANNEL_FD"), "{inherited}");
}
