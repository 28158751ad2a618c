//! The process's one recorder for the `metrics` crate. Only `App::run` installs it.

use std::{sync::OnceLock, time::Duration};

use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};

/// `None` if the program has a recorder of its own.
static RECORDER: OnceLock<Option<PrometheusHandle>> = OnceLock::new();

pub(super) fn install() {
    RECORDER.get_or_init(|| {
        let handle = PrometheusBuilder::new().install_recorder().ok()?;
        let kept = handle.clone();
        // Histograms grow until they are read or tidied.
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(Duration::from_secs(5)).await;
                kept.run_upkeep();
            }
        });
        Some(handle)
    });
}

/// What the app has recorded.
pub(super) fn render() -> Option<String> {
    RECORDER.get()?.as_ref().map(PrometheusHandle::render)
}
