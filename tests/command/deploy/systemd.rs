//! systemd's tools, and a live systemd in a virtual machine.

use std::{
    env, fs,
    process::{Command, Stdio},
};

use igo_tests::{Process, assert_has, free_address, get, succeed};
use tempfile::TempDir;

use crate::{released, workshop::Workshop};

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

/// The checks are in the script `in-machine`, which prints a line for each one that holds.
#[test]
#[ignore = "needs QEMU and a machine to boot: use tests/run --deploy"]
fn under_a_live_systemd_no_stop_or_reload_loses_a_request() {
    let workshop = Workshop::enter();
    let folder = TempDir::new_in(&workshop.root).unwrap();
    let files = folder.path().join("files");
    let disk = folder.path().join("disk");
    fs::create_dir(&files).unwrap();
    let released = released::FIRST.program(&workshop, "specimen");
    for (program, name) in [(SPECIMEN.into(), "new"), (released, "released")] {
        succeed(Command::new("strip").arg(program).arg("-o").arg(files.join(name)));
    }
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/command/deploy/in-machine");
    fs::copy(script, files.join("in-machine")).unwrap();
    fs::copy(workshop.project.join("deploy/myapp.service"), files.join("myapp.service")).unwrap();
    succeed(
        Command::new("mke2fs").args(["-q", "-t", "ext4", "-d"]).args([&files, &disk]).arg("300M"),
    );

    let boot = "root=/dev/vda rw console=ttyS0 quiet panic=-1 systemd.mask=serial-getty@ttyS0.service \
                systemd.run=\"/bin/sh -c 'mount /dev/vdb /mnt && /mnt/in-machine >/dev/ttyS0 2>&1'\" \
                systemd.run_success_action=poweroff-force systemd.run_failure_action=poweroff-force";
    let machine = "15m qemu-system-x86_64 -accel tcg -m 1G -smp 2 -nic none -nographic -no-reboot \
                   -kernel kernel -initrd initrd -snapshot -drive file=disk,if=virtio,format=raw";
    let mut qemu = Command::new("timeout");
    qemu.args(machine.split_whitespace()).args(["-append", boot]).stdin(Stdio::null());
    qemu.arg("-drive").arg(format!("file={},if=virtio,format=raw", disk.display()));
    let console = succeed(qemu.current_dir(env::var_os("SYSTEMD_MACHINE").expect("use tests/run")));
    assert_has(&console, &["every check holds"]);
}
