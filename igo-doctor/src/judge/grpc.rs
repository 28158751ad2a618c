//! Whether the app serves the health service that a gRPC probe calls.

use super::{Effective, Judge};
use crate::{
    finding::Finding,
    model::{Doubt, Probe, Value},
};

const RULE: &str = "probe";

impl Judge<'_> {
    /// `section` is that of the server which the probe asks. `service` is the name that it asks for.
    pub(super) fn grpc_probe(
        &mut self,
        probe: &Probe,
        service: &Value<String>,
        section: &str,
        settings: &Effective,
    ) {
        let name = probe.kind.name();
        let uses_grpc = self.code_has_word(&["grpc_health", "tonic", "tonic_health", "grpc"]);
        if section == "admin" || !uses_grpc {
            let what =
                format!("{name} calls gRPC's health service, which {section}.port does not serve");
            let why = "The probe could never pass. Ask by HTTP, or serve `grpc_health` on the port \
                       that takes the traffic.";
            self.report(Finding::wrong(RULE, &probe.place, what).because(why));
            return;
        }
        let is_listed = match service {
            Value::Known(service, _) => service.is_empty() || self.code_has_string(service),
            Value::Absent => true,
            Value::Unknown(_) => false,
        };
        let reason = if !self.code_has_word(&["grpc_health"]) {
            "the app does not call `grpc_health`"
        } else if !settings.named_servers().is_empty() {
            "only the code says which server has `grpc_health`"
        } else if !is_listed {
            "the name of this service was not found in the app's source"
        } else {
            self.sound(RULE, &probe.place, format!("{name} calls igo's own health service"));
            return;
        };
        self.not_checked(RULE, &format!("what {name} gets"), &Doubt::new(&probe.place, reason));
    }
}
