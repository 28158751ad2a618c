//! Checks the port, scheme and path of each probe, and that a shutdown begins with a delay.

use std::{fs, path::PathBuf};

use igo_project::rust;

use super::{Effective, Judge};
use crate::{
    finding::Finding,
    model::{Deployment, Doubt, Field, Manager, Probe, ProbeKind, UNDECLARED_PORT, Value},
};

const RULE: &str = "probe";
const READY_PATH: &str = "ready_path";
const LIVE_PATH: &str = "live_path";
/// The keys of every path on which igo answers a probe.
const PATH_KEYS: [&str; 3] = [READY_PATH, LIVE_PATH, "health_path"];

/// One of the app's servers, and the port on which it listens.
struct Server {
    /// Its section of the settings, such as `http`.
    section: String,
    port: u16,
}

impl Judge<'_> {
    pub(super) fn probes(&mut self, settings: &Effective) {
        let deployment = self.deployment;
        for probe in &deployment.probes {
            let Some(section) = self.probe_port(probe, settings) else { continue };
            if let Err(doubt) = self.probe_scheme(probe, &section, settings) {
                self.not_checked(RULE, &format!("the scheme of {}", probe.kind.key()), &doubt);
            }
            if let Some(path) = &probe.path
                && let Err(doubt) = self.probe_path(probe, path, &section, settings)
            {
                self.not_checked(RULE, &format!("the path of {}", probe.kind.key()), &doubt);
            }
        }
        if !matches!(deployment.manager, Manager::Kubernetes(_)) || !self.serves_http() {
            return;
        }
        if deployment.probes.iter().all(|probe| probe.kind == ProbeKind::Liveness) {
            let what = "there is no readinessProbe";
            let why = "Requests would be sent to a pod that is still starting.";
            self.report(Finding::wrong(RULE, &deployment.place, what).because(why));
        }
        self.delay(settings);
    }

    /// Returns the servers whose ports are known, and the first reason why another's is not.
    fn servers(&self, settings: &Effective) -> (Vec<Server>, Option<Doubt>) {
        let usual: &[&str] = if self.serves_http() { &["http", "admin"] } else { &["admin"] };
        let mut servers = Vec::new();
        let mut first_doubt = None;
        for section in usual.iter().map(ToString::to_string).chain(settings.named_servers()) {
            match settings.port(&section) {
                Ok(Some(port)) => servers.push(Server { section, port }),
                Ok(None) => {}
                Err(doubt) => first_doubt = first_doubt.or(Some(doubt)),
            }
        }
        (servers, first_doubt)
    }

    /// Checks the probe's port, and returns the settings section of the server that listens there.
    fn probe_port(&mut self, probe: &Probe, settings: &Effective) -> Option<String> {
        let name = probe.kind.key();
        let (asked, origin) = match &probe.port {
            Value::Known(port, origin) => (*port, origin),
            Value::Absent => return None,
            Value::Unknown(doubt) => {
                self.not_checked(RULE, name, doubt);
                return None;
            }
        };
        let (servers, unknown) = self.servers(settings);
        if let Some(Server { section, .. }) = servers.iter().find(|server| server.port == asked) {
            self.sound(RULE, &origin.place, format!("{name} asks on {section}.port"));
            self.reachable(section, settings);
            return Some(section.clone());
        }
        let Value::Known(written, in_probe) = &probe.written else { return None };
        let is_declared = asked != UNDECLARED_PORT;
        // A port that is named after its section (`http`, `admin`) is already checked as a route.
        if is_declared && servers.iter().any(|server| server.section == *written) {
            return None;
        }
        let other_listener = probe
            .other_listener
            .filter(|_| is_declared)
            .map(|reason| Doubt::new(&origin.place, reason));
        if let Some(doubt) = unknown.or(other_listener).as_ref().or(settings.secrets()) {
            self.not_checked(RULE, &format!("whether {name} asks on the app's port"), doubt);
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

    fn probe_scheme(
        &mut self,
        probe: &Probe,
        section: &str,
        settings: &Effective,
    ) -> Result<(), Doubt> {
        let name = probe.kind.key();
        let scheme = probe.scheme.as_ref();
        if scheme.is_none() && !probe.is_grpc {
            return Ok(());
        }
        if let Some(doubt) = scheme.and_then(|scheme| scheme.value.doubt()) {
            return Err(doubt.clone());
        }
        let has_tls = settings.has_tls(section, "cert")?;
        let speaks_tls = scheme.is_some_and(|scheme| scheme.value.is("HTTPS"));
        let place = scheme.and_then(|scheme| scheme.value.place()).unwrap_or(&probe.place);
        if settings.has_tls(section, "client_ca")? {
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
            let why = if probe.is_grpc {
                "The probe could never pass. Ask by HTTP on the admin port.".to_owned()
            } else {
                format!("The probe could never pass. It needs `scheme: {right}`.")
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
        let name = probe.kind.key();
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
            !is_igos && section != "admin" && (right.is_empty() || self.has_route(asked));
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

    /// Whether `path` appears as a string literal in the app's source.
    fn has_route(&self, path: &str) -> bool {
        let is_code =
            |file: &&PathBuf| file.extension() == Some("rs".as_ref()) && !file.starts_with("tests");
        let files = self.files.iter().filter(is_code);
        let mut sources =
            files.filter_map(|file| fs::read_to_string(self.project.root.join(file)).ok());
        sources.any(|source| rust::has_string(&source, path))
    }

    /// Checks that there is a delay. Kubernetes begins to remove a pod from routing when it sends
    /// the signal, not before, so requests still arrive after the signal.
    fn delay(&mut self, settings: &Effective) {
        const RULE: &str = "delay";
        let Deployment { place, grace, probes, .. } = self.deployment;
        let hook = grace.as_ref().map(|grace| grace.spent.clone()).unwrap_or_default();
        let delay = match settings.delay() {
            Ok(delay) => delay.saturating_add(hook.known().copied().unwrap_or_default()),
            Err(doubt) => {
                self.not_checked(RULE, "shutdown.delay", &doubt);
                return;
            }
        };
        if delay.is_zero() {
            let why = "Requests would still be sent here after the port has closed. Set it to a \
                       few seconds.";
            match hook.doubt() {
                Some(doubt) => self.not_checked(RULE, "the delay", doubt),
                None => {
                    self.report(Finding::wrong(RULE, place, "shutdown.delay is 0").because(why))
                }
            }
            return;
        }
        self.sound(RULE, place, "the app serves on while it is taken out of the Service");
        for probe in probes.iter().filter(|probe| probe.kind == ProbeKind::Readiness) {
            if let Some(time) = probe.time_to_fail.filter(|time| *time >= delay) {
                let what =
                    format!("readinessProbe needs {time:?} to fail, and the delay is {delay:?}");
                let why = "A Service drops a terminating pod at once. This matters only to a load \
                           balancer that goes by the probe.";
                self.report(Finding::note(RULE, &probe.place, what).because(why));
            }
        }
    }
}

/// Returns the keys of the paths that suit a kind of probe, with the best first, and the harm that
/// another path would do.
fn expected_paths(kind: ProbeKind) -> (&'static [&'static str], &'static str) {
    match kind {
        ProbeKind::Startup => (&PATH_KEYS, "The pod would never count as started."),
        ProbeKind::Readiness => (
            &[READY_PATH],
            "Only that path fails as soon as a shutdown begins, and needs no database.",
        ),
        ProbeKind::Liveness => (&[LIVE_PATH], "A pod that is well could be restarted."),
    }
}
