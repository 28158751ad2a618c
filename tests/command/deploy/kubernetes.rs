//! A real API server, with no cluster behind it.

use std::fs;

use igo_tests::{Certificates, Process, assert_has, eventually, free_address, succeed};
use tempfile::TempDir;

use crate::workshop::Workshop;

#[test]
#[ignore = "needs kube-apiserver, kubectl and etcd: use tests/run --deploy"]
fn the_api_server_accepts_the_manifests_at_the_restricted_level() {
    let workshop = Workshop::enter();
    let folder = TempDir::new().unwrap();
    let command = |program: &str, words: &str| {
        let mut command = workshop.command(program, words);
        command.current_dir(&folder).env("HOME", folder.path()).env_remove("KUBECONFIG");
        command
    };
    Certificates::write(folder.path());
    fs::write(folder.path().join("tokens"), "token,tester,1,system:masters\n").unwrap();

    let [store, peers, api] = [(); 3].map(|()| free_address());
    let etcd = format!(
        "--unsafe-no-fsync --listen-client-urls=http://{store} \
         --advertise-client-urls=http://{store} --listen-peer-urls=http://{peers}"
    );
    let _etcd = Process::spawn(&mut command("etcd", &etcd));
    let server = format!(
        "--etcd-servers=http://{store} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 \
         --secure-port={} --endpoint-reconciler-type=none --cert-dir=own --token-auth-file=tokens \
         --service-account-issuer=test --service-account-key-file=server.crt \
         --service-account-signing-key-file=server.key --service-cluster-ip-range=10.0.0.0/24",
        api.port()
    );
    let _server = Process::spawn(&mut command("kube-apiserver", &server));
    let kubectl = |words: &str| {
        let access = format!("--server=https://{api} --token=token --insecure-skip-tls-verify");
        command("kubectl", &format!("{access} --namespace=shop {words}"))
    };
    eventually("it is ready", || kubectl("get --raw /readyz").output().unwrap().status.success());
    succeed(&mut kubectl("create namespace shop"));
    let levels =
        ["enforce", "warn"].map(|mode| format!("pod-security.kubernetes.io/{mode}=restricted"));
    succeed(kubectl("label namespace shop").args(levels));

    succeed(workshop.igo("new my_shop --features db").current_dir(&folder));
    let apply = "apply --dry-run=server --validate=strict --warnings-as-errors -f my_shop/deploy";
    let accepted = succeed(&mut kubectl(apply));
    assert_has(&accepted, &["deployment", "service/my-shop", "poddisruptionbudget", "job"]);

    let file = folder.path().join("my_shop/deploy/kubernetes.yaml");
    let lax = fs::read_to_string(&file).unwrap().replace("Escalation: false", "Escalation: true");
    fs::write(file, lax).unwrap();
    assert_has(&Process::spawn(&mut kubectl(apply)).expect_exit(1), &["violate PodSecurity"]);
}
