//! The standard `OTEL_…` variables, read as OpenTelemetry's specification says.
//!
//! An empty variable counts as unset, names match in any case, and a value that igo can do without is
//! ignored with a warning. OpenTelemetry's crates read a few more variables themselves: for
//! compression, the delay between batches and the limits of a span.

use std::{env, num::NonZeroUsize, time::Duration};

use hyper::{
    HeaderMap,
    header::{HeaderName, HeaderValue},
};
use igo_core::{
    __private::PemFile,
    Result,
    anyhow::{Context, bail, ensure},
};
use opentelemetry::{
    KeyValue,
    propagation::{TextMapCompositePropagator, TextMapPropagator},
};
use opentelemetry_sdk::{
    Resource,
    propagation::{BaggagePropagator, TraceContextPropagator},
    resource::{SdkProvidedResourceDetector, TelemetryResourceDetector},
};
use percent_encoding::percent_decode_str;

use crate::client::{Receiver, TlsFiles, Url};

const DEFAULT_ENDPOINT: &str = "http://localhost:4318";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// What a timeout of 0 means. It is short enough to be added to any time.
const NO_TIMEOUT: Duration = Duration::from_secs(1 << 30);

/// Whether the variables ask for traces: by an endpoint, or by naming the exporter.
pub(super) fn ask_for_traces() -> Result<bool> {
    if get("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
        return Ok(false);
    }
    const NAME: &str = "OTEL_TRACES_EXPORTER";
    let Some(exporters) = names(NAME) else { return Ok(exporter_option("ENDPOINT").is_some()) };
    let (known, unknown): (Vec<_>, Vec<_>) =
        exporters.iter().map(String::as_str).partition(|name| matches!(*name, "otlp" | "none"));
    if known.is_empty() {
        bail!("{NAME} must be otlp or none");
    }
    for exporter in unknown {
        warn_of_unsupported(NAME, exporter);
    }
    Ok(known.contains(&"otlp"))
}

pub(super) fn collector() -> Result<Receiver> {
    if let Some(Variable { name, value, .. }) = exporter_option("PROTOCOL") {
        ensure!(
            value.eq_ignore_ascii_case("http/protobuf"),
            "{name} must be http/protobuf, which a collector usually takes on port 4318"
        );
    }
    Receiver::new(endpoint()?, tls_files()?)
}

/// The variable for traces has the whole URL, and the general one only its beginning.
fn endpoint() -> Result<Url> {
    let base = match exporter_option("ENDPOINT") {
        Some(Variable { name, value, scope: Scope::Traces }) => {
            return Url::parse(&value).context(name);
        }
        Some(Variable { name, value, scope: Scope::General }) => {
            Url::parse(&value).context(name)?
        }
        None => Url::parse(DEFAULT_ENDPOINT)?,
    };
    let path = format!("{}/v1/traces", base.uri.path().trim_end_matches('/'));
    base.with_path(&path)
}

fn tls_files() -> Result<TlsFiles> {
    let file = |option| {
        exporter_option(option).map(|Variable { name, value, .. }| PemFile::new(name, value))
    };
    let certificate = file("CLIENT_CERTIFICATE");
    let key = file("CLIENT_KEY");
    ensure!(
        certificate.is_some() == key.is_some(),
        "OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and OTEL_EXPORTER_OTLP_CLIENT_KEY must be set together"
    );
    Ok(TlsFiles { roots: file("CERTIFICATE"), certificate_and_key: certificate.zip(key) })
}

/// The headers of each export, which usually hold an API key.
pub(super) fn headers() -> HeaderMap {
    let Some(Variable { name, value, .. }) = exporter_option("HEADERS") else {
        return HeaderMap::new();
    };
    let header = |key: &[u8], value: &[u8]| {
        Some((HeaderName::from_bytes(key).ok()?, HeaderValue::from_bytes(value).ok()?))
    };
    let mut headers = HeaderMap::new();
    for (key, value) in pairs(&name, &value, header) {
        if !value.is_empty() {
            headers.insert(key, value);
        }
    }
    headers
}

/// How long one export may take.
pub(super) fn timeout() -> Duration {
    let Some(Variable { name, value, .. }) = exporter_option("TIMEOUT") else {
        return DEFAULT_TIMEOUT;
    };
    match value.parse::<u32>() {
        Ok(0) => NO_TIMEOUT,
        Ok(millis) => Duration::from_millis(millis.into()),
        Err(_) => {
            tracing::warn!(target: "igo", "{name} is ignored, since it is no number of milliseconds");
            DEFAULT_TIMEOUT
        }
    }
}

/// A number of spans.
pub(super) fn size(name: &str) -> Option<usize> {
    let size = get(name)?.parse::<NonZeroUsize>().ok();
    if size.is_none() {
        tracing::warn!(target: "igo", "{name} is ignored, since it is no number above zero");
    }
    size.map(NonZeroUsize::get)
}

/// OpenTelemetry's own detector decodes no attribute, and lets one override `OTEL_SERVICE_NAME`.
pub(super) fn resource() -> Resource {
    const NAME: &str = "OTEL_RESOURCE_ATTRIBUTES";
    let text = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).ok();
    let attribute = |key: &[u8], value: &[u8]| Some(KeyValue::new(text(key)?, text(value)?));
    let mut resource = Resource::builder_empty()
        .with_detector(Box::new(SdkProvidedResourceDetector))
        .with_detector(Box::new(TelemetryResourceDetector))
        .with_attributes(pairs(NAME, &get(NAME).unwrap_or_default(), attribute));
    if let Some(service) = get("OTEL_SERVICE_NAME") {
        resource = resource.with_service_name(service);
    }
    resource.build()
}

pub(super) fn propagator() -> TextMapCompositePropagator {
    const NAME: &str = "OTEL_PROPAGATORS";
    let mut chosen: Vec<Box<dyn TextMapPropagator + Send + Sync>> = Vec::new();
    for name in names(NAME).unwrap_or_else(|| vec!["tracecontext".into(), "baggage".into()]) {
        match name.as_str() {
            "tracecontext" => chosen.push(Box::new(TraceContextPropagator::new())),
            "baggage" => chosen.push(Box::new(BaggagePropagator::new())),
            "none" => {}
            other => warn_of_unsupported(NAME, other),
        }
    }
    TextMapCompositePropagator::new(chosen)
}

fn warn_of_unsupported(variable: &str, name: &str) {
    let name = name.escape_debug();
    tracing::warn!(target: "igo", "{variable}: ignoring {name}, which igo does not support");
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

/// The names in a variable that lists some, in lower case.
fn names(variable: &str) -> Option<Vec<String>> {
    Some(items(&get(variable)?).map(str::to_ascii_lowercase).collect())
}

/// Parses a list of `key=value`, in which both are percent-encoded. A warning gives only the position
/// of a bad item, since that may be a secret.
fn pairs<T>(variable: &str, list: &str, parse: impl Fn(&[u8], &[u8]) -> Option<T>) -> Vec<T> {
    let decode = |text: &str| percent_decode_str(text.trim()).collect::<Vec<u8>>();
    let mut parsed = Vec::new();
    for (position, item) in (1..).zip(items(list)) {
        let pair = item.split_once('=').filter(|(key, _)| !key.is_empty());
        match pair.and_then(|(key, value)| parse(&decode(key), &decode(value))) {
            Some(pair) => parsed.push(pair),
            None => tracing::warn!(
                target: "igo",
                "{variable}: ignoring item {position}, which is no valid key=value"
            ),
        }
    }
    parsed
}

/// A variable that sets an option of the exporter.
struct Variable {
    name: String,
    value: String,
    scope: Scope,
}

enum Scope {
    Traces,
    General,
}

/// The variable for traces takes precedence over the general one.
fn exporter_option(option: &str) -> Option<Variable> {
    for (scope, infix) in [(Scope::Traces, "TRACES_"), (Scope::General, "")] {
        let name = format!("OTEL_EXPORTER_OTLP_{infix}{option}");
        if let Some(value) = get(&name) {
            return Some(Variable { name, value, scope });
        }
    }
    None
}

pub(super) fn get(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}
