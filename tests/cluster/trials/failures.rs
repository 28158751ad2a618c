//! What the generated manifests do when something is wrong.

use std::time::Instant;

use igo_tests::{Wire, assert_has};

use crate::{
    cluster::{Cluster, wait_until},
    deployment::Deployment,
    shop::{BAD_MIGRATION, CRASHING_RELEASE, FIRST_RELEASE},
    traffic::Traffic,
};

/// The bad pod gets requests while it is up, and its crashes may fail some of those.
pub(super) fn a_release_that_crashes_replaces_no_good_pod(cluster: &Cluster) {
    let deployment = Deployment::on(cluster);
    deployment.release(FIRST_RELEASE);
    let good_pods = deployment.pods();
    let traffic = Traffic::start(cluster);

    let began = Instant::now();
    deployment.apply(CRASHING_RELEASE);
    let complaint = cluster.refusal("rollout status deployment/shop --timeout=15m");
    assert_has(&complaint, &["exceeded its progress deadline"]);
    println!("  the rollout failed after {} s", began.elapsed().as_secs());

    let mut new_pods = deployment.pods();
    new_pods.retain(|pod| !good_pods.contains(pod));
    let [bad_pod] = &new_pods[..] else { panic!("the new pods are {new_pods:?}") };
    let description = cluster.kubectl(&format!("describe pod {bad_pod}"));
    assert_has(&description, &["Last State", "Message", "this release is bad"]);

    deployment.roll_back();
    assert_eq!(deployment.pods(), good_pods);
    traffic.finish().assert_no_job_is_lost(cluster);
}

pub(super) fn the_budget_lets_a_crashing_pod_be_evicted(cluster: &Cluster) {
    // Without the database's URL, every pod fails to start.
    cluster.kubectl("delete secret shop");
    let deployment = Deployment::on(cluster);
    deployment.apply(FIRST_RELEASE);
    wait_until("there are pods", || deployment.pods().len() == 3);
    let pod = &deployment.pods()[0];
    wait_until("the pod has crashed", || deployment.restarts(pod) > 0);
    let eviction = deployment.eviction_of(pod);

    let default_policy = r#"{"spec":{"unhealthyPodEvictionPolicy":null}}"#;
    cluster.kubectl(&format!("patch poddisruptionbudget shop --type=merge -p {default_policy}"));
    assert_has(&cluster.refusal(&eviction), &["would violate the pod's disruption budget"]);

    deployment.apply(FIRST_RELEASE);
    cluster.kubectl(&eviction);
    wait_until("the pod is gone", || !deployment.pods().contains(pod));
}

/// A handler blocks the runtime. kubelet gives up on probe after probe, and then stops the app.
pub(super) fn describing_a_pod_shows_what_was_stuck(cluster: &Cluster) {
    let deployment = Deployment::on(cluster);
    deployment.release(FIRST_RELEASE);
    let pod = &deployment.pods()[0];
    let forward = cluster.forward(pod, 3000);
    let _blocking = Wire::asking(forward.address, "GET /block");
    wait_until("the app has been restarted", || deployment.restarts(pod) > 0);

    let description = cluster.kubectl(&format!("describe pod {pod}"));
    let failure = r#""failure":"drain: work in flight ran out of time; cut http: GET /block, for"#;
    assert_has(&description, &["Last State", "Message", failure, "Exit Code:    1\n"]);
    // Kubernetes keeps only the end of the log. The count of cut requests comes before that.
    let log = cluster.kubectl(&format!("logs --previous {pod}"));
    assert_has(&log, &["ran out of time, with 1 unfinished", "connection(s) with 1 request(s)"]);
}

pub(super) fn the_wait_for_a_migration_ends_when_it_fails(cluster: &Cluster) {
    assert_migration_fails(cluster, BAD_MIGRATION, &["V3", "missing", "does not exist"]);
}

pub(super) fn the_wait_for_a_migration_ends_without_the_secret(cluster: &Cluster) {
    cluster.kubectl("delete secret shop");
    assert_migration_fails(cluster, FIRST_RELEASE, &["DATABASE_URL"]);
}

fn assert_migration_fails(cluster: &Cluster, image: &str, cause: &[&str]) {
    let began = Instant::now();
    let output = Deployment::on(cluster).try_to_migrate(image);
    println!("  the wait ended after {} s", began.elapsed().as_secs());
    assert!(!output.status.success());
    // The Job has run out of attempts, and has not sat out its deadline.
    assert_has(&cluster.kubectl("describe job shop-migrate"), &["BackoffLimitExceeded"]);
    assert_has(&cluster.kubectl("describe pods"), &[&["Message:"], cause].concat());
}
