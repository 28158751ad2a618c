//! Metrics that are computed when they are rendered, and so add no cost to a request.

use std::collections::BTreeMap;

use igo_core::{Handle, Report, Stage};
use metrics::{Label, describe_gauge, gauge};
use metrics_exporter_prometheus::PrometheusBuilder;
use tokio::runtime::RuntimeMetrics;

const STAGES: [Stage; 6] = [
    Stage::Starting,
    Stage::Ready,
    Stage::Delaying,
    Stage::Draining,
    Stage::Closing,
    Stage::Stopped,
];

pub(super) fn render(app: &Handle, runtime: &RuntimeMetrics, report: Option<&Report>) -> String {
    let recorder = PrometheusBuilder::new().build_recorder();
    metrics::with_local_recorder(&recorder, || {
        record_state(app);
        report.into_iter().for_each(record_shutdown);
        record_process();
        record_runtime(runtime);
    });
    // The `metrics` crate's counters hold only integers, so totals are recorded as gauges and their
    // type is corrected here.
    recorder.handle().render().replace("_total gauge\n", "_total counter\n")
}

fn record_state(app: &Handle) {
    set("ready", "1 while the readiness probe passes.", None, app.is_ready().into());
    for stage in STAGES {
        let label = Label::new("stage", format!("{stage:?}").to_lowercase());
        set(
            "stage",
            "1 for the stage that the app is in.",
            Some(label),
            (app.stage() == stage).into(),
        );
    }
    let mut in_flight = BTreeMap::new();
    for (plugin, gauges) in app.gauges() {
        for gauge in gauges {
            set(gauge.name, gauge.help, Some(Label::new("plugin", plugin.clone())), gauge.value);
        }
        in_flight.insert(plugin, 0.0);
    }
    for item in app.in_flight() {
        *in_flight.entry(item.owner).or_default() += 1.0;
    }
    for (owner, count) in in_flight {
        let help = "Unfinished items, by plugin, tracker or worker.";
        set("in_flight", help, Some(Label::new("plugin", owner)), count);
    }
}

fn record_shutdown(report: &Report) {
    let seconds = report.duration.as_secs_f64();
    set("shutdown_duration_seconds", "Time since the shutdown began.", None, seconds);
    set("shutdown_exit_code", "The exit code as it stands.", None, report.exit_code.into());
    set("shutdown_cut", "Items unfinished when time ran out.", None, report.cut.total as f64);
    for (phase, duration) in &report.phases {
        let label = Some(Label::new("phase", phase.to_string()));
        set(
            "shutdown_phase_duration_seconds",
            "Time in each phase.",
            label,
            duration.as_secs_f64(),
        );
    }
}

/// The names are those that Prometheus's own client libraries use.
fn record_process() {
    let found = metrics_process::collector::collect();
    let number = |figure: Option<u64>| figure.map(|figure| figure as f64);
    for (name, help, figure) in [
        ("cpu_seconds_total", "User and system CPU time.", found.cpu_seconds_total),
        ("resident_memory_bytes", "Resident memory.", number(found.resident_memory_bytes)),
        ("virtual_memory_bytes", "Virtual memory.", number(found.virtual_memory_bytes)),
        ("open_fds", "Open file descriptors.", number(found.open_fds)),
        ("max_fds", "The limit on file descriptors.", number(found.max_fds)),
        ("threads", "Threads.", number(found.threads)),
        ("start_time_seconds", "When it started, in Unix time.", number(found.start_time_seconds)),
    ] {
        figure.into_iter().for_each(|value| record(format!("process_{name}"), help, None, value));
    }
}

fn record_runtime(runtime: &RuntimeMetrics) {
    let workers = runtime.num_workers();
    let busy = (0..workers).map(|worker| runtime.worker_total_busy_duration(worker).as_secs_f64());
    for (name, help, value) in [
        ("workers", "Worker threads.", workers as f64),
        ("alive_tasks", "Tasks that have not ended.", runtime.num_alive_tasks() as f64),
        (
            "global_queue_depth",
            "Tasks that no worker has taken.",
            runtime.global_queue_depth() as f64,
        ),
        ("busy_seconds_total", "Time in which workers were busy.", busy.sum()),
    ] {
        record(format!("tokio_{name}"), help, None, value);
    }
}

fn set(name: &str, help: &'static str, label: Option<Label>, value: f64) {
    record(format!("igo_{name}"), help, label, value);
}

fn record(name: String, help: &'static str, label: Option<Label>, value: f64) {
    describe_gauge!(name.clone(), help);
    gauge!(name, Vec::from_iter(label)).set(value);
}
