//! Whether traffic is sent to where the app listens.

use std::net::IpAddr;

use super::{Effective, Judge};
use crate::{
    finding::Finding,
    model::{Doubt, Origin, Route, RouteKind, UNDECLARED_PORT, Value},
    source::Place,
};

const RULE: &str = "port";

/// One of the app's servers, and the port on which it listens.
pub(super) struct Server {
    /// Its section of the settings, such as `http`.
    pub(super) section: String,
    pub(super) port: u16,
}

impl Judge<'_> {
    pub(super) fn routes(&mut self, settings: &Effective) {
        for route in &self.deployment.routes {
            self.route(route, settings);
        }
    }

    /// Returns the servers whose ports are known, and the first reason why another's is not.
    pub(super) fn servers(&self, settings: &Effective) -> (Vec<Server>, Option<Doubt>) {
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

    fn route(&mut self, route: &Route, settings: &Effective) {
        let Route { verb, section, .. } = route;
        let is_traffic = route.kind == RouteKind::Traffic;
        let (mut servers, _) = self.servers(settings);
        servers.retain(|server| *section == "http" || server.section == *section);
        let mut reaches_its_server = false;
        let mut strays = Vec::new();
        for target in route.targets.iter().filter(|target| !target.is_absent()) {
            let server = servers.iter().find(|server| Some(&server.port) == target.known());
            let Some((server, place)) = server.zip(target.place()) else {
                strays.push(target);
                continue;
            };
            self.sound(RULE, place, format!("{verb} {}.port", server.section));
            reaches_its_server |= server.section == *section;
            if is_traffic {
                self.reachable(&server.section, settings);
            }
        }

        // A worker may keep its routes, for the day when it serves HTTP.
        if *section == "http" && !self.serves_http() {
            return;
        }
        if is_traffic && route.targets.is_empty() && route.other_listener.is_none() {
            self.reachable(section, settings);
        }
        if reaches_its_server && !is_traffic {
            return;
        }
        let has_one_right_value = strays.len() == 1 && !reaches_its_server;
        for stray in strays {
            match stray {
                Value::Known(port, origin) => {
                    self.stray(route, *port, origin, has_one_right_value, settings)
                }
                Value::Unknown(doubt) => self.doubt_route(route, doubt),
                Value::Absent => {}
            }
        }
    }

    /// Reports a port of `route` on which none of the app's servers is known to listen.
    fn stray(
        &mut self,
        route: &Route,
        port: u16,
        origin: &Origin,
        has_one_right_value: bool,
        settings: &Effective,
    ) {
        let Route { verb, section, other_listener, .. } = route;
        let why = "Every request to it would be refused.";
        if port == UNDECLARED_PORT {
            let what = format!("{verb} a port that is not declared");
            self.report(Finding::wrong(RULE, &origin.place, what).because(why));
            return;
        }
        if let Some(doubt) = self.other_use_of(port, *other_listener, &origin.place, settings) {
            self.doubt_route(route, &doubt);
            return;
        }
        let Ok(Some(listening)) = settings.port(section) else { return };
        let what = format!("{verb} {port}, and {section}.port is {listening}");
        let fix = if has_one_right_value { origin.replace(listening) } else { None };
        self.report(Finding::wrong(RULE, &origin.place, what).because(why).fixed_by(fix));
    }

    /// Returns why something may listen on `port`, although no server is known to.
    pub(super) fn other_use_of(
        &self,
        port: u16,
        other_listener: Option<&str>,
        place: &Place,
        settings: &Effective,
    ) -> Option<Doubt> {
        if let (_, Some(doubt)) = self.servers(settings) {
            return Some(doubt);
        }
        if let Some(reason) = other_listener {
            return Some(Doubt::new(place, reason));
        }
        // An unprivileged process cannot open a low port, and small numbers are all over any code.
        let is_in_code = port >= 1024 && self.code_has_word(&[&port.to_string()]);
        if is_in_code || settings.mentions_port(port) {
            let reason = format!(
                "the app's code or its own settings have {port}, so it may listen there by itself"
            );
            return Some(Doubt::new(place, reason));
        }
        settings.secrets().cloned()
    }

    fn doubt_route(&mut self, route: &Route, doubt: &Doubt) {
        self.not_checked(RULE, &format!("whether {} {}.port", route.verb, route.section), doubt);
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
