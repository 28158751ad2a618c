//! Checks the port, scheme and path of each probe, and that a shutdown begins with a delay.

use std::fs;

use super::{Effective, Judge};
use crate::{
    finding::{Finding, Verdict},
    model::{Doubt, Field, Manager, Probe, ProbeKind, Value},
};

const RULE: &str = "probe";

impl Judge<'_> {
    pub(super) fn probes(&mut self, settings: &Effective) {
        let deployment = self.deployment;
        for probe in &deployment.probes {
            let Some(section) = self.probe_port(probe, settings) else { continue };
            if let Err(doubt) = self.probe_scheme(probe, &section, settings) {
                self.not_checked(RULE, &format!("the scheme of {}", probe.kind.key()), &doubt);
            }
            if let Some(path) = &probe.path {
                self.probe_path(probe, path, &section, settings);
            }
        }
        if !matches!(deployment.manager, Manager::Kubernetes) || !self.serves_http() {
            return;
        }
        if deployment.probes.iter().all(|probe| probe.kind == ProbeKind::Liveness) {
            let why = "Requests would be sent to a pod that is still starting.";
            self.say(Verdict::Wrong, RULE, &deployment.place, "there is no readinessProbe", why);
        }
        self.delay(settings);
    }

    /// Checks the probe's port, and returns the settings section of the server that listens there.
    fn probe_port(&mut self, probe: &Probe, settings: &Effective) -> Option<String> {
        let name = probe.kind.key();
        let sections = ["http", "admin"].into_iter().skip(usize::from(!self.serves_http()));
        let sections: Vec<_> = sections.map(String::from).chain(settings.named_servers()).collect();
        let ports: Vec<_> = sections.iter().map(|it| (it.as_str(), settings.port(it))).collect();
        let (asked, origin) = match &probe.port {
            Value::Known(port, origin) => (*port, origin),
            Value::Absent => return None,
            Value::Unknown(doubt) => {
                self.not_checked(RULE, name, doubt);
                return None;
            }
        };
        let mut listening = ports
            .iter()
            .filter_map(|(section, port)| Some((*section, *port.as_ref().ok()?.as_ref()?)));
        if let Some((section, _)) = listening.clone().find(|(_, port)| *port == asked) {
            self.sound(RULE, &origin.place, format!("{name} asks on {section}.port"));
            self.reachable(&self.deployment.place, section, settings);
            return Some(section.into());
        }
        // A port that is named after its section (`http`, `admin`) is already checked as a route.
        let Value::Known(written, in_probe) = &probe.written else { return None };
        if asked != 0 && listening.clone().any(|(section, _)| section == written) {
            return None;
        }
        let other_listener = probe
            .other_listener
            .filter(|_| asked != 0)
            .map(|reason| Doubt::new(&origin.place, reason));
        let unknown = ports.iter().find_map(|(_, port)| port.as_ref().err());
        if let Some(doubt) = unknown.or(other_listener.as_ref()).or(settings.secrets()) {
            self.not_checked(RULE, &format!("whether {name} asks on the app's port"), doubt);
            return None;
        }
        let (why, fix) = match listening.next() {
            Some((_, port)) => {
                let fix = match probe.port_names.iter().find(|(_, own)| *own == port) {
                    Some((name, _)) => in_probe.replace(name),
                    None => origin.replace(port),
                };
                ("The probe could never pass.", fix)
            }
            None => ("A worker is probed on its admin port: set IGO_ADMIN__PORT.", None),
        };
        let what = format!("{name} asks on port {written}, where nothing listens");
        let place = fix.as_ref().map_or(&origin.place, |fix| &fix.place);
        self.findings.push(
            Finding::new(Verdict::Wrong, RULE, place, what).because(why).fixed_by(fix.clone()),
        );
        None
    }

    fn probe_scheme(
        &mut self,
        probe: &Probe,
        section: &str,
        settings: &Effective,
    ) -> Result<(), Doubt> {
        let (name, scheme) = (probe.kind.key(), probe.scheme.as_ref());
        if scheme.is_none() && !probe.is_grpc {
            return Ok(());
        } else if let Some(Value::Unknown(doubt)) = scheme.map(|it| &it.value) {
            return Err(doubt.clone());
        }
        let (has_tls, speaks_tls) =
            (settings.has_tls(section, "cert")?, scheme.is_some_and(|it| it.value.is("HTTPS")));
        let place = scheme.and_then(|it| it.value.place()).unwrap_or(&probe.place);
        if settings.has_tls(section, "client_ca")? {
            let what =
                format!("{name} has no client certificate, and {section}.tls.client_ca is set");
            self.say(
                Verdict::Wrong,
                RULE,
                place,
                what,
                "The probe could never pass. Ask on the admin port.",
            );
        } else if has_tls != speaks_tls {
            let (what, right) = match has_tls {
                true => (format!("{name} speaks no TLS, and {section}.tls is set"), "HTTPS"),
                false => (format!("{name} speaks TLS, and {section}.port does not"), "HTTP"),
            };
            let why = match probe.is_grpc {
                true => "The probe could never pass. Ask by HTTP on the admin port.".to_owned(),
                false => format!("The probe could never pass. It needs `scheme: {right}`."),
            };
            let fix = scheme.filter(|it| it.value.known().is_some()).and_then(|it| it.set(right));
            self.findings
                .push(Finding::new(Verdict::Wrong, RULE, place, what).because(&why).fixed_by(fix));
        }
        Ok(())
    }

    fn probe_path(
        &mut self,
        probe: &Probe,
        path: &Field<String>,
        section: &str,
        settings: &Effective,
    ) {
        let (ready, live) = ("ready_path", "live_path");
        let (keys, why) = match probe.kind {
            ProbeKind::Startup => {
                (&[ready, live, "health_path"][..], "The pod would never count as started.")
            }
            ProbeKind::Readiness => (
                &[ready][..],
                "Only that path fails as soon as a shutdown begins, and needs no database.",
            ),
            ProbeKind::Liveness => (&[live][..], "A pod that is well could be restarted."),
        };
        let (name, place) = (probe.kind.key(), path.value.place().unwrap_or(&probe.place));
        let served =
            keys.iter().map(|key| settings.of_server(section, key)).collect::<Result<Vec<_>, _>>();
        let (asked, served) = match (&path.value, served) {
            (Value::Unknown(doubt), _) => {
                return self.not_checked(RULE, &format!("the path of {name}"), doubt);
            }
            (_, Err(doubt)) => {
                return self.not_checked(RULE, &format!("the path of {name}"), &doubt);
            }
            (asked, Ok(served)) => {
                (asked.known().and_then(|it| it.split('?').next()).unwrap_or("/"), served)
            }
        };
        let is_igos = [ready, live, "health_path"]
            .iter()
            .any(|key| settings.of_server(section, key).is_ok_and(|it| it == asked));
        let is_own_route =
            !is_igos && section != "admin" && (served[0].is_empty() || self.has_route(asked));
        if served.contains(&asked) {
            self.sound(RULE, place, format!("{name} asks for igo's own probe"));
            if probe.kind == ProbeKind::Liveness && section == "http" {
                let why = "At http.max_connections it gets a 503, so overload would restart the pod. Ask on the admin port.";
                self.say(
                    Verdict::Note,
                    RULE,
                    &probe.place,
                    "livenessProbe asks on the port that takes the traffic",
                    why,
                );
            }
        } else if is_own_route && (probe.kind != ProbeKind::Readiness || served[0].is_empty()) {
            self.not_checked(
                RULE,
                &format!("what {name} gets"),
                &Doubt::new(place, "this is a route of the app's own"),
            );
        } else {
            let is_plain = !served[0].is_empty()
                && served[0].chars().all(|c| c.is_alphanumeric() || "/-_.".contains(c));
            let what = format!("{name} asks for {asked}, and http.{} is {}", keys[0], served[0]);
            let fix = path.set(served[0]).filter(|_| is_plain && !is_own_route);
            self.findings
                .push(Finding::new(Verdict::Wrong, RULE, place, what).because(why).fixed_by(fix));
        }
    }

    /// Whether `path` appears as a string literal in the app's source.
    fn has_route(&self, path: &str) -> bool {
        let mut code = self
            .files
            .iter()
            .filter(|it| it.extension().is_some_and(|it| it == "rs") && !it.starts_with("tests"));
        code.any(|file| {
            fs::read_to_string(self.project.root.join(file))
                .is_ok_and(|it| it.contains(&format!("\"{path}\"")))
        })
    }

    /// Checks that there is a delay. Kubernetes begins to remove a pod from routing when it sends
    /// the signal, not before, so requests still arrive after the signal.
    fn delay(&mut self, settings: &Effective) {
        let deployment = self.deployment;
        let hook = deployment.grace.as_ref().map(|grace| grace.spent.clone()).unwrap_or_default();
        let delay = match (settings.delay(), &hook) {
            (Err(doubt), _) => return self.not_checked("delay", "shutdown.delay", &doubt),
            (Ok(delay), Value::Unknown(doubt)) if delay.is_zero() => {
                return self.not_checked("delay", "the delay", doubt);
            }
            (Ok(delay), hook) => delay.saturating_add(hook.known().copied().unwrap_or_default()),
        };
        if delay.is_zero() {
            let why = "Requests would still be sent here after the port has closed. Set it to a few seconds.";
            return self.say(
                Verdict::Wrong,
                "delay",
                &deployment.place,
                "shutdown.delay is 0",
                why,
            );
        }
        self.sound(
            "delay",
            &deployment.place,
            "the app serves on while it is taken out of the Service",
        );
        for probe in deployment.probes.iter().filter(|probe| probe.kind == ProbeKind::Readiness) {
            if let Some(time) = probe.time_to_fail.filter(|time| *time >= delay) {
                let what =
                    format!("readinessProbe needs {time:?} to fail, and the delay is {delay:?}");
                let why = "A Service drops a terminating pod at once. This matters only to a load balancer that goes by the probe.";
                self.say(Verdict::Note, "delay", &probe.place, what, why);
            }
        }
    }
}
