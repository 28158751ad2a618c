//! How fast jobs run, and in how much memory.

use std::{
    fs,
    thread::sleep,
    time::{Duration, Instant},
};

use super::contender::{
    Contender::{self, Engine, Igo},
    Rig, insert, rate,
};
use crate::{
    server::number_after,
    table::{heading, medians, row},
};

const SMALL: usize = 100_000;
const LARGE: usize = 1_000_000;
/// A sample of a situation ends after this long.
const WINDOW: Duration = Duration::from_secs(2);
const NO_WINDOW: Duration = Duration::from_secs(120);

pub(super) fn memory(rig: &Rig) {
    let ballast = "insert into graphile_worker._private_jobs (task_id, payload)
                   select id, json_build_object('ballast', repeat('x', 1000000))
                   from graphile_worker._private_tasks, generate_series(1, 1000)
                   where identifier = 'empty'";
    let peak_of = |contender, statement: String, count| {
        rig.prepare(contender, &[statement]);
        rig.while_running(contender, || rate(count, NO_WINDOW));
        number_after(&fs::read_to_string("/proc/self/status").unwrap(), "VmHWM:") / 1024.0
    };
    // The peak only rises, so these go from the smallest to the largest.
    let with_backlog = peak_of(Igo, insert(SMALL, "empty", "null"), SMALL);
    let with_payloads = [Igo, Engine].map(|contender| peak_of(contender, ballast.into(), 1000));
    heading(&["igo", "graphile_worker"]);
    row("Peak memory for 1,000 jobs of 1 MB, MiB", 1, &with_payloads);
    println!("| igo's peak memory for 100,000 empty jobs, MiB | {with_backlog:.1} | | |");
}

pub(super) fn backlogs(rig: &Rig) {
    let run = |contender, size| {
        rig.prepare(contender, &[insert(size, "empty", "null")]);
        rig.while_running(contender, || rate(size, NO_WINDOW))
    };
    let [rates] = medians(5, &[Igo, Engine], |contender| [run(*contender, SMALL)]);
    heading(&["igo", "graphile_worker"]);
    row("Empty jobs per second, from a backlog of 100,000", 0, &rates);
    println!("| igo's from a backlog of 1,000,000 | {:.0} | | |", run(Igo, LARGE));
}

/// Each situation beside its easy twin, for both runners.
pub(super) fn situations(rig: &Rig) {
    println!("\n| Jobs per second | igo | its twin | ratio | graphile_worker | its twin | ratio |");
    println!("|---|{}", "--:|".repeat(6));
    let from_backlog = |contender, statements: &[String], count| {
        rig.prepare(contender, statements);
        rig.while_running(contender, || rate(count, WINDOW))
    };
    compare("Ten serial queues beside 100,000 unused ones, or alone", |contender, is_hard| {
        let rows = queues(if is_hard { SMALL } else { 10 });
        from_backlog(contender, &[rows, insert(20_000, "empty", "1 + i % 10")], 20_000)
    });
    compare("One serial queue with 200,000 jobs, or 5,000", |contender, is_hard| {
        let jobs = insert(if is_hard { 200_000 } else { 5000 }, "empty", "1");
        from_backlog(contender, &[queues(1), jobs], 5000)
    });
    compare("100,000 serial queues with a job each, or 5,000", |contender, is_hard| {
        let count = if is_hard { SMALL } else { 5000 };
        from_backlog(contender, &[queues(count), insert(count, "empty", "i")], 5000)
    });
    compare("200,000 jobs in a table analysed while empty, or after", |contender, is_hard| {
        after_a_burst(rig, contender, is_hard)
    });
    behind_a_million(rig);
    time_to_delete_unused_queues(rig);
}

fn compare(situation: &str, sample: impl Fn(Contender, bool) -> f64) {
    let subjects = [(Igo, true), (Igo, false), (Engine, true), (Engine, false)];
    let [rates] = medians(3, &subjects, |&(contender, is_hard)| [sample(contender, is_hard)]);
    print_comparison(situation, &rates);
}

fn print_comparison(situation: &str, rates: &[f64]) {
    let cells =
        |pair: &[f64]| format!(" {:.0} | {:.0} | {:.2} |", pair[0], pair[1], pair[0] / pair[1]);
    println!("| {situation} |{}", rates.chunks(2).map(cells).collect::<String>());
}

fn queues(count: usize) -> String {
    format!(
        "insert into graphile_worker._private_job_queues (queue_name)
         select 'user ' || i from generate_series(1, {count}) as i"
    )
}

/// The runner makes its plans on a nearly empty table, and then the jobs arrive.
fn after_a_burst(rig: &Rig, contender: Contender, is_stale: bool) -> f64 {
    let server = rig.server(contender);
    const LATER: &str =
        "update graphile_worker._private_jobs set run_at = now() + interval '1 hour'";
    const ONE_JOB: &str =
        "begin; select graphile_worker.add_job('empty'); commit; select pg_sleep(0.005);";
    rig.prepare(contender, &[insert(1, "timed", "null"), LATER.into()]);
    rig.while_running(contender, || {
        server.sql(&ONE_JOB.repeat(100));
        let analyse = if is_stale { "" } else { "analyze graphile_worker._private_jobs;" };
        let burst = insert(200_000, "empty", "null");
        server.sql(&format!(
            "{burst}; {analyse} select pg_notify('jobs:insert', '{{\"count\":10}}')"
        ));
        rate(SMALL, WINDOW)
    })
}

/// A million older jobs are of a kind that may not run. The engine has no limit or pause, and does
/// not know that kind.
fn behind_a_million(rig: &Rig) {
    const PAUSE: &str = "insert into graphile_worker.igo_pauses values ('timed')";
    const RESUME: &str = "delete from graphile_worker.igo_pauses";
    let igo_rates = [LARGE, 0].map(|waiting| {
        rig.prepare(Igo, &[insert(waiting, "timed", "null")]);
        let limited = rate_of_newcomers(rig, Igo);
        rig.server(Igo).sql(PAUSE);
        let paused = rate_of_newcomers(rig, Igo);
        rig.server(Igo).sql(RESUME);
        (limited, paused)
    });
    let [(limited, paused), (alone, alone_again)] = igo_rates;
    let [unknown, engine_alone] = [LARGE, 0].map(|waiting| {
        rig.prepare(Engine, &[insert(waiting, "timed", "null")]);
        rate_of_newcomers(rig, Engine)
    });
    let situation = "Behind a million jobs of a limited kind, or alone";
    print_comparison(situation, &[limited, alone, unknown, engine_alone]);
    print_comparison("The same for a paused kind", &[paused, alone_again, unknown, engine_alone]);
}

/// The median rate of empty jobs that are added behind whatever else is in the queue.
fn rate_of_newcomers(rig: &Rig, contender: Contender) -> f64 {
    const CLEAR: &str = "delete from graphile_worker._private_jobs where task_id =
                         (select id from graphile_worker._private_tasks where identifier = 'empty')";
    let [[median]] = medians(3, &[()], |()| {
        for statement in [CLEAR, &insert(SMALL, "empty", "null"), "vacuum analyze", "checkpoint"] {
            rig.server(contender).sql(statement);
        }
        [rig.while_running(contender, || rate(SMALL, WINDOW))]
    });
    median
}

fn time_to_delete_unused_queues(rig: &Rig) {
    rig.prepare(Igo, &[queues(SMALL)]);
    let are_left = "select exists (select from graphile_worker._private_job_queues)";
    let seconds = rig.while_running(Igo, || {
        let began = Instant::now();
        while rig.server(Igo).sql(are_left) == "t" {
            assert!(began.elapsed() < NO_WINDOW, "the rows stay");
            sleep(Duration::from_millis(200));
        }
        began.elapsed().as_secs_f64()
    });
    println!(
        "\nigo has deleted the rows of 100,000 unused serial queues {seconds:.0} s after its start."
    );
}
