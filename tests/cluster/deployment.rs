//! What an operator does with the generated manifests.

use std::{collections::BTreeMap, process::Output};

use igo_tests::{Process, succeed};
use serde_json::json;

use crate::cluster::{Cluster, wait_until};

const PODS: &str = "pods --selector=app.kubernetes.io/name=shop";

pub(crate) struct Deployment<'a> {
    cluster: &'a Cluster,
}

/// Watches the pods, since a deleted pod takes its exit code with it.
pub(crate) struct Exits {
    kubectl: Process,
}

impl<'a> Deployment<'a> {
    pub(crate) fn on(cluster: &'a Cluster) -> Self {
        Self { cluster }
    }

    /// Migrates, and rolls the image out.
    pub(crate) fn release(&self, image: &str) {
        self.migrate(image);
        self.apply(image);
        self.wait_for_rollout();
    }

    pub(crate) fn migrate(&self, image: &str) {
        let output = self.try_to_migrate(image);
        assert!(output.status.success(), "{}", self.cluster.kubectl("logs job/shop-migrate"));
    }

    /// Runs the Job, and waits for it as its file says.
    pub(crate) fn try_to_migrate(&self, image: &str) -> Output {
        let Cluster { plane, shop, .. } = self.cluster;
        plane.write("deploy/migrate.yaml", &shop.manifest("migrate.yaml", image));
        plane.migrate_as_documented(plane.folder()).output().unwrap()
    }

    pub(crate) fn apply(&self, image: &str) {
        self.cluster.apply(&self.cluster.shop.manifest("kubernetes.yaml", image));
    }

    /// Replaces every pod with one of the same release.
    pub(crate) fn restart(&self) {
        self.cluster.kubectl("rollout restart deployment/shop");
        self.wait_for_rollout();
    }

    pub(crate) fn roll_back(&self) {
        self.cluster.kubectl("rollout undo deployment/shop");
        self.wait_for_rollout();
    }

    /// Waits until the new pods are available, and the old ones have exited.
    pub(crate) fn wait_for_rollout(&self) {
        succeed(&mut self.cluster.plane.kubectl("rollout status deployment/shop"));
        wait_until("the old pods are gone", || self.pods().len() == 3);
    }

    /// The words with which kubectl evicts a pod, as the drain of its node would.
    pub(crate) fn eviction_of(&self, pod: &str) -> String {
        let eviction =
            json!({ "apiVersion": "policy/v1", "kind": "Eviction", "metadata": { "name": pod } });
        self.cluster.plane.write("eviction.json", &eviction.to_string());
        format!("create --raw /api/v1/namespaces/shop/pods/{pod}/eviction -f eviction.json")
    }

    pub(crate) fn pods(&self) -> Vec<String> {
        self.of_each_pod(".metadata.name")
    }

    /// The pods that have been told to stop.
    pub(crate) fn stopping_pods(&self) -> Vec<String> {
        self.query("{.items[?(@.metadata.deletionTimestamp)].metadata.name}")
    }

    pub(crate) fn images(&self) -> Vec<String> {
        self.of_each_pod(".spec.containers[0].image")
    }

    pub(crate) fn restarts(&self, pod: &str) -> u32 {
        let path = "{.status.containerStatuses[0].restartCount}";
        let count = self.cluster.kubectl(&format!("get pod {pod} -o jsonpath={path}"));
        // A pod has no count until kubelet has seen it.
        count.parse().unwrap_or(0)
    }

    pub(crate) fn watch_exits(&self) -> Exits {
        let path = r#"{.metadata.name}={..state.terminated.exitCode}{"\n"}"#;
        let words = format!("get {PODS} --watch -o jsonpath={path}");
        Exits { kubectl: Process::spawn(&mut self.cluster.plane.kubectl(&words)) }
    }

    fn of_each_pod(&self, field: &str) -> Vec<String> {
        self.query(&format!("{{.items[*]{field}}}"))
    }

    fn query(&self, path: &str) -> Vec<String> {
        let values = self.cluster.kubectl(&format!("get {PODS} -o jsonpath={path}"));
        values.split_whitespace().map(str::to_owned).collect()
    }
}

impl Exits {
    /// The exit code of each pod that has exited. A failure counts, even if a restart follows it.
    pub(crate) fn codes(&self) -> BTreeMap<String, u8> {
        let mut codes = BTreeMap::new();
        for line in self.kubectl.log().lines() {
            let (pod, code) = line.split_once('=').expect(line);
            if let Ok(code) = code.parse() {
                let worst = codes.entry(pod.to_owned()).or_default();
                *worst = u8::max(*worst, code);
            }
        }
        codes
    }
}
