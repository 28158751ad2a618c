use std::cmp::Reverse;

use fastrand::Rng;
use igo_core::{App, Config, Layer};

use crate::probe::{Act, Marks, Probe, ms};

const LAYERS: [Layer; 4] = [Layer::Service, Layer::Database, Layer::Cache, Layer::Telemetry];

fn act(rng: &mut Rng) -> Act {
    match rng.u8(..12) {
        0 => Act::Fail,
        1 => Act::Panic,
        2 => Act::Hang,
        3..=5 => Act::Take(rng.u64(..1500)),
        _ => Act::Take(0),
    }
}

fn probe(index: usize, rng: &mut Rng, marks: &Marks) -> Probe {
    let mut probe = Probe::new(&format!("p{index}"), LAYERS[rng.usize(..4)], marks);
    probe.parallel = rng.bool();
    for step in ["begin_drain", "drain", "close", "report", "finish"] {
        probe = probe.at(step, act(rng));
    }
    match act(rng) {
        // A start has no deadline, so one that hangs would wait for a signal.
        Act::Hang => probe,
        start if rng.bool() => probe.at("start", start),
        _ => probe,
    }
}

#[tokio::test(start_paused = true)]
async fn whatever_plugins_do_each_is_closed_once_in_order_within_the_ceiling() {
    // Thousands of expected panics would otherwise each print a backtrace.
    let usual = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if panic.payload_as_str() != Some("told to panic") {
            usual(panic);
        }
    }));

    for seed in 0..1000 {
        let mut rng = Rng::with_seed(seed);
        let marks = Marks::default();
        let probes: Vec<_> = (0..rng.usize(..8)).map(|i| probe(i, &mut rng, &marks)).collect();
        let timeout = rng.u64(1000..10_000);
        let hook = act(&mut rng);
        let mut config = Config::default().set("shutdown.timeout", timeout);
        if rng.bool() {
            config = config.set("shutdown.timeouts.p0", rng.u64(1..12_000));
        }
        let started = App::start(config, async |app| {
            for probe in &probes {
                app.add(probe.clone());
            }
            app.on_shutdown(marks.clone(), async move |marks| {
                marks.push("hook");
                hook.perform().await
            });
            Ok(())
        });
        let report = match started.await {
            Ok((app, ())) => app.shutdown().await,
            Err(error) => error.report().clone(),
        };

        let mut order: Vec<_> = probes.iter().enumerate().collect();
        order.sort_by_key(|(index, probe)| (probe.layer, Reverse(*index)));
        let closes: Vec<_> =
            order.iter().map(|(_, probe)| format!("{} close", probe.name)).collect();
        assert_eq!(marks.ending("close"), closes, "seed {seed}");
        assert!(report.duration <= ms(timeout), "seed {seed}: {:?}", report.duration);

        let rank = |mark: &String| {
            ["start", "drain", "hook", "close", "report", "finish"]
                .iter()
                .position(|step| mark.ends_with(step))
        };
        assert!(marks.all().iter().map(rank).is_sorted(), "seed {seed}: {:?}", marks.all());

        let acts = probes.iter().flat_map(|probe| &probe.acts);
        let acts = acts.filter(|(step, _)| !["report", "finish"].contains(step));
        let faulty =
            acts.map(|(_, act)| act).chain([&hook]).any(|act| !matches!(act, Act::Take(_)));
        assert!(!faulty || report.exit_code == 1, "seed {seed}: a fault went unreported");
    }
}
