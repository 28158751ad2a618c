//! What a plugin that takes work from a queue needs: a stop at the drain, and handing work back.

use std::{
    sync::atomic::{AtomicU32, Ordering},
    time::Duration,
};

use igo_core::{
    App, Config, Context, Event, InFlight, Layer, Plugin, Report, Result, Stop, anyhow::bail,
    async_trait,
};
use tokio::time::sleep;

use crate::probe::{Act, Marks, Probe, ms};

/// Holds a message that never finishes.
struct Consumer;

#[async_trait]
impl Plugin for Consumer {
    fn name(&self) -> &str {
        "consumer"
    }

    async fn drain(&self, cx: &Context) -> Result {
        cx.deadline_is_within(ms(500)).await;
        cx.hand_back(InFlight::new("message 7", Duration::ZERO));
        Ok(())
    }
}

fn time_of_hand_back(report: &Report) -> Duration {
    let mut events = report.events.iter();
    events.find(|(_, event)| matches!(event, Event::HandedBack { .. })).unwrap().0
}

#[tokio::test(start_paused = true)]
async fn work_that_is_handed_back_is_named_in_a_clean_report() {
    let assemble = async |app: &mut App| {
        app.add(Consumer);
        Ok(())
    };
    let (app, ()) = App::start(Config::default(), assemble).await.unwrap();
    let report = app.shutdown().await;
    assert!(report.is_clean());
    assert_eq!(report.handed_back[0].to_string(), "consumer: message 7, for 0.0ns");
    assert_eq!(time_of_hand_back(&report), ms(7500));
}

#[tokio::test(start_paused = true)]
async fn a_plugin_hands_back_in_time_when_a_crash_has_shortened_the_drain() {
    let assemble = async |app: &mut App| {
        app.add(Consumer);
        app.worker("poller", async |stop| {
            stop.requested().await;
            sleep(ms(1000)).await;
            Act::Panic.perform().await
        });
        Ok(())
    };
    let (app, ()) = App::start(Config::default(), assemble).await.unwrap();
    let report = app.shutdown().await;
    assert_eq!(time_of_hand_back(&report), ms(2500));
    assert_eq!(report.cut.total, 0);
}

#[tokio::test(start_paused = true)]
async fn a_stop_at_the_drain_is_requested_then_and_holds_nothing_up() {
    let assemble = async |app: &mut App| Ok(Stop::at_drain(&app.handle()));
    let (app, stop) = App::start(Config::default(), assemble).await.unwrap();
    assert_eq!(stop.or(sleep(ms(1000))).await, Some(()));
    assert_eq!(app.shutdown().await.duration, ms(0));
    assert!(stop.is_requested());
}

#[tokio::test(start_paused = true)]
async fn a_plugin_finishes_after_every_report_even_when_time_has_run_out() {
    let marks = Marks::default();
    let assemble = async |app: &mut App| {
        app.add(Probe::new("admin", Layer::Telemetry, &marks).at("finish", Act::Take(10)));
        let stuck = Probe::new("stuck", Layer::Service, &marks).at("drain", Act::Hang);
        app.add(stuck.at("close", Act::Hang).at("report", Act::Hang));
        Ok(())
    };
    let (app, ()) = App::start(Config::default(), assemble).await.unwrap();
    let report = app.shutdown().await;
    let last_steps = ["admin report", "stuck report", "admin finish", "stuck finish"];
    assert!(marks.all().ends_with(&last_steps.map(String::from)), "{:?}", marks.all());
    let mut notes = report.events.iter().map(|(_, event)| event.to_string());
    assert!(!notes.any(|note| note.contains("its finish")), "{:#?}", report.events);
}

#[tokio::test(start_paused = true)]
async fn a_shared_value_is_made_by_the_first_call_that_succeeds() {
    #[derive(Debug, Clone, PartialEq)]
    struct Number(u32);

    let calls = AtomicU32::new(0);
    let make = |_: &mut App| match calls.fetch_add(1, Ordering::Relaxed) {
        0 => bail!("not yet"),
        call => Ok(Number(call)),
    };
    let assemble = async |app: &mut App| Ok([(); 3].map(|()| app.shared(make).ok()));
    let (_app, numbers) = App::start(Config::default(), assemble).await.unwrap();
    assert_eq!(numbers, [None, Some(Number(1)), Some(Number(1))]);
}
