use std::future::pending;

use igo_core::{App, Cause, Config, FailureKind, Handle, Layer, Result, Stage, Tracker};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep},
};

use crate::probe::{Act, Marks, Probe, ms};

async fn start<S>(assemble: impl FnOnce(&mut App) -> S) -> (Handle, S) {
    App::start(Config::default(), async |app| Ok(assemble(app))).await.unwrap()
}

fn chain(tasks: Tracker, links: u32) -> Result {
    let next = tasks.clone();
    Ok(tasks.spawn("link", async move {
        sleep(ms(100)).await;
        if links > 1 { chain(next, links - 1) } else { Ok(()) }
    })?)
}

#[tokio::test(start_paused = true)]
async fn work_that_work_starts_is_awaited_and_later_work_is_refused_by_name() {
    let (app, tasks) = start(|app| app.tracker("tasks")).await;
    chain(tasks.clone(), 5).unwrap();
    assert!(!tasks.is_draining());
    let report = app.shutdown().await;
    assert_eq!((report.exit_code, report.duration), (0, ms(500)));
    assert!(tasks.is_draining());
    let refusal = tasks.track("late").unwrap_err().to_string();
    assert_eq!(refusal, "Tracker 'tasks' refused 'late': the application is shutting down.");
}

#[tokio::test(start_paused = true)]
async fn a_tracker_stays_open_while_a_plugin_drains() {
    let (app, tasks) = start(|app| {
        app.add(Probe::new("web", Layer::Service, &Marks::default()).at("drain", Act::Take(200)));
        app.tracker("tasks")
    })
    .await;
    let report = app.shutdown();
    sleep(ms(150)).await;
    chain(tasks, 1).unwrap();
    assert_eq!(report.await.duration, ms(250));
}

#[tokio::test(start_paused = true)]
async fn idle_waits_for_one_tracker_only() {
    let (_app, (mine, other)) = start(|app| (app.tracker("mine"), app.tracker("other"))).await;
    let (_held, began) = (other.track("for ever"), Instant::now());
    chain(mine.clone(), 2).unwrap();
    mine.idle().await;
    assert_eq!(began.elapsed(), ms(200));
}

#[tokio::test(start_paused = true)]
async fn a_consumer_empties_a_queue_that_a_worker_fills_while_it_stops() {
    let marks = Marks::default();
    let (app, ()) = start(|app| {
        let (queue, mut items) = mpsc::unbounded_channel();
        let (mail, sent, kept_open) = (app.tracker("mail"), marks.clone(), queue.clone());
        app.consumer("mailer", async move |stop| {
            let _kept_open = kept_open;
            while let Some((letter, _work)) = stop.or(items.recv()).await.flatten() {
                sleep(ms(100)).await;
                sent.push(letter);
            }
            sleep(ms(10)).await;
            sent.push("consumer ended");
            Ok(())
        });
        app.worker("inbox", async move |stop| {
            stop.requested().await;
            sleep(ms(500)).await;
            Ok(queue.send(("letter", mail.track("letter")?))?)
        });
        app.on_shutdown(marks.clone(), Marks::hook);
    })
    .await;
    assert_eq!(app.shutdown().await.duration, ms(610));
    assert_eq!(marks.all(), ["letter", "consumer ended", "hook"]);
}

#[tokio::test(start_paused = true)]
async fn a_full_queue_is_emptied_in_order_past_a_panic_and_then_refuses() {
    let marks = Marks::default();
    let handle = async |marks: Marks, item| {
        sleep(ms(100)).await;
        marks.push(item);
        Act::Panic.perform().await
    };
    let (app, (queue, tasks)) =
        start(|app| (app.queue("mail", 1, marks.clone(), handle), app.tracker("tasks"))).await;
    for item in ["a", "b", "c"] {
        let queue = queue.clone();
        tasks.spawn("request", async move { Ok(queue.push(item).await?) }).unwrap();
    }
    let report = app.shutdown().await;
    assert_eq!((report.exit_code, report.duration), (0, ms(300)));
    assert_eq!(marks.all(), ["a", "b", "c"]);
    assert!(
        queue.push("late").await.unwrap_err().to_string().starts_with("Tracker 'mail' refused")
    );
}

#[tokio::test(start_paused = true)]
async fn ticks_never_overlap_outlive_a_panic_and_are_not_interrupted() {
    let marks = Marks::default();
    let tick = async |marks: Marks| {
        marks.push("begin");
        sleep(ms(250)).await;
        marks.push("end");
        Act::Panic.perform().await
    };
    let (app, ()) = start(|app| app.every("sweeper", ms(100), marks.clone(), tick)).await;
    sleep(ms(300)).await;
    let report = app.shutdown().await;
    assert_eq!(marks.all(), ["begin", "end", "begin", "end"]);
    assert_eq!((report.exit_code, report.duration), (0, ms(200)));
}

#[tokio::test(start_paused = true)]
async fn the_cut_names_the_ten_oldest_by_source_line_and_drops_them_before_the_hook() {
    let (app, tasks) = start(|app| {
        let tasks = app.tracker("tasks");
        app.on_shutdown(tasks.clone(), async |tasks| {
            tasks.idle().await;
            Ok(())
        });
        tasks
    })
    .await;
    let line = line!() + 2;
    for number in 0..25 {
        tasks.spawn(format!("task {number}"), pending()).unwrap();
        sleep(ms(1)).await;
    }
    let report = app.shutdown().await;
    assert_eq!((report.cut.total, report.cut.oldest.len(), report.failures.len()), (25, 10, 1));
    let expected = format!("tasks: task 0, for 8.0s, from {}:{line}", file!());
    assert_eq!(report.cut.oldest[0].to_string(), expected);
}

#[tokio::test(start_paused = true)]
async fn a_failed_task_leaves_the_service_running() {
    let (app, tasks) = start(|app| app.tracker("tasks")).await;
    tasks.spawn("fails", Act::Fail.perform()).unwrap();
    tasks.spawn("panics", Act::Panic.perform()).unwrap();
    tasks.idle().await;
    assert!(app.is_ready());
    assert!(app.shutdown().await.is_clean());
}

#[tokio::test(start_paused = true)]
async fn a_workers_error_is_an_ordinary_shutdown_that_exits_1() {
    let marks = Marks::default();
    let (app, ()) = start(|app| {
        app.worker("poller", |_| Act::Fail.perform());
        app.on_shutdown(marks.clone(), Marks::hook);
    })
    .await;
    app.reached(Stage::Stopped).await;
    let report = app.shutdown().await;
    assert_eq!((report.cause, report.exit_code), (Cause::WorkerFailed("poller".into()), 1));
    assert_eq!(marks.all(), ["hook"]);
}

#[tokio::test(start_paused = true)]
async fn a_workers_panic_runs_on_crash_at_once_and_gives_work_only_the_reserve() {
    let (marks, began) = (Marks::default(), Instant::now());
    let (app, _held) = start(|app| {
        let crashes = marks.clone();
        app.on_crash(async move |message| {
            crashes.push(format!("{message} at {:?}", began.elapsed()));
            Ok(())
        });
        app.on_shutdown(marks.clone(), Marks::hook);
        app.add(Probe::new("db", Layer::Database, &marks));
        app.worker("poller", |_| Act::Panic.perform());
        app.tracker("tasks").track("slow")
    })
    .await;
    app.reached(Stage::Closing).await;
    assert_eq!(began.elapsed(), ms(2000));
    assert_eq!(app.shutdown().await.failures[0].kind, FailureKind::Crash);
    assert_eq!(marks.ending("0ns"), ["told to panic at 0ns"]);
    assert_eq!((marks.ending("hook").len(), marks.ending("close").len()), (0, 1));
}

#[tokio::test(start_paused = true)]
async fn a_crash_during_the_drain_leaves_work_only_the_reserve() {
    let (app, _held) = start(|app| {
        app.worker("poller", async |stop| {
            stop.requested().await;
            sleep(ms(1000)).await;
            Act::Panic.perform().await
        });
        app.tracker("tasks").track("slow")
    })
    .await;
    assert_eq!(app.shutdown().await.duration, ms(1000 + 2000 + 25));
}
