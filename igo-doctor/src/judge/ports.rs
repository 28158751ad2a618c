//! Whether traffic is sent to where the app listens.

use std::net::IpAddr;

use super::{Effective, Judge};
use crate::{
    finding::{Finding, Verdict},
    model::{Doubt, Manager, Route, Value},
    source::Place,
};

const RULE: &str = "port";

impl Judge<'_> {
    pub(super) fn routes(&mut self, settings: &Effective) {
        for route in &self.deployment.routes {
            if route.section == "http" && !self.serves_http() {
                continue;
            }
            let is_reached = self.route(route, settings)
                || route.targets.is_empty() && route.other_listener.is_none();
            if is_reached
                && route.section == "http"
                && !matches!(self.deployment.manager, Manager::Image { .. })
            {
                self.reachable(&self.deployment.place, "http", settings);
            }
        }
    }

    /// Checks the route's ports, and returns whether the route is meant for the app.
    fn route(&mut self, route: &Route, settings: &Effective) -> bool {
        let Route { verb, section, other_listener, .. } = route;
        let what = format!("whether {verb} {section}.port");
        let admin = settings.port("admin").ok().flatten().filter(|_| *section == "http");
        let is_admin = |target: &&Value<u16>| admin.is_some() && target.known() == admin.as_ref();
        let mut targets: Vec<_> =
            route.targets.iter().filter(|it| !it.is_absent() && !is_admin(it)).collect();
        if *section == "http" {
            targets.retain(|target| !self.leads_to_a_named_server(route, target, settings));
        }
        let Some(first) = targets.first() else { return false };
        let listening = match settings.port(section) {
            Ok(Some(port)) => port,
            Ok(None) => return false,
            Err(doubt) => {
                self.not_checked(RULE, &what, &doubt);
                return false;
            }
        };
        if let Some(Value::Known(_, origin)) =
            targets.iter().find(|it| it.known() == Some(&listening))
        {
            self.sound(RULE, &origin.place, format!("{verb} {section}.port"));
            return true;
        }
        let unknown = targets
            .iter()
            .find_map(|it| if let Value::Unknown(doubt) = it { Some(doubt) } else { None });
        let Value::Known(port, origin) = first else {
            unknown.into_iter().for_each(|doubt| self.not_checked(RULE, &what, doubt));
            return false;
        };
        let other_listener =
            other_listener.filter(|_| *port != 0).map(|reason| Doubt::new(&origin.place, reason));
        if let Some(doubt) = unknown.or(other_listener.as_ref()).or(settings.secrets()) {
            self.not_checked(RULE, &what, doubt);
            return false;
        }
        let (what, fix) = match port {
            0 => (format!("{verb} a port that no container declares"), None),
            _ => (
                format!("{verb} {port}, and {section}.port is {listening}"),
                origin.replace(listening),
            ),
        };
        let finding = Finding::new(Verdict::Wrong, RULE, &origin.place, what)
            .because("Every request to it would be refused.");
        self.findings.push(finding.fixed_by(fix.filter(|_| targets.len() == 1)));
        true
    }

    fn leads_to_a_named_server(
        &mut self,
        route: &Route,
        target: &Value<u16>,
        settings: &Effective,
    ) -> bool {
        let Value::Known(port, origin) = target else { return false };
        let mut named = settings.named_servers().into_iter();
        let Some(section) = named.find(|it| settings.port(it).ok() == Some(Some(*port))) else {
            return false;
        };
        self.sound(RULE, &origin.place, format!("{} {section}.port", route.verb));
        if !matches!(self.deployment.manager, Manager::Image { .. }) {
            self.reachable(&self.deployment.place, &section, settings);
        }
        true
    }

    /// In a container, a loopback address cannot be reached from outside.
    pub(super) fn reachable(&mut self, place: &Place, section: &str, settings: &Effective) {
        match settings.of_server(section, "host") {
            Err(doubt) => {
                self.not_checked("host", &format!("whether {section}.host can be reached"), &doubt)
            }
            Ok(host)
                if host == "localhost"
                    || host
                        .trim_matches(['[', ']'])
                        .parse()
                        .is_ok_and(|ip: IpAddr| ip.is_loopback()) =>
            {
                let why = "Nothing outside the container can reach it. Set it to 0.0.0.0.";
                self.say(Verdict::Wrong, "host", place, format!("{section}.host is {host}"), why);
            }
            Ok(_) => self.sound("host", place, format!("{section}.host can be reached")),
        }
    }
}
