use igo_core::{App, Config, Event, FailureKind, Handle, Layer, Phase, Report, Stage};

use crate::probe::{Act, Marks, Probe, ms};

async fn start(config: Config, probes: Vec<Probe>, hook: Act) -> Handle {
    let assemble = async move |app: &mut App| {
        for probe in probes {
            app.add(probe);
        }
        app.on_shutdown(hook, Act::perform);
        Ok(())
    };
    App::start(config, assemble).await.unwrap().0
}

fn transcript(report: &Report) -> Vec<String> {
    let line = |(at, event): &(std::time::Duration, Event)| {
        format!("{} {}: {event}", at.as_millis(), event.phase())
    };
    report.events.iter().map(line).collect()
}

fn has(report: &Report, line: &str) -> bool {
    transcript(report).iter().any(|seen| seen.starts_with(line))
}

#[tokio::test(start_paused = true)]
async fn a_clean_shutdown_goes_through_the_phases_in_order_and_waits_for_nothing() {
    let marks = Marks::default();
    let probes = vec![
        Probe::new("cache", Layer::Cache, &marks)
            .at("begin_drain", Act::Take(1))
            .at("drain", Act::Take(10)),
        Probe::new("web", Layer::Service, &marks)
            .at("begin_drain", Act::Take(2))
            .at("drain", Act::Take(300)),
        Probe::new("db", Layer::Database, &marks).at("close", Act::Take(7)),
    ];
    let config = Config::default().set("shutdown.delay", "5s");
    let report = start(config, probes, Act::Take(50)).await.shutdown().await;
    assert_eq!(
        transcript(&report),
        [
            "0 requested: shutting down: shutdown() was called",
            "0 subsystems_stopping: stopping 3 plugin(s): [cache, web, db]",
            "0 subsystems_stopping: db has begun to drain",
            "1 subsystems_stopping: cache has begun to drain",
            "2 subsystems_stopping: web has begun to drain",
            "2 subsystems_draining: work in flight has 8.0s to finish",
            "2 subsystems_draining: db is idle",
            "12 subsystems_draining: cache is idle",
            "302 subsystems_draining: web is idle",
            "302 hook: running on_shutdown",
            "352 services_closing: closing",
            "352 services_closing: web is closed",
            "352 database_closing: closing",
            "359 database_closing: db is closed",
            "359 cache_closing: closing",
            "359 cache_closing: cache is closed",
            "359 complete: shutdown complete",
        ]
    );
    assert!(report.phases.contains(&(Phase::Hook, ms(50))));
    assert_eq!((report.exit_code, report.duration), (0, ms(359)));
}

#[tokio::test(start_paused = true)]
async fn when_everything_hangs_each_step_is_cut_at_its_own_point() {
    let marks = Marks::default();
    let stuck = |name, layer| {
        let probe = Probe::new(name, layer, &marks).at("drain", Act::Hang);
        probe.at("close", Act::Hang).at("report", Act::Hang).at("finish", Act::Hang)
    };
    let probes = vec![stuck("web", Layer::Service), stuck("db", Layer::Database)];
    let report = start(Config::default(), probes, Act::Hang).await.shutdown().await;
    for line in [
        "1000 subsystems_draining: 2 unfinished",
        "8000 timeout_reached: drain: work in flight ran out of time, with 2 unfinished",
        "9000 timeout_reached: on_shutdown:",
        "9317 timeout_reached: web: close",
        "9634 timeout_reached: db: close",
        "9950 complete",
    ] {
        assert!(has(&report, line), "no {line:?} in {:#?}", transcript(&report));
    }
    let named = |owner| report.cut.oldest.iter().any(|item| item.owner == owner);
    assert!(named("web") && named("db"), "{:?}", report.cut);
}

#[tokio::test(start_paused = true)]
async fn a_plugin_that_hangs_while_stopping_does_not_cost_the_others_their_drain() {
    let marks = Marks::default();
    let probes = vec![
        Probe::new("stuck", Layer::Service, &marks).at("begin_drain", Act::Hang),
        Probe::new("web", Layer::Service, &marks).at("drain", Act::Take(3000)),
    ];
    let report = start(Config::default(), probes, Act::Take(0)).await.shutdown().await;
    assert!(has(&report, "5000 subsystems_draining: web is idle"), "{:#?}", transcript(&report));
    assert_eq!(marks.ending("close"), ["web close", "stuck close"]);
}

#[tokio::test(start_paused = true)]
async fn a_plugins_own_time_out_bounds_its_drain_and_its_close() {
    let probe = Probe::new("web", Layer::Service, &Marks::default());
    let probes = vec![probe.at("drain", Act::Hang).at("close", Act::Hang)];
    let config =
        Config::default().set("shutdown.timeouts.web", 300).set("shutdown.exit_codes.timeout", 70);
    let report = start(config, probes, Act::Take(0)).await.shutdown().await;
    assert_eq!((report.exit_code, report.duration, report.failures.len()), (70, ms(600), 2));
}

#[tokio::test(start_paused = true)]
async fn the_first_failure_picks_the_exit_code() {
    let probes = vec![Probe::new("db", Layer::Database, &Marks::default()).at("close", Act::Panic)];
    let config =
        Config::default().set("shutdown.exit_codes.hook", 71).set("shutdown.exit_codes.plugin", 72);
    let report = start(config, probes, Act::Fail).await.shutdown().await;
    let kinds: Vec<_> = report.failures.iter().map(|failure| failure.kind).collect();
    assert_eq!((report.exit_code, kinds), (71, vec![FailureKind::Hook, FailureKind::Plugin]));
    assert_eq!(report.failures[1].to_string(), "db: close: panicked: told to panic");
}

#[tokio::test(start_paused = true)]
async fn a_slow_report_costs_a_second_and_never_the_exit_code() {
    let probes =
        vec![Probe::new("hook", Layer::Telemetry, &Marks::default()).at("report", Act::Hang)];
    let report = start(Config::default(), probes, Act::Take(0)).await.shutdown().await;
    assert_eq!((report.exit_code, report.duration), (0, ms(1000)));
}

#[tokio::test(start_paused = true)]
async fn pools_of_one_layer_close_side_by_side() {
    let marks = Marks::default();
    let mut probes = ["a", "b", "c"]
        .map(|name| Probe::new(name, Layer::Database, &marks).at("close", Act::Take(100)));
    for probe in &mut probes {
        probe.parallel = true;
    }
    let report = start(Config::default(), probes.into(), Act::Take(0)).await.shutdown().await;
    assert_eq!(report.duration, ms(100));
}

#[tokio::test(start_paused = true)]
async fn shutdown_runs_once_whoever_calls_or_drops_it() {
    let marks = Marks::default();
    let probes = vec![Probe::new("web", Layer::Service, &marks).at("drain", Act::Take(100))];
    let app = start(Config::default(), probes, Act::Take(0)).await;
    drop(app.shutdown());
    app.reached(Stage::Stopped).await;
    let (first, second) = tokio::join!(app.shutdown(), app.clone().shutdown());
    assert_eq!(first, second);
    assert_eq!(marks.ending("close"), ["web close"]);

    let mut events = app.events();
    let mut replayed = Vec::new();
    while let Some(entry) = events.next().await {
        replayed.push(entry);
    }
    assert_eq!(replayed, first.events);
}

#[tokio::test(start_paused = true)]
async fn checks_are_bounded_and_survive_a_panic() {
    let marks = Marks::default();
    let probe = |name, act| Probe::new(name, Layer::Service, &marks).at("check", act);
    let probes =
        vec![probe("up", Act::Take(1)), probe("slow", Act::Hang), probe("odd", Act::Panic)];
    let checks = start(Config::default(), probes, Act::Take(0)).await.check(ms(100)).await;
    assert_eq!(
        checks.iter().map(|(_, outcome)| outcome.is_ok()).collect::<Vec<_>>(),
        [true, false, false]
    );
}
