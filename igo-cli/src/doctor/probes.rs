//! A Kubernetes container's probes.

use std::time::Duration;

use super::{exam::Exam, yaml::Node};
use crate::settings::Settings;

const DEFAULT_PERIOD: u32 = 10;
const DEFAULT_FAILURES: u32 = 3;

pub(super) struct Probes<'a> {
    pub(super) container: Node<'a>,
    pub(super) settings: &'a Settings,
    pub(super) pre_stop: Duration,
}

impl Probes<'_> {
    pub(super) fn check(&self, exam: &mut Exam<'_>) {
        let (ready, live) = ("http.ready_path", "http.live_path");
        let mut probes_admin = None;
        for (name, paths, why) in [
            ("startupProbe", &[ready, live][..], "The pod would never count as started."),
            ("readinessProbe", &[ready], "Only that path fails as soon as a shutdown begins."),
            ("livenessProbe", &[live], "A pod that is well could be restarted."),
        ] {
            let Some(request) = self.container.get(&format!("{name}.httpGet")) else { continue };
            self.check_path(exam, name, request, paths, why);
            if self.check_port(exam, name, request) {
                probes_admin.get_or_insert(request.at());
            }
        }
        probes_admin.inspect(|at| exam.reachable(*at, self.settings, "admin"));

        match self.container.get("readinessProbe") {
            _ if !exam.serves_http() => {}
            Some(probe) => self.check_delay(exam, probe),
            None => {
                let why = "Requests would be sent to a pod that is still starting.";
                exam.problem(self.container.at(), "there is no readinessProbe".into(), why, None);
            }
        }
    }

    fn check_path(
        &self,
        exam: &mut Exam<'_>,
        name: &str,
        request: Node<'_>,
        keys: &[&str],
        why: &'static str,
    ) {
        let asked = request.text("path").unwrap_or("/".into());
        let asked = asked.split('?').next().unwrap_or_default();
        let served: Vec<_> = keys.iter().map(|key| self.settings.get(key)).collect();
        // With igo's own probe turned off, the app has one of its own.
        if !served.contains(&asked) && !served[0].is_empty() {
            let what = format!("{name} asks for {asked}, and {} is {}", keys[0], served[0]);
            let plain = served[0].chars().all(|c| c.is_alphanumeric() || "/-_.".contains(c));
            let path = if plain { served[0].to_owned() } else { format!("{:?}", served[0]) };
            exam.problem(request.place_of("path"), what, why, request.set("path", path));
        }
    }

    /// Tells whether the probe uses the admin port.
    fn check_port(&self, exam: &mut Exam<'_>, name: &str, request: Node<'_>) -> bool {
        let declared = |name: &str| {
            self.container.list("ports").find(|port| port.text("name").is_some_and(|n| n == name))
        };
        let port_of = |section: &str| self.settings.get(&format!("{section}.port"));
        let listening = ["http", "admin"].into_iter().skip(usize::from(!exam.serves_http()));
        let mut listening = listening.filter(|section| !port_of(section).is_empty());

        let asked = request.text("port").unwrap_or_default();
        let number = declared(&asked).and_then(|port| port.text("containerPort"));
        // A port that is named after its section is held to that section's number elsewhere.
        let reaches = |section: &&str| match &number {
            Some(number) => asked == *section || number == port_of(section),
            None => asked == port_of(section),
        };
        if let Some(section) = listening.clone().find(reaches) {
            return section == "admin";
        }
        let what = format!("{name} asks on port {asked}, where nothing listens");
        let (why, fix) = match listening.next() {
            Some(section) => {
                let port = if declared(section).is_some() { section } else { port_of(section) };
                ("The probe could never pass.", request.set("port", port))
            }
            None => ("A worker is probed on its admin port: set IGO_ADMIN__PORT.", None),
        };
        exam.problem(request.place_of("port"), what, why, fix);
        false
    }

    fn check_delay(&self, exam: &mut Exam<'_>, probe: Node<'_>) {
        let period = probe.number("periodSeconds").unwrap_or(DEFAULT_PERIOD);
        let failures = probe.number("failureThreshold").unwrap_or(DEFAULT_FAILURES);
        let time = |period: u32, failures| Duration::from_secs(period.into()) * failures;
        let delay = self.settings.delay + self.pre_stop;
        if time(period, failures) < delay {
            return;
        }
        // The gentlest change that fits: a shorter period first, and then fewer failures.
        let longest = period.min(delay.as_secs().try_into().unwrap_or(u32::MAX));
        let fitting = (1..=failures.min(60)).rev().find_map(|failures| {
            let period = (1..=longest).rev().find(|period| time(*period, failures) < delay)?;
            Some((period, failures))
        });
        let fix = fitting.and_then(|(new_period, new_failures)| {
            let mut edits = probe.set("periodSeconds", new_period)?;
            if new_failures != failures {
                edits.extend(probe.set("failureThreshold", new_failures)?);
            }
            Some(edits)
        });
        let what = format!(
            "readinessProbe needs {:?} to fail ({period}s × {failures}), and shutdown.delay is {:?}",
            time(period, failures),
            self.settings.delay
        );
        let why = "Requests would still be sent here after the port has closed. Raise the delay, or \
                   probe faster.";
        exam.problem(probe.place_of("periodSeconds"), what, why, fix);
    }
}
