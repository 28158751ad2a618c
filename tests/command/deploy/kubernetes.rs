//! A real control plane, with no node behind it. A test plays kubelet's part.

use std::{fs, process::Command, sync::MutexGuard};

use igo_tests::{Certificates, Process, assert_has, eventually, free_address, succeed};
use serde_json::json;
use tempfile::TempDir;

use crate::workshop::Workshop;

/// With the namespace `shop` at the restricted level, and the project `my_shop` in its folder.
struct ControlPlane {
    processes: Vec<Process>,
    folder: TempDir,
    workshop: MutexGuard<'static, Workshop>,
}

impl ControlPlane {
    fn start() -> Self {
        let workshop = Workshop::enter();
        let mut plane = Self { processes: Vec::new(), folder: TempDir::new().unwrap(), workshop };
        let [store, peers, api] = [(); 3].map(|()| free_address());
        Certificates::write(plane.folder.path());
        plane.write("tokens", "token,tester,1,system:masters\n");
        let server =
            json!({ "server": format!("https://{api}"), "insecure-skip-tls-verify": true });
        let context = json!({ "cluster": "test", "user": "test", "namespace": "shop" });
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "contexts": [{ "name": "test", "context": context }],
            "clusters": [{ "name": "test", "cluster": server }],
            "users": [{ "name": "test", "user": { "token": "token" } }],
        });
        plane.write("kubeconfig", &kubeconfig.to_string());

        let etcd = format!(
            "--unsafe-no-fsync --listen-client-urls=http://{store} \
             --advertise-client-urls=http://{store} --listen-peer-urls=http://{peers}"
        );
        plane.run("etcd", &etcd);
        let server = format!(
            "--etcd-servers=http://{store} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 \
             --secure-port={} --endpoint-reconciler-type=none --cert-dir=own --token-auth-file=tokens \
             --service-account-issuer=test --service-account-key-file=server.crt \
             --service-account-signing-key-file=server.key --service-cluster-ip-range=10.0.0.0/24",
            api.port()
        );
        plane.run("kube-apiserver", &server);
        eventually("it is ready", || plane.can("get --raw /readyz"));
        succeed(&mut plane.kubectl("create namespace shop"));
        let levels =
            ["enforce", "warn"].map(|mode| format!("pod-security.kubernetes.io/{mode}=restricted"));
        succeed(plane.kubectl("label namespace shop").args(levels));
        succeed(plane.workshop.igo("new my_shop --features db").current_dir(&plane.folder));
        plane
    }

    fn start_controllers(&mut self) {
        let words = "--kubeconfig=kubeconfig --secure-port=0 --leader-elect=false \
                     --controllers=job,serviceaccount,garbagecollector";
        self.run("kube-controller-manager", words);
        eventually("pods can be made", || self.can("get serviceaccount default"));
    }

    fn run(&mut self, program: &str, words: &str) {
        let process = Process::spawn(&mut self.command(program, words));
        self.processes.push(process);
    }

    fn command(&self, program: &str, words: &str) -> Command {
        let folder = self.folder.path();
        let mut command = self.workshop.command(program, words);
        command
            .current_dir(folder)
            .env("HOME", folder)
            .env("KUBECONFIG", folder.join("kubeconfig"));
        command
    }

    fn kubectl(&self, words: &str) -> Command {
        self.command("kubectl", words)
    }

    fn can(&self, words: &str) -> bool {
        self.kubectl(words).output().unwrap().status.success()
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.folder.path().join(file)).unwrap()
    }

    fn write(&self, file: &str, text: &str) {
        fs::write(self.folder.path().join(file), text).unwrap();
    }
}

#[test]
#[ignore = "needs kube-apiserver, kubectl and etcd: use tests/run --deploy"]
fn the_api_server_accepts_the_manifests_at_the_restricted_level() {
    let plane = ControlPlane::start();
    let apply = "apply --dry-run=server --validate=strict --warnings-as-errors -f my_shop/deploy";
    let accepted = succeed(&mut plane.kubectl(apply));
    assert_has(&accepted, &["deployment", "service/my-shop", "poddisruptionbudget", "job"]);

    let file = "my_shop/deploy/kubernetes.yaml";
    plane.write(file, &plane.read(file).replace("Escalation: false", "Escalation: true"));
    assert_has(&Process::spawn(&mut plane.kubectl(apply)).expect_exit(1), &["violate PodSecurity"]);
}

#[test]
#[ignore = "needs Kubernetes's control plane: use tests/run --deploy"]
fn the_documented_wait_ends_with_the_migration_job_and_tells_how_it_went() {
    let mut plane = ControlPlane::start();
    plane.start_controllers();
    let file = "my_shop/deploy/migrate.yaml";
    let job = plane.read(file);
    let commands: Vec<_> = job.lines().filter_map(|line| line.strip_prefix("#   ")).collect();
    let follow_the_comment = || {
        let mut shell = plane.command("sh", "-ec");
        Process::spawn(
            shell.arg(commands.join("\n")).current_dir(plane.folder.path().join("my_shop")),
        )
    };

    let mut waiting = follow_the_comment();
    let pod = || succeed(&mut plane.kubectl("get pods -o name"));
    eventually("the Job has a pod", || !pod().is_empty());
    let succeeded = r#"--subresource=status --type=merge -p {"status":{"phase":"Succeeded"}}"#;
    succeed(&mut plane.kubectl(&format!("patch {} {succeeded}", pod())));
    waiting.expect_exit(0);

    // No node starts this pod, so the deadline fails the Job.
    plane.write(file, &job.replace("activeDeadlineSeconds: 1800", "activeDeadlineSeconds: 2"));
    follow_the_comment().expect_exit(1);
    assert_has(&succeed(&mut plane.kubectl("describe job")), &["DeadlineExceeded"]);
}
