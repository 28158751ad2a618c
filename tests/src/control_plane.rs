//! A real control plane of Kubernetes, on loopback.

use std::{fs, net::SocketAddr, path::Path, process::Command};

use serde_json::json;
use tempfile::TempDir;

use crate::{Certificates, Process, eventually, free_address, succeed};

/// etcd and an API server, with the namespace `shop` at the restricted level.
///
/// Its folder has [`Certificates`]. The API server reaches a kubelet by the node's name, and shows
/// it `server.crt`.
#[derive(Debug)]
pub struct ControlPlane {
    processes: Vec<Process>,
    /// Where the API server listens.
    pub address: SocketAddr,
    folder: TempDir,
}

impl ControlPlane {
    /// Starts one without controllers.
    pub fn start() -> Self {
        let [store, peers, address] = [(); 3].map(|()| free_address());
        let mut plane = Self { processes: Vec::new(), address, folder: TempDir::new().unwrap() };
        Certificates::write(plane.folder());
        plane.write("tokens", "token,tester,1,system:masters\n");
        plane.write("kubeconfig", &plane.kubeconfig(address));

        let etcd = format!(
            "--unsafe-no-fsync --listen-client-urls=http://{store} \
             --advertise-client-urls=http://{store} --listen-peer-urls=http://{peers}"
        );
        plane.run("etcd", &etcd);
        // The request timeout lets a watch last as long as any test.
        let server = format!(
            "--etcd-servers=http://{store} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 \
             --secure-port={} --endpoint-reconciler-type=none --cert-dir=own --token-auth-file=tokens \
             --service-account-issuer=test --service-account-key-file=server.crt \
             --service-account-signing-key-file=server.key --service-cluster-ip-range=10.0.0.0/24 \
             --kubelet-client-certificate=server.crt --kubelet-client-key=server.key \
             --kubelet-preferred-address-types=Hostname --min-request-timeout=10800",
            address.port()
        );
        plane.run("kube-apiserver", &server);
        eventually("it is ready", || plane.can("get --raw /readyz"));
        succeed(&mut plane.kubectl("create namespace shop"));
        let levels =
            ["enforce", "warn"].map(|mode| format!("pod-security.kubernetes.io/{mode}=restricted"));
        succeed(plane.kubectl("label namespace shop").args(levels));
        plane
    }

    /// Starts the controller manager, with these flags besides.
    pub fn start_controllers(&mut self, flags: &str) {
        self.run_component("kube-controller-manager", flags);
        eventually("pods can be made", || self.can("get serviceaccount default"));
    }

    /// Starts the scheduler.
    pub fn start_scheduler(&mut self) {
        self.run_component("kube-scheduler", "");
    }

    /// The text of a kubeconfig for a client that reaches the API server at `address`.
    pub fn kubeconfig(&self, address: SocketAddr) -> String {
        let server =
            json!({ "server": format!("https://{address}"), "insecure-skip-tls-verify": true });
        let context = json!({ "cluster": "test", "user": "test", "namespace": "shop" });
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "contexts": [{ "name": "test", "context": context }],
            "clusters": [{ "name": "test", "cluster": server }],
            "users": [{ "name": "test", "user": { "token": "token" } }],
        });
        kubeconfig.to_string()
    }

    /// A kubectl for this cluster, which runs in its folder.
    pub fn kubectl(&self, words: &str) -> Command {
        self.command("kubectl", words)
    }

    /// Whether kubectl succeeds with these words.
    pub fn can(&self, words: &str) -> bool {
        self.kubectl(words).output().unwrap().status.success()
    }

    /// A shell that runs the commands at the top of the `deploy/migrate.yaml` of `project`.
    pub fn migrate_as_documented(&self, project: &Path) -> Command {
        let job = fs::read_to_string(project.join("deploy/migrate.yaml")).unwrap();
        let commands: Vec<_> = job.lines().filter_map(|line| line.strip_prefix("#   ")).collect();
        let mut shell = self.command("sh", "-ec");
        shell.arg(commands.join("\n")).current_dir(project);
        shell
    }

    /// Its folder.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Reads a file in its folder.
    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.folder().join(file)).unwrap()
    }

    /// Writes a file in its folder.
    pub fn write(&self, file: &str, text: &str) {
        let file = self.folder().join(file);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text).unwrap();
    }

    fn run_component(&mut self, program: &str, flags: &str) {
        let common = "--kubeconfig=kubeconfig --secure-port=0 --leader-elect=false";
        self.run(program, &format!("{common} {flags}"));
    }

    fn run(&mut self, program: &str, words: &str) {
        let process = Process::spawn(&mut self.command(program, words));
        self.processes.push(process);
    }

    fn command(&self, program: &str, words: &str) -> Command {
        let folder = self.folder();
        let mut command = ending_with_this_thread(program);
        command.args(words.split_whitespace()).current_dir(folder);
        command.env("HOME", folder).env("KUBECONFIG", folder.join("kubeconfig"));
        command
    }
}

/// A command whose process is killed when the thread that starts it ends, even after Ctrl-C.
pub fn ending_with_this_thread(program: &str) -> Command {
    let mut command = Command::new("setpriv");
    command.args(["--pdeathsig", "KILL", program]);
    command
}
