//! Whether traffic is sent to where the app listens.

use std::net::IpAddr;

use super::{Effective, Judge};
use crate::{
    finding::Finding,
    model::{Doubt, Manager, Route, UNDECLARED_PORT, Value},
};

const RULE: &str = "port";

impl Judge<'_> {
    pub(super) fn routes(&mut self, settings: &Effective) {
        for route in &self.deployment.routes {
            if route.section == "http" && !self.serves_http() {
                continue;
            }
            let names_no_port = route.targets.is_empty() && route.other_listener.is_none();
            let is_for_app = self.route(route, settings) || names_no_port;
            if is_for_app && route.section == "http" {
                self.reachable_by_route("http", settings);
            }
        }
    }

    /// Checks the route's ports, and returns whether the route is meant for the app.
    fn route(&mut self, route: &Route, settings: &Effective) -> bool {
        let Route { verb, section, other_listener, .. } = route;
        let what = format!("whether {verb} {section}.port");
        let mut targets: Vec<_> =
            route.targets.iter().filter(|target| !target.is_absent()).collect();
        if *section == "http" {
            if let Ok(Some(admin)) = settings.port("admin") {
                targets.retain(|target| target.known() != Some(&admin));
            }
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
            targets.iter().find(|target| target.known() == Some(&listening))
        {
            self.sound(RULE, &origin.place, format!("{verb} {section}.port"));
            return true;
        }
        let unknown = targets.iter().find_map(|target| target.doubt());
        let Value::Known(port, origin) = first else {
            if let Some(doubt) = unknown {
                self.not_checked(RULE, &what, doubt);
            }
            return false;
        };
        let is_declared = *port != UNDECLARED_PORT;
        let other_listener =
            other_listener.filter(|_| is_declared).map(|reason| Doubt::new(&origin.place, reason));
        if let Some(doubt) = unknown.or(other_listener.as_ref()).or(settings.secrets()) {
            self.not_checked(RULE, &what, doubt);
            return false;
        }
        let what = if is_declared {
            format!("{verb} {port}, and {section}.port is {listening}")
        } else {
            format!("{verb} a port that no container declares")
        };
        let why = "Every request to it would be refused.";
        let fix = if is_declared && targets.len() == 1 { origin.replace(listening) } else { None };
        self.report(Finding::wrong(RULE, &origin.place, what).because(why).fixed_by(fix));
        true
    }

    /// Whether `target` is the port of a named server, which is then checked.
    fn leads_to_a_named_server(
        &mut self,
        route: &Route,
        target: &Value<u16>,
        settings: &Effective,
    ) -> bool {
        let Value::Known(port, origin) = target else { return false };
        let mut named = settings.named_servers().into_iter();
        let Some(section) = named.find(|section| settings.port(section).ok() == Some(Some(*port)))
        else {
            return false;
        };
        self.sound(RULE, &origin.place, format!("{} {section}.port", route.verb));
        self.reachable_by_route(&section, settings);
        true
    }

    fn reachable_by_route(&mut self, section: &str, settings: &Effective) {
        // `EXPOSE` only documents a port, and sends no traffic.
        if !matches!(self.deployment.manager, Manager::Image { .. }) {
            self.reachable(section, settings);
        }
    }

    /// In a container, a loopback address cannot be reached from outside.
    pub(super) fn reachable(&mut self, section: &str, settings: &Effective) {
        let place = &self.deployment.place;
        match settings.of_server(section, "host") {
            Err(doubt) => {
                self.not_checked("host", &format!("whether {section}.host can be reached"), &doubt)
            }
            Ok(host) if is_loopback(host) => {
                let what = format!("{section}.host is {host}");
                let why = "Nothing outside the container can reach it. Set it to 0.0.0.0.";
                self.report(Finding::wrong("host", place, what).because(why));
            }
            Ok(_) => self.sound("host", place, format!("{section}.host can be reached")),
        }
    }
}

fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host == "localhost" || address.is_ok_and(|address| address.is_loopback())
}
