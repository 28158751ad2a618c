//! What a proxy is told about the app: labels, annotations, and addresses in its own settings.

use std::sync::LazyLock;

use regex::Regex;

use crate::model::{Field, Form, HttpRequest, Probe, ProbeKind, Request, Value};

/// The keys with which Traefik, Caddy and nginx-proxy are given a container's port.
static PORT_KEY: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(server|upstream|^traefik(\.[^.]+)?|^virtual)[._]port$"));
/// The keys that make a proxy send to a container, with or without a port.
static PROXY_KEY: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^traefik\.(enable|http|tcp|frontend)|^virtual[._]host$"));
/// The keys of other labels that may say where or how traffic is sent.
static ROUTING_KEY: LazyLock<Regex> = LazyLock::new(|| pattern(r"[-._](ports?|server\.url)$"));
static METRICS_KEY: LazyLock<Regex> = LazyLock::new(|| pattern("prometheus|metrics"));
static HEALTH_PATH_KEY: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"health.*(path|uri)$|/check-http$"));
static HEALTH_PORT_KEY: LazyLock<Regex> = LazyLock::new(|| pattern(r"health.*port$"));
static SCHEME_KEY: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(server\.|health.*|backend-)(scheme|protocol)$"));
/// Caddy's `{{upstreams}}`, which may have a scheme and a port.
static UPSTREAMS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\{\{\s*upstreams(\s+[a-z]\w*)?(\s+(?<port>\d+))?\s*\}\}"));
/// `HOST:PORT`. What follows the port tells it from a user and a password.
static ADDRESS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?<host>[\w.-]+):(?<port>\d{2,5})([/\s,;"']|$)"#));

fn pattern(text: &str) -> Regex {
    Regex::new(text).unwrap()
}

/// The labels of a container, or the annotations of a Kubernetes object. The keys are in lower case.
pub(super) struct Labels(Vec<(String, Value<String>)>);

impl Labels {
    pub(super) fn new(labels: impl IntoIterator<Item = (String, Value<String>)>) -> Self {
        let mut labels: Vec<_> =
            labels.into_iter().map(|(key, value)| (key.to_lowercase(), value)).collect();
        if labels.iter().any(|(key, value)| key == "traefik.enable" && value.is("false")) {
            labels.retain(|(key, _)| !key.starts_with("traefik."));
        }
        Self(labels)
    }

    /// The ports to which a proxy sends. `exposed` are the ports that the container declares.
    pub(super) fn targets(&self, exposed: &[Value<u16>]) -> Vec<Value<u16>> {
        let mut targets: Vec<_> =
            self.0.iter().filter_map(|(key, value)| target(key, value)).collect();
        if targets.is_empty()
            && let Some(place) = self.values(&PROXY_KEY).find_map(Value::place)
        {
            targets.push(match exposed {
                [first, rest @ ..] if rest.iter().all(|port| port.known() == first.known()) => {
                    first.clone().derived_at(place)
                }
                _ => Value::unknown(place, "no label names the port, so the proxy picks one"),
            });
        }
        if let Some(place) = self.https().and_then(Value::place) {
            targets.push(Value::unknown(place, "the proxy speaks TLS, which needs http.tls"));
        }
        targets
    }

    /// The proxy's health checks. They ask on `traffic_port`, unless a label names another port.
    pub(super) fn probes(&self, traffic_port: &Value<u16>) -> Vec<Probe> {
        let own_port = self.values(&HEALTH_PORT_KEY).find(|port| !port.is("traffic-port"));
        let probe = |path: &Value<String>| {
            let place = path.place()?;
            let scheme = if self.https().is_some() { "HTTPS" } else { "HTTP" };
            let request = Request::Http(Box::new(HttpRequest {
                path: Field::without_gap("path", path.clone()),
                scheme: Field::without_gap(
                    "scheme",
                    Value::at(scheme.into(), place, Form::Derived),
                ),
                is_local: false,
            }));
            let port = match own_port {
                Some(port) => port.clone().port(),
                None => traffic_port.clone().or(Value::unknown(place, "its port is not known")),
            };
            Some(Probe::new(ProbeKind::Proxy, place, request, port))
        };
        self.values(&HEALTH_PATH_KEY).filter_map(probe).collect()
    }

    /// The label that makes the proxy speak TLS to the app, if there is one.
    fn https(&self) -> Option<&Value<String>> {
        self.values(&SCHEME_KEY).find(|scheme| scheme.is("https") || scheme.is("HTTPS"))
    }

    fn values(&self, key: &'static Regex) -> impl Iterator<Item = &Value<String>> {
        self.0.iter().filter(|(own, _)| key.is_match(own)).map(|(_, value)| value)
    }
}

/// The port to which one label sends traffic, if it may do that.
fn target(key: &str, value: &Value<String>) -> Option<Value<u16>> {
    let place = value.place()?;
    if PORT_KEY.is_match(key) {
        return Some(value.clone().port());
    }
    if let Some(upstreams) = value.known().and_then(|text| UPSTREAMS.captures(text)) {
        let port = upstreams.name("port").map_or("80", |port| port.as_str());
        return Some(Value::at(port.to_owned(), place, Form::Derived).port());
    }
    let may_route = key.ends_with("reverse_proxy")
        || (ROUTING_KEY.is_match(key)
            && !HEALTH_PORT_KEY.is_match(key)
            && !METRICS_KEY.is_match(key));
    may_route.then(|| Value::unknown(place, "the doctor cannot tell where this label sends"))
}

/// The ports in the addresses of `hosts` that `text` has, such as `http://shop:3000/`.
pub(super) fn ports_at(hosts: &[&str], text: &Value<String>) -> Vec<Value<u16>> {
    let Value::Known(text, origin) = text else { return Vec::new() };
    let addresses = ADDRESS.captures_iter(text).filter(|found| hosts.contains(&&found["host"]));
    addresses
        .map(|found| Value::at(found["port"].to_owned(), &origin.place, Form::Derived).port())
        .collect()
}
