//! The standard `OTEL_…` variables that OpenTelemetry's crates leave to the application.
//!
//! Those crates read the other variables themselves: for headers, compression, the sampler, batches
//! and the resource.

use std::{env, time::Duration};

use igo_core::{
    Result,
    anyhow::{Context, bail, ensure},
};
use opentelemetry::propagation::{TextMapCompositePropagator, TextMapPropagator};
use opentelemetry_sdk::propagation::{BaggagePropagator, TraceContextPropagator};

use crate::client::{Receiver, TlsFiles, Url};

const DEFAULT_ENDPOINT: &str = "http://localhost:4318";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// Whether the variables ask for traces: by an endpoint, or by naming the exporter.
pub(super) fn ask_for_traces() -> Result<bool> {
    if get("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
        return Ok(false);
    }
    match get("OTEL_TRACES_EXPORTER").as_deref() {
        None => Ok(exporter_option("ENDPOINT").is_some()),
        Some("otlp") => Ok(true),
        Some("none") => Ok(false),
        Some(_) => bail!("OTEL_TRACES_EXPORTER must be otlp or none"),
    }
}

pub(super) fn collector() -> Result<Receiver> {
    if let Some(Variable { name, value, .. }) = exporter_option("PROTOCOL") {
        ensure!(
            value == "http/protobuf",
            "{name} must be http/protobuf, which a collector usually takes on port 4318"
        );
    }
    Receiver::new(endpoint()?, &tls_files()?)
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
    let file = |option| exporter_option(option).map(|variable| variable.value);
    let certificate = file("CLIENT_CERTIFICATE");
    let key = file("CLIENT_KEY");
    ensure!(
        certificate.is_some() == key.is_some(),
        "OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and OTEL_EXPORTER_OTLP_CLIENT_KEY must be set together"
    );
    Ok(TlsFiles { roots: file("CERTIFICATE"), certificate_and_key: certificate.zip(key) })
}

/// How long one export may take.
pub(super) fn timeout() -> Result<Duration> {
    let Some(Variable { name, value, .. }) = exporter_option("TIMEOUT") else {
        return Ok(DEFAULT_TIMEOUT);
    };
    let millis = value.parse::<u32>().ok().filter(|millis| *millis > 0);
    let millis = millis.with_context(|| format!("{name} must be milliseconds, above zero"))?;
    Ok(Duration::from_millis(millis.into()))
}

pub(super) fn propagator() -> TextMapCompositePropagator {
    let names = get("OTEL_PROPAGATORS").unwrap_or_else(|| "tracecontext,baggage".into());
    let mut chosen: Vec<Box<dyn TextMapPropagator + Send + Sync>> = Vec::new();
    for name in names.split(',').map(str::trim) {
        match name {
            "tracecontext" => chosen.push(Box::new(TraceContextPropagator::new())),
            "baggage" => chosen.push(Box::new(BaggagePropagator::new())),
            "none" => {}
            _ => {
                tracing::warn!(target: "igo", "OTEL_PROPAGATORS: ignoring {name}, which igo does not support")
            }
        }
    }
    TextMapCompositePropagator::new(chosen)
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

/// An empty variable counts as unset, as OpenTelemetry's specification says.
fn get(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}
