//! Checks the port, scheme and path of each probe.

use super::{Effective, Judge, ports::Server};
use crate::{
    finding::Finding,
    model::{Doubt, Field, Manager, Probe, ProbeKind, Request, UNDECLARED_PORT, Value},
};

const RULE: &str = "probe";
const READY_PATH: &str = "ready_path";
const LIVE_PATH: &str = "live_path";
/// The keys of every path on which igo answers a probe.
const PATH_KEYS: [&str; 3] = [READY_PATH, LIVE_PATH, "health_path"];

impl Judge<'_> {
    pub(super) fn probes(&mut self, settings: &Effective) {
        let deployment = self.deployment;
        for probe in &deployment.probes {
            if let Some(section) = self.probe_port(probe, settings) {
                self.probe_request(probe, &section, settings);
            }
        }
        if !matches!(deployment.manager, Manager::Kubernetes(_)) || !self.serves_http() {
            return;
        }
        let holds_traffic_back =
            |probe: &Probe| matches!(probe.kind, ProbeKind::Startup | ProbeKind::Readiness);
        if !deployment.probes.iter().any(holds_traffic_back) {
            let what = "there is no readinessProbe";
            let why = "Requests would be sent to a pod that is still starting.";
            self.report(Finding::wrong(RULE, &deployment.place, what).because(why));
        }
        self.delay(settings);
    }

    /// Checks the probe's port, and returns the settings section of the server that listens there.
    fn probe_port(&mut self, probe: &Probe, settings: &Effective) -> Option<String> {
        let name = probe.kind.name();
        let (asked, origin) = match &probe.port {
            Value::Known(port, origin) => (*port, origin),
            Value::Absent => return None,
            Value::Unknown(doubt) => {
                self.not_checked(RULE, name, doubt);
                return None;
            }
        };
        let (servers, _) = self.servers(settings);
        if let Some(Server { section, .. }) = servers.iter().find(|server| server.port == asked) {
            self.sound(RULE, &origin.place, format!("{name} asks on {section}.port"));
            if !probe.is_local() {
                self.reachable(section, settings);
            }
            return Some(section.clone());
        }
        let Value::Known(written, in_probe) = &probe.written else { return None };
        let is_declared = asked != UNDECLARED_PORT;
        // A port that is named after its section (`http`, `admin`) is already checked as a route.
        if is_declared && servers.iter().any(|server| server.section == *written) {
            return None;
        }
        if is_declared
            && let Some(doubt) =
                self.other_use_of(asked, probe.other_listener, &origin.place, settings)
        {
            self.not_checked(RULE, &format!("whether {name} asks on the app's port"), &doubt);
            return None;
        }
        let (why, fix) = match servers.first() {
            Some(server) => {
                let fix = match probe.port_names.iter().find(|(_, port)| *port == server.port) {
                    Some((name, _)) => in_probe.replace(name),
                    None => origin.replace(server.port),
                };
                ("The probe could never pass.", fix)
            }
            None => ("A worker is probed on its admin port: set IGO_ADMIN__PORT.", None),
        };
        let what = format!("{name} asks on port {written}, where nothing listens");
        let place = fix.as_ref().map_or(&origin.place, |fix| &fix.place);
        let finding = Finding::wrong(RULE, place, what).because(why);
        self.report(finding.fixed_by(fix));
        None
    }

    /// Checks what the probe asks of the server that `section` describes.
    fn probe_request(&mut self, probe: &Probe, section: &str, settings: &Effective) {
        let name = probe.kind.name();
        let scheme = match &probe.request {
            Request::Connect => return,
            Request::Grpc { service } => {
                self.grpc_probe(probe, service, section, settings);
                None
            }
            Request::Http(request) => {
                if let Err(doubt) = self.probe_path(probe, &request.path, section, settings) {
                    self.not_checked(RULE, &format!("the path of {name}"), &doubt);
                }
                Some(&request.scheme)
            }
        };
        if let Err(doubt) = self.probe_scheme(probe, scheme, section, settings) {
            self.not_checked(RULE, &format!("the scheme of {name}"), &doubt);
        }
    }

    /// A gRPC probe has no `scheme`.
    fn probe_scheme(
        &mut self,
        probe: &Probe,
        scheme: Option<&Field<String>>,
        section: &str,
        settings: &Effective,
    ) -> Result<(), Doubt> {
        let name = probe.kind.name();
        if let Some(doubt) = scheme.and_then(|scheme| scheme.value.doubt()) {
            return Err(doubt.clone());
        }
        let has_tls = settings.has_tls(section, "cert")?;
        let speaks_tls = scheme.is_some_and(|scheme| scheme.value.is("HTTPS"));
        let place = scheme.and_then(|scheme| scheme.value.place()).unwrap_or(&probe.place);
        if settings.has_tls(section, "client_ca")? {
            // Only the kubelet is known to have no certificate.
            if probe.is_local() || probe.kind == ProbeKind::Proxy {
                return Err(Doubt::new(place, "it needs a client certificate"));
            }
            let what =
                format!("{name} has no client certificate, and {section}.tls.client_ca is set");
            let why = "The probe could never pass. Ask on the admin port.";
            self.report(Finding::wrong(RULE, place, what).because(why));
        } else if has_tls != speaks_tls {
            let (what, right) = if has_tls {
                (format!("{name} speaks no TLS, and {section}.tls is set"), "HTTPS")
            } else {
                (format!("{name} speaks TLS, and {section}.port does not"), "HTTP")
            };
            let why = if scheme.is_none() {
                "The probe could never pass. Ask by HTTP on the admin port.".to_owned()
            } else {
                format!("The probe could never pass. Its scheme must be {right}.")
            };
            let written = scheme.filter(|scheme| scheme.value.known().is_some());
            let fix = written.and_then(|scheme| scheme.set(right));
            self.report(Finding::wrong(RULE, place, what).because(why).fixed_by(fix));
        }
        Ok(())
    }

    fn probe_path(
        &mut self,
        probe: &Probe,
        path: &Field<String>,
        section: &str,
        settings: &Effective,
    ) -> Result<(), Doubt> {
        if let Some(doubt) = path.value.doubt() {
            return Err(doubt.clone());
        }
        let name = probe.kind.name();
        let place = path.value.place().unwrap_or(&probe.place);
        let asked = path.value.known().and_then(|path| path.split('?').next()).unwrap_or("/");
        let (keys, why) = expected_paths(probe.kind);
        let accepted = keys
            .iter()
            .map(|key| settings.of_server(section, key))
            .collect::<Result<Vec<_>, _>>()?;
        if accepted.contains(&asked) {
            self.sound(RULE, place, format!("{name} asks for igo's own probe"));
            if probe.kind == ProbeKind::Liveness && section == "http" {
                let what = "livenessProbe asks on the port that takes the traffic";
                let why = "At http.max_connections it gets a 503, so overload would restart the \
                           pod. Ask on the admin port.";
                self.report(Finding::note(RULE, &probe.place, what).because(why));
            }
            return Ok(());
        }

        let right = accepted[0];
        let is_igos = PATH_KEYS
            .iter()
            .any(|key| settings.of_server(section, key).is_ok_and(|path| path == asked));
        let is_own_route =
            !is_igos && section != "admin" && (right.is_empty() || self.code_has_string(asked));
        if is_own_route && (probe.kind != ProbeKind::Readiness || right.is_empty()) {
            let doubt = Doubt::new(place, "this is a route of the app's own");
            self.not_checked(RULE, &format!("what {name} gets"), &doubt);
        } else {
            let needs_no_quotes = !right.is_empty()
                && right.chars().all(|c| c.is_alphanumeric() || "/-_.".contains(c));
            let what = format!("{name} asks for {asked}, and http.{} is {right}", keys[0]);
            let fix = if needs_no_quotes && !is_own_route { path.set(right) } else { None };
            self.report(Finding::wrong(RULE, place, what).because(why).fixed_by(fix));
        }
        Ok(())
    }
}

/// Returns the keys of the paths that suit a kind of probe, with the best first, and the harm that
/// another path would do.
fn expected_paths(kind: ProbeKind) -> (&'static [&'static str], &'static str) {
    match kind {
        ProbeKind::Startup => (&PATH_KEYS, "The pod would never count as started."),
        ProbeKind::Container => (&PATH_KEYS, "The container would never count as healthy."),
        ProbeKind::Readiness | ProbeKind::Proxy => (
            &[READY_PATH],
            "Only that path fails as soon as a shutdown begins, and needs no database.",
        ),
        ProbeKind::Liveness => (&[LIVE_PATH], "A pod that is well could be restarted."),
    }
}
