//! A real control plane, with no node behind it. A test plays kubelet's part.

use igo_tests::{ControlPlane, Process, assert_has, eventually, succeed};

use crate::workshop::Workshop;

/// With the project `my_shop` in its folder.
fn control_plane(workshop: &Workshop) -> ControlPlane {
    let plane = ControlPlane::start();
    succeed(workshop.igo("new my_shop --features db").current_dir(plane.folder()));
    plane
}

#[test]
#[ignore = "needs kube-apiserver, kubectl and etcd: use tests/run --deploy"]
fn the_api_server_accepts_the_manifests_at_the_restricted_level() {
    let workshop = Workshop::enter();
    let plane = control_plane(&workshop);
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
    let workshop = Workshop::enter();
    let mut plane = control_plane(&workshop);
    plane.start_controllers("--controllers=job,serviceaccount,garbagecollector");
    let project = plane.folder().join("my_shop");
    let migrate = || Process::spawn(&mut plane.migrate_as_documented(&project));

    let mut waiting = migrate();
    let pod = || succeed(&mut plane.kubectl("get pods -o name"));
    eventually("the Job has a pod", || !pod().is_empty());
    let succeeded = r#"--subresource=status --type=merge -p {"status":{"phase":"Succeeded"}}"#;
    succeed(&mut plane.kubectl(&format!("patch {} {succeeded}", pod())));
    waiting.expect_exit(0);

    // No node starts this pod, so the deadline fails the Job.
    let file = "my_shop/deploy/migrate.yaml";
    let job = plane.read(file);
    plane.write(file, &job.replace("activeDeadlineSeconds: 1800", "activeDeadlineSeconds: 2"));
    migrate().expect_exit(1);
    assert_has(&succeed(&mut plane.kubectl("describe job")), &["DeadlineExceeded"]);
}
