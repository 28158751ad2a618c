//! Tells the app of the requests which show that a load balancer still routes here.

use igo_core::Stage;

use super::ServerState;
use crate::grpc;

pub(super) fn record_first_request(server: &ServerState, path: &str) {
    let is_delaying = server.app.stage() == Stage::Delaying;
    if is_delaying && !server.settings.is_admin_port && !is_probe(server, path) {
        server.app.record_traffic();
    }
}

fn is_probe(server: &ServerState, path: &str) -> bool {
    let settings = &server.settings;
    let probe_paths = [&settings.ready_path, &settings.live_path, &settings.health_path];
    probe_paths.iter().any(|probe| *probe == path) || grpc::is_health_check(path)
}
