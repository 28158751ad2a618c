//! The sampler that `OTEL_TRACES_SAMPLER` and its argument choose.

use igo_core::{
    Result,
    anyhow::{Context, bail},
};
use opentelemetry_sdk::trace::Sampler;

use super::variables::get;

const NAME: &str = "OTEL_TRACES_SAMPLER";
const RATIO: &str = "OTEL_TRACES_SAMPLER_ARG";

/// Whoever sets a sampler wants fewer traces than all. So after a mistake this begins none, where
/// OpenTelemetry's own default would send every one.
pub(super) fn sampler() -> Sampler {
    chosen().unwrap_or_else(|error| {
        tracing::warn!(target: "igo", "{error}. Only the traces that a caller has sampled are sent");
        parent_based(Sampler::AlwaysOff)
    })
}

fn chosen() -> Result<Sampler> {
    let name = get(NAME).map(|name| name.to_ascii_lowercase());
    Ok(match name.as_deref() {
        Some("always_on") => Sampler::AlwaysOn,
        Some("always_off") => Sampler::AlwaysOff,
        Some("traceidratio") => by_ratio()?,
        Some("parentbased_always_on") | None => parent_based(Sampler::AlwaysOn),
        Some("parentbased_always_off") => parent_based(Sampler::AlwaysOff),
        Some("parentbased_traceidratio") => parent_based(by_ratio()?),
        // These are no mistakes: a platform may set them for its services in every language.
        Some(name @ ("jaeger_remote" | "parentbased_jaeger_remote" | "xray")) => {
            tracing::warn!(
                target: "igo",
                "{NAME}: igo does not support {name}, and samples every trace that begins here"
            );
            parent_based(Sampler::AlwaysOn)
        }
        Some(_) => bail!(
            "{NAME} must be always_on, always_off or traceidratio, with or without parentbased_ in front"
        ),
    })
}

fn parent_based(root: Sampler) -> Sampler {
    Sampler::ParentBased(Box::new(root))
}

fn by_ratio() -> Result<Sampler> {
    let Some(text) = get(RATIO) else { return Ok(Sampler::TraceIdRatioBased(1.0)) };
    let ratio = text.parse().ok().filter(|ratio| (0.0..=1.0).contains(ratio));
    let ratio =
        ratio.with_context(|| format!("{RATIO} must be a number from 0 to 1, such as 0.25"))?;
    Ok(Sampler::TraceIdRatioBased(ratio))
}
