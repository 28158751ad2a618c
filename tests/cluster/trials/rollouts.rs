//! Rollouts under load, with igo as it is generated and with two controls that must lose requests.

use std::{thread, time::Duration};

use igo_tests::Process;

use crate::{
    cluster::{Cluster, wait_until},
    deployment::Deployment,
    shop::{AXUM, FIRST_RELEASE, SECOND_RELEASE, replace},
    traffic::Traffic,
};

const ROLLOUTS: usize = 20;
/// This is longer than the generated `shutdown.delay`, and shorter than its `max_delay`.
const ROUTING_LAG: Duration = Duration::from_secs(8);

pub(super) fn twenty_rollouts_lose_no_request_and_no_job(cluster: &Cluster) {
    let deployment = Deployment::on(cluster);
    deployment.release(FIRST_RELEASE);
    let exits = deployment.watch_exits();
    let traffic = Traffic::start(cluster);

    println!("  rollout 1, after a migration");
    deployment.release(SECOND_RELEASE);
    assert_eq!(deployment.images(), [SECOND_RELEASE; 3]);
    assert_eq!(cluster.postgres.sql("select bool_or(is_pinned) from notes"), "f");

    println!("  rollout 2, which is a rollback");
    deployment.roll_back();
    assert_eq!(deployment.images(), [FIRST_RELEASE; 3]);

    println!("  rollout 3, while kube-proxy is paused");
    restart_while_routing_lags(cluster, &deployment);

    println!("  an eviction");
    let evicted = &deployment.pods()[0];
    cluster.kubectl(&deployment.eviction_of(evicted));
    wait_until("the pod is gone", || !deployment.pods().contains(evicted));
    deployment.wait_for_rollout();

    for number in 4..=ROLLOUTS {
        println!("  rollout {number}");
        deployment.restart();
    }

    let tally = traffic.finish();
    let repeated_jobs = tally.assert_no_job_is_lost(cluster);
    assert_eq!(tally.failures(), 0, "{}", cluster.kubectl("logs --timestamps load"));
    assert_eq!(repeated_jobs, 0);
    let codes = exits.codes();
    assert_eq!(Vec::from_iter(codes.values()), [&0; 3 * ROLLOUTS + 1], "{codes:#?}");
}

/// The node goes on routing to the first pod that stops, for [`ROUTING_LAG`] after its signal.
fn restart_while_routing_lags(cluster: &Cluster, deployment: &Deployment) {
    cluster.node.pause_kube_proxy();
    cluster.kubectl("rollout restart deployment/shop");
    wait_until("a pod stops", || !deployment.stopping_pods().is_empty());
    let pod = &deployment.stopping_pods()[0];
    let log = Process::spawn(&mut cluster.plane.kubectl(&format!("logs --follow {pod}")));
    log.wait_for("signal_received");
    thread::sleep(ROUTING_LAG);
    let log_at_the_end_of_the_lag = log.log();
    cluster.node.resume_kube_proxy();

    // Had the pause held nothing up, the pod would have closed its port after the fixed delay.
    assert!(!log_at_the_end_of_the_lag.contains("server_closing"), "{log_at_the_end_of_the_lag}");
    log.wait_for("server_closing");
    deployment.wait_for_rollout();
}

pub(super) fn without_a_delay_a_rollout_loses_requests(cluster: &Cluster) {
    let manifest = cluster.shop.manifest("kubernetes.yaml", FIRST_RELEASE);
    let manifest = replace(&manifest, "IGO_SHUTDOWN__MAX_DELAY", "IGO_SHUTDOWN__DELAY");
    let manifest = replace(&manifest, "value: 15s", "value: 0s");
    Deployment::on(cluster).migrate(FIRST_RELEASE);
    assert_lag_loses_requests(cluster, &manifest);
}

pub(super) fn axum_with_its_graceful_shutdown_loses_requests(cluster: &Cluster) {
    assert_lag_loses_requests(cluster, &cluster.shop.manifest("kubernetes.yaml", AXUM));
}

/// Unless it is paused, this node's kube-proxy may reroute before kubelet has sent the signal.
fn assert_lag_loses_requests(cluster: &Cluster, manifest: &str) {
    let deployment = Deployment::on(cluster);
    cluster.apply(manifest);
    deployment.wait_for_rollout();
    let traffic = Traffic::start(cluster);
    let old_pods = deployment.pods();

    cluster.node.pause_kube_proxy();
    cluster.kubectl("rollout restart deployment/shop");
    wait_until("a pod stops or is gone", || {
        let pods = deployment.pods();
        !deployment.stopping_pods().is_empty() || old_pods.iter().any(|pod| !pods.contains(pod))
    });
    thread::sleep(ROUTING_LAG);
    cluster.node.resume_kube_proxy();
    deployment.wait_for_rollout();

    assert!(traffic.finish().failures() > 0, "this load shows no loss, so it proves nothing");
}
