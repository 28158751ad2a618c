use std::future::pending;

use igo_core::{App, Cause, Config, FailureKind, Layer, Result, Stage, anyhow::bail};
use tokio::time::{sleep, timeout};

use crate::probe::{Act, Marks, Probe, ms};

#[tokio::test(start_paused = true)]
async fn a_failed_assembly_closes_what_was_added_after_the_hook() {
    let marks = Marks::default();
    let started =
        App::start(Config::default().set("shutdown.exit_codes.start", 78), async |app| -> Result {
            app.add(Probe::new("db", Layer::Database, &marks));
            app.on_shutdown(marks.clone(), Marks::hook);
            bail!("no cache today")
        });
    let error = started.await.unwrap_err();
    assert_eq!(error.to_string(), "the app did not start: start-up: no cache today");
    assert_eq!(error.report().exit_code, 78);
    let steps = ["db begin_drain", "db drain", "hook", "db close", "db report", "db finish"];
    assert_eq!(marks.all(), steps);
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_assembly_runs_on_crash_and_not_on_shutdown() {
    let marks = Marks::default();
    let started = App::start(Config::default(), async |app| {
        let crashes = marks.clone();
        app.on_crash(async move |message| {
            crashes.push(message);
            Ok(())
        });
        app.on_shutdown(marks.clone(), Marks::hook);
        Act::Panic.perform().await
    });
    assert_eq!(started.await.unwrap_err().report().cause, Cause::Crash);
    assert_eq!(marks.all(), ["told to panic"]);
}

#[tokio::test(start_paused = true)]
async fn a_request_to_stop_drops_the_assembly_and_is_clean() {
    let marks = Marks::default();
    let started = App::start(Config::default(), async |app| -> Result {
        app.add(Probe::new("db", Layer::Database, &marks));
        app.handle().request_shutdown("enough");
        pending().await
    });
    assert!(started.await.unwrap_err().report().is_clean());
    assert_eq!(marks.ending("close"), ["db close"]);
}

#[tokio::test(start_paused = true)]
async fn dropping_the_start_closes_what_was_added() {
    let marks = Marks::default();
    let mut handle = None;
    let started = App::start(Config::default(), async |app| {
        app.add(Probe::new("db", Layer::Database, &marks).at("start", Act::Hang));
        handle = Some(app.handle());
        Ok(())
    });
    assert!(timeout(ms(10), started).await.is_err());
    handle.unwrap().reached(Stage::Stopped).await;
    assert_eq!(marks.ending("close"), ["db close"]);
}

#[tokio::test(start_paused = true)]
async fn mistakes_in_assembly_are_named() {
    let marks = Marks::default();
    let started = App::start(Config::default(), async |app| {
        for _ in 0..2 {
            app.add(Probe::new("twin", Layer::Service, &marks));
            app.on_shutdown((), async |()| Ok(()));
            app.on_crash(async |_| Ok(()));
        }
        app.every("never", ms(0), (), async |()| Ok(()));
        Ok(())
    });
    let error = started.await.unwrap_err().to_string();
    for part in ["named 'twin'", "on_shutdown is set twice", "on_crash is set twice", "'never'"] {
        assert!(error.contains(part), "{error}");
    }
    assert_eq!(marks.ending("close").len(), 2);
}

#[tokio::test(start_paused = true)]
async fn bad_shutdown_settings_stop_the_start_before_assembly() {
    for (key, value) in [
        ("shutdown.timeout", "0"),
        ("shutdown.reserve", "10s"),
        ("shutdown.exit_codes.hook", "256"),
    ] {
        let started =
            App::start(Config::default().set(key, value), async |_| -> Result { unreachable!() });
        let error = started.await.unwrap_err();
        assert!(error.to_string().contains(key), "{error}");
        assert_eq!(error.report().failures[0].kind, FailureKind::Start);
    }
}

#[tokio::test(start_paused = true)]
async fn a_script_starts_consumers_and_nothing_else() {
    let marks = Marks::default();
    let (app, ()) = App::configure(Config::default(), async |app| {
        app.add(Probe::new("web", Layer::Service, &marks));
        app.worker("poller", async |_| Act::Panic.perform().await);
        app.every("sweeper", ms(1), marks.clone(), Marks::hook);
        let marks = marks.clone();
        app.consumer("mailer", async move |_| {
            marks.push("consumer");
            Ok(())
        });
        Ok(())
    })
    .await
    .unwrap();
    sleep(ms(100)).await;
    assert_eq!(marks.all(), ["consumer"]);
    assert!(app.shutdown().await.is_clean());
}
