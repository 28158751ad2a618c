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

/// Whether the variables ask for traces: by an endpoint, or by naming the exporter.
pub(super) fn ask_for_traces() -> Result<bool> {
    if get("OTEL_SDK_DISABLED").is_some_and(|it| it.eq_ignore_ascii_case("true")) {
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
    if let Some((name, protocol)) = exporter_option("PROTOCOL") {
        ensure!(
            protocol == "http/protobuf",
            "{name} must be http/protobuf, which a collector usually takes on port 4318"
        );
    }
    let usual = || (String::new(), "http://localhost:4318".into());
    let (name, endpoint) = exporter_option("ENDPOINT").unwrap_or_else(usual);
    let mut url = Url::parse(&endpoint).with_context(|| name.clone())?;
    if !name.contains("_TRACES_") {
        let path = format!("{}/v1/traces", url.uri.path().trim_end_matches('/'));
        url = url.with_path(&path)?;
    }
    let [roots, certificate, key] = ["CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY"]
        .map(|option| exporter_option(option).map(|(_, file)| file));
    ensure!(
        certificate.is_some() == key.is_some(),
        "OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and OTEL_EXPORTER_OTLP_CLIENT_KEY must be set together"
    );
    Receiver::new(url, &TlsFiles { roots, certificate_and_key: certificate.zip(key) })
}

/// How long one export may take.
pub(super) fn timeout() -> Result<Duration> {
    let Some((name, text)) = exporter_option("TIMEOUT") else { return Ok(Duration::from_secs(10)) };
    let millis = text.parse::<u32>().ok().filter(|millis| *millis > 0);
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

/// Returns the name and value of the variable that sets this exporter option. The `TRACES_`
/// variable takes precedence over the general one.
fn exporter_option(option: &str) -> Option<(String, String)> {
    let names = ["TRACES_", ""].map(|signal| format!("OTEL_EXPORTER_OTLP_{signal}{option}"));
    names.into_iter().find_map(|name| get(&name).map(|value| (name, value)))
}

/// An empty variable counts as unset, as OpenTelemetry's specification says.
fn get(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}
