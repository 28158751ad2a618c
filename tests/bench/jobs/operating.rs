//! How long an operator waits, on a queue of a million jobs.

use std::{process::Command, time::Instant};

use igo_tests::succeed;

use super::contender::{Contender::Igo, Rig, insert};

const FAIL_AND_LOCK_SOME: &str = "
    update graphile_worker._private_jobs
    set attempts = 25, locked_by = case when id % 1000 = 0 then 'other' end,
        locked_at = case when id % 1000 = 0 then now() end
    where id % 100 = 0";

pub(super) fn measure(rig: &Rig) {
    let statements = [
        insert(990_000, "empty", "null"),
        insert(10_000, "timed", "null"),
        FAIL_AND_LOCK_SOME.into(),
    ];
    rig.prepare(Igo, &statements);
    println!("\n| `jobs …` on a million jobs | s | It prints |\n|---|--:|---|");
    for words in [
        "status",
        "pause empty",
        "resume empty",
        "list --state failed --name timed",
        "cancel --running 500000",
        "retry --failed",
        "cancel --name timed",
        "cancel --name empty",
    ] {
        let mut operator = Command::new(env!("CARGO_BIN_EXE_operator"));
        operator.env("DATABASE_URL", rig.server(Igo).url()).args(words.split(' '));
        let began = Instant::now();
        let output = succeed(&mut operator);
        let seconds = began.elapsed().as_secs_f64();
        let summary = if output.lines().count() == 1 { output.trim() } else { "a table" };
        println!("| `{words}` | {seconds:.2} | {summary} |");
    }
}
