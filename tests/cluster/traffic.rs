//! The load, which runs in a pod so that the Service routes it.

use std::{collections::BTreeSet, net::TcpStream};

use serde_json::json;

use crate::{
    cluster::{Cluster, wait_until},
    shop,
    tally::{self, Tally},
};

pub(crate) struct Traffic<'a> {
    cluster: &'a Cluster,
}

impl<'a> Traffic<'a> {
    pub(crate) fn start(cluster: &'a Cluster) -> Self {
        let service = cluster.kubectl("get service shop -o jsonpath={.spec.clusterIP}");
        let container = json!({
            "name": "load",
            "image": shop::LOAD,
            "env": [{ "name": "SERVICE", "value": format!("{service}:80") }],
            "resources": { "requests": { "cpu": "100m" } },
            "securityContext": {
                "allowPrivilegeEscalation": false,
                "capabilities": { "drop": ["ALL"] },
                "runAsNonRoot": true,
                "seccompProfile": { "type": "RuntimeDefault" },
            },
        });
        let pod = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": { "name": "load" },
            "spec": {
                "containers": [container],
                "automountServiceAccountToken": false,
                "restartPolicy": "Never",
            },
        });
        cluster.apply(&pod.to_string());
        cluster.kubectl("wait pod/load --for=condition=Ready --timeout=5m");
        Self { cluster }
    }

    /// Lets the requests in flight end, and prints what became of them all.
    pub(crate) fn finish(self) -> Tally {
        let forward = self.cluster.forward("load", tally::PORT);
        let connection = TcpStream::connect(forward.address).unwrap();
        let tally: Tally = serde_json::from_reader(connection).unwrap();

        let answered: usize = tally.clients.values().map(|count| count.answered).sum();
        let failed = tally.failures();
        println!("  {failed} of {} requests failed", answered + failed);
        for (kind, count) in &tally.clients {
            println!("    {kind}: {} answered, failed: {:?}", count.answered, count.failed);
            assert!(count.answered > 0);
        }
        tally
    }
}

impl Tally {
    pub(crate) fn failures(&self) -> usize {
        self.clients.values().flat_map(|count| count.failed.values()).sum()
    }

    /// Waits for the queue to empty, and asserts that each job that was accepted ran to its end.
    /// Gives how many did so only after a failed attempt, or more than once.
    pub(crate) fn assert_no_job_is_lost(&self, cluster: &Cluster) -> usize {
        let postgres = &cluster.postgres;
        let queued = "select count(*) from graphile_worker.jobs where task_identifier = 'announce'";
        wait_until("the queue is empty", || postgres.sql(queued) == "0");

        let announced = postgres.sql("select note from announced");
        let announced: BTreeSet<i64> = announced.lines().map(|id| id.parse().unwrap()).collect();
        let lost: Vec<_> = self.notes.iter().filter(|id| !announced.contains(id)).collect();
        let repeated = "select note from announced group by note having sum(attempt) > 1";
        let repeated = postgres.sql(repeated).lines().count();
        println!("  {} of {} jobs were lost, {repeated} ran again", lost.len(), self.notes.len());
        assert!(lost.is_empty(), "these notes were never announced: {lost:?}");
        repeated
    }
}
