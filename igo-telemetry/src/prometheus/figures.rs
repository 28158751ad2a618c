//! Metrics that are computed when they are rendered, and so add no cost to a request.

use std::collections::BTreeMap;

use igo_core::{Handle, Report, Stage};
use metrics::Label;
use tokio::runtime::RuntimeMetrics;

use super::snapshot::{Metric, Snapshot};

const STAGES: [Stage; 6] = [
    Stage::Starting,
    Stage::Ready,
    Stage::Delaying,
    Stage::Draining,
    Stage::Closing,
    Stage::Stopped,
];

/// `report` is the shutdown so far, if one has begun.
pub(super) fn collect(app: &Handle, runtime: &RuntimeMetrics, report: Option<&Report>) -> Snapshot {
    let mut snapshot = Snapshot::default();
    add_stage(&mut snapshot, app);
    add_plugins(&mut snapshot, app);
    if let Some(report) = report {
        add_shutdown(&mut snapshot, report);
    }
    add_process(&mut snapshot);
    add_runtime(&mut snapshot, runtime);
    snapshot
}

fn add_stage(snapshot: &mut Snapshot, app: &Handle) {
    let ready = Metric::gauge("igo_ready", "1 while the readiness probe passes.");
    snapshot.set(&ready, app.is_ready().into());

    let metric = Metric::gauge("igo_stage", "1 for the stage that the app is in.");
    let current = app.stage();
    for stage in STAGES {
        let label = Label::new("stage", format!("{stage:?}").to_lowercase());
        snapshot.set_labelled(&metric, label, (stage == current).into());
    }
}

fn add_plugins(snapshot: &mut Snapshot, app: &Handle) {
    let mut in_flight = BTreeMap::new();
    for (plugin, gauges) in app.gauges() {
        for gauge in gauges {
            let name = format!("igo_{}", gauge.name);
            // This is the rule that `Gauge::name` documents.
            let metric = if gauge.name.ends_with("_total") {
                Metric::counter(&name, gauge.help)
            } else {
                Metric::gauge(&name, gauge.help)
            };
            snapshot.set_labelled(&metric, Label::new("plugin", plugin.clone()), gauge.value);
        }
        // A plugin has a series even while it has nothing in flight.
        in_flight.insert(plugin, 0.0);
    }

    for item in app.in_flight() {
        *in_flight.entry(item.owner).or_default() += 1.0;
    }
    let metric = Metric::gauge("igo_in_flight", "Unfinished items, by plugin, tracker or worker.");
    for (owner, count) in in_flight {
        snapshot.set_labelled(&metric, Label::new("plugin", owner), count);
    }
}

fn add_shutdown(snapshot: &mut Snapshot, report: &Report) {
    let duration = Metric::gauge("igo_shutdown_duration_seconds", "Time since the shutdown began.");
    snapshot.set(&duration, report.duration.as_secs_f64());

    let exit_code = Metric::gauge("igo_shutdown_exit_code", "The exit code as it stands.");
    snapshot.set(&exit_code, report.exit_code.into());

    let cut = Metric::gauge("igo_shutdown_cut", "Items unfinished when time ran out.");
    snapshot.set(&cut, report.cut.total as f64);

    let phases = Metric::gauge("igo_shutdown_phase_duration_seconds", "Time in each phase.");
    for (phase, duration) in &report.phases {
        let label = Label::new("phase", phase.to_string());
        snapshot.set_labelled(&phases, label, duration.as_secs_f64());
    }
}

/// The names are those that Prometheus's own client libraries use. A figure that this system does
/// not provide is left out.
fn add_process(snapshot: &mut Snapshot) {
    let process = metrics_process::collector::collect();
    if let Some(seconds) = process.cpu_seconds_total {
        let cpu = Metric::counter("process_cpu_seconds_total", "User and system CPU time.");
        snapshot.set(&cpu, seconds);
    }
    for (name, help, value) in [
        ("process_resident_memory_bytes", "Resident memory.", process.resident_memory_bytes),
        ("process_virtual_memory_bytes", "Virtual memory.", process.virtual_memory_bytes),
        ("process_open_fds", "Open file descriptors.", process.open_fds),
        ("process_max_fds", "The limit on file descriptors.", process.max_fds),
        ("process_threads", "Threads.", process.threads),
        (
            "process_start_time_seconds",
            "When it started, in Unix time.",
            process.start_time_seconds,
        ),
    ] {
        if let Some(value) = value {
            snapshot.set(&Metric::gauge(name, help), value as f64);
        }
    }
}

fn add_runtime(snapshot: &mut Snapshot, runtime: &RuntimeMetrics) {
    let workers = runtime.num_workers();
    for (name, help, value) in [
        ("tokio_workers", "Worker threads.", workers),
        ("tokio_alive_tasks", "Tasks that have not ended.", runtime.num_alive_tasks()),
        (
            "tokio_global_queue_depth",
            "Tasks that no worker has taken.",
            runtime.global_queue_depth(),
        ),
    ] {
        snapshot.set(&Metric::gauge(name, help), value as f64);
    }

    let busy = Metric::counter("tokio_busy_seconds_total", "Time in which workers were busy.");
    let seconds_of = |worker| runtime.worker_total_busy_duration(worker).as_secs_f64();
    snapshot.set(&busy, (0..workers).map(seconds_of).sum());
}
