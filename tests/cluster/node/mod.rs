//! The cluster's one node, which is a machine that QEMU emulates.
//!
//! kubelet, kube-proxy and containerd rewrite a machine's firewall and control groups, so they run
//! only in there. The files beside this one configure them, and `init` starts them.

use std::{
    env, fs,
    io::{BufRead, BufReader, Write},
    net::{IpAddr, Ipv4Addr, SocketAddr},
    os::unix::net::UnixStream,
    path::{Path, PathBuf},
    process::Command,
};

use igo_tests::{
    ControlPlane, PATIENCE, Postgres, Process, ending_with_this_thread, free_address, succeed,
};
use tempfile::TempDir;

/// Where the node and its pods find what runs outside the machine.
const OUTSIDE: IpAddr = IpAddr::V4(Ipv4Addr::new(10, 0, 2, 100));
const API_SERVER: SocketAddr = SocketAddr::new(OUTSIDE, 6443);
pub(crate) const POSTGRES: SocketAddr = SocketAddr::new(OUTSIDE, 5432);

/// Without `norandmaps`, QEMU would translate a program again for each process that runs it.
const KERNEL_ARGUMENTS: &str = "root=/dev/vda rw console=ttyS0 quiet panic=-1 net.ifnames=0 \
                                ipv6.disable=1 mitigations=off norandmaps \
                                init=/bin/sh -- -c \"mount -r /dev/vdb /mnt && exec /mnt/init\"";

pub(crate) struct Node {
    qemu: Process,
    folder: TempDir,
}

impl Node {
    /// Starts the machine, which loads the archive of `images` and then joins the cluster.
    pub(crate) fn boot(plane: &ControlPlane, postgres: &Postgres, images: &Path) -> Self {
        let folder = TempDir::new().unwrap();
        let kubelet_port = free_address().port();
        write_files_disk(folder.path(), plane, images, kubelet_port);

        let machine = PathBuf::from(env::var_os("NODE_MACHINE").expect("use tests/run --cluster"));
        let mut qemu = ending_with_this_thread("qemu-system-x86_64");
        let words = "-accel tcg -smp 1 -m 3G -nodefaults -display none -no-reboot -snapshot \
                     -serial stdio -serial unix:signals,server=on,wait=off \
                     -device virtio-rng-pci -device virtio-net-pci,netdev=only,romfile=";
        qemu.args(words.split_whitespace()).current_dir(&folder);
        qemu.arg("-kernel").arg(machine.join("kernel")).arg("-initrd").arg(machine.join("initrd"));
        qemu.args(["-append", KERNEL_ARGUMENTS]);
        for disk in [machine.join("disk"), folder.path().join("files.disk")] {
            qemu.arg("-drive").arg(format!("file={},if=virtio,format=raw", disk.display()));
        }
        qemu.arg("-netdev").arg(network(plane, postgres, kubelet_port));
        Self { qemu: Process::spawn(&mut qemu), folder }
    }

    #[track_caller]
    pub(crate) fn assert_running(&self) {
        let console = self.qemu.log();
        assert!(!console.contains("Kernel panic"), "the node has stopped:\n{console}");
    }

    /// Until it is resumed, the node routes a Service to the pods that the Service has now.
    pub(crate) fn pause_kube_proxy(&self) {
        self.signal_kube_proxy("STOP");
    }

    pub(crate) fn resume_kube_proxy(&self) {
        self.signal_kube_proxy("CONT");
    }

    fn signal_kube_proxy(&self, signal: &str) {
        let mut serial_port = UnixStream::connect(self.folder.path().join("signals")).unwrap();
        serial_port.set_read_timeout(Some(PATIENCE)).unwrap();
        writeln!(serial_port, "{signal}").unwrap();
        let answer = BufReader::new(serial_port).lines().next().unwrap().unwrap();
        assert_eq!(answer, "sent");
    }
}

/// Writes `files.disk`, which the machine mounts at `/mnt`.
fn write_files_disk(folder: &Path, plane: &ControlPlane, images: &Path, kubelet_port: u16) {
    let files = folder.join("files");
    let sources = concat!(env!("CARGO_MANIFEST_DIR"), "/cluster/node");
    succeed(Command::new("cp").arg("-R").arg(sources).arg(&files));
    fs::copy(images, files.join("images.tar")).unwrap();
    fs::write(files.join("ca.crt"), plane.read("ca.crt")).unwrap();
    fs::write(files.join("kubeconfig"), plane.kubeconfig(API_SERVER)).unwrap();
    let kubelet = format!("{}port: {kubelet_port}\n", include_str!("kubelet.yaml"));
    fs::write(files.join("kubelet.yaml"), kubelet).unwrap();
    let words = "-q -t ext4 -d files files.disk 300M";
    succeed(Command::new("mke2fs").args(words.split(' ')).current_dir(folder));
}

/// With `restrict=on`, only what is forwarded here gets in or out.
///
/// The API server reaches kubelet at the node's name, which is `localhost`, and at the port that
/// kubelet reports. So that port is the same on both sides.
fn network(plane: &ControlPlane, postgres: &Postgres, kubelet_port: u16) -> String {
    // QEMU's own forward to a TCP port carries a single connection, so each one gets a socat.
    let outward = |from: SocketAddr, to: SocketAddr| {
        format!("guestfwd=tcp:{from}-cmd:socat STDIO TCP:{to},,nodelay")
    };
    let options = [
        "user,id=only,restrict=on,ipv6=off".to_owned(),
        format!("hostfwd=tcp:127.0.0.1:{kubelet_port}-:{kubelet_port}"),
        outward(API_SERVER, plane.address),
        outward(POSTGRES, postgres.address),
    ];
    options.join(",")
}
