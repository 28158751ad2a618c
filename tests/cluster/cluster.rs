//! The control plane, its node and the database, with the shop's images on the node.

use std::{
    net::SocketAddr,
    thread,
    time::{Duration, Instant},
};

use igo_tests::{ControlPlane, Postgres, Process, succeed};

use crate::{
    node::{self, Node},
    shop::Shop,
};

/// How long the emulated node may take over anything.
const PATIENCE: Duration = Duration::from_secs(600);

pub(crate) struct Cluster {
    pub(crate) node: Node,
    pub(crate) plane: ControlPlane,
    pub(crate) postgres: Postgres,
    pub(crate) shop: Shop,
}

/// A pod's port on loopback, until this is dropped.
pub(crate) struct Forward {
    pub(crate) address: SocketAddr,
    _kubectl: Process,
}

impl Cluster {
    pub(crate) fn start() -> Self {
        println!("building the project");
        let shop = Shop::build();
        println!("starting the cluster");
        let postgres = Postgres::start();
        let mut plane = ControlPlane::start();
        let node = Node::boot(&plane, &postgres, &shop.images);
        // An emulated node may be late with a heartbeat. The folder keeps the plugins out of /usr.
        plane.start_controllers("--node-monitor-grace-period=10m --flex-volume-plugin-dir=plugins");
        plane.start_scheduler();
        wait_until("the node is ready", || {
            node.assert_running();
            plane.can("wait nodes --all --for=condition=Ready")
        });
        Self { node, plane, postgres, shop }
    }

    /// Leaves an empty database, and a namespace with nothing but the Secret that has its URL.
    pub(crate) fn clear(&self) {
        self.node.resume_kube_proxy();
        self.kubectl("delete deployments,jobs,services,poddisruptionbudgets,secrets,events --all");
        self.kubectl("delete pods --all --grace-period=1");
        wait_until("the pods are gone", || self.kubectl("get pods -o name").is_empty());
        self.postgres.sql("drop schema if exists public, graphile_worker cascade");
        self.postgres.sql("create schema public");
        let url = Postgres::url_at(node::POSTGRES);
        self.kubectl(&format!("create secret generic shop --from-literal=DATABASE_URL={url}"));
    }

    /// Runs kubectl, which must succeed, and gives its output.
    #[track_caller]
    pub(crate) fn kubectl(&self, words: &str) -> String {
        succeed(&mut self.plane.kubectl(words))
    }

    /// Runs kubectl, which must fail, and gives its complaint.
    #[track_caller]
    pub(crate) fn refusal(&self, words: &str) -> String {
        let output = self.plane.kubectl(words).output().unwrap();
        assert!(!output.status.success(), "kubectl {words} succeeded");
        String::from_utf8(output.stderr).unwrap()
    }

    pub(crate) fn apply(&self, manifest: &str) {
        self.plane.write("applied.yaml", manifest);
        self.kubectl("apply -f applied.yaml");
    }

    pub(crate) fn forward(&self, pod: &str, port: u16) -> Forward {
        let words = format!("port-forward --address=127.0.0.1 {pod} :{port}");
        let kubectl = Process::spawn(&mut self.plane.kubectl(&words));
        let line = kubectl.wait_for("Forwarding from ");
        let (address, _) = line.split_once(" -> ").unwrap();
        Forward { address: address.parse().unwrap(), _kubectl: kubectl }
    }

    /// What helps to explain a failed trial.
    pub(crate) fn state(&self) -> String {
        self.kubectl("get pods,jobs") + &self.kubectl("events --types=Warning")
    }
}

/// Like [`igo_tests::eventually`], at the pace of an emulated node.
#[track_caller]
pub(crate) fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
        thread::sleep(Duration::from_secs(1));
    }
}
