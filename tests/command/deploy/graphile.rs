//! Graphile Worker's own Node.js package, on the same queue.

use std::{env, fs, process::Command};

use igo_tests::{Postgres, Process, Wire, eventually, succeed};

const ENQUEUE: &str = "
    const { makeWorkerUtils } = require('graphile-worker');
    makeWorkerUtils({ connectionString: process.env.DATABASE_URL }).then(async (utils) => {
        await utils.migrate();
        await utils.addJob('work', { id: 'node' }, { queueName: 'serial', jobKey: 'k' });
        await utils.release();
    })";
const WORK: &str = "
    const { runOnce } = require('graphile-worker');
    const taskList = { work: ({ id }) => console.log(`node ran ${id}`) };
    runOnce({ connectionString: process.env.DATABASE_URL, taskList })";

fn node(postgres: &Postgres, program: &str) -> String {
    let mut node = Command::new("node");
    node.env("NODE_PATH", env::var_os("GRAPHILE_WORKER").expect("tests/run installs it"));
    succeed(node.env("DATABASE_URL", postgres.url()).args(["-e", program]))
}

fn specimen(postgres: &Postgres, concurrency: &str) -> Process {
    let mut specimen = Command::new(env!("CARGO_BIN_EXE_specimen"));
    specimen.env_clear().env("DATABASE_URL", postgres.url());
    specimen.env("SPECIMEN_MARKS", postgres.folder().join("marks"));
    specimen.envs([("PORT", "0"), ("SPECIMEN_JOBS", "1"), ("IGO_JOBS__CONCURRENCY", concurrency)]);
    let specimen = Process::spawn(&mut specimen);
    specimen.wait_for("ready pid=");
    specimen
}

#[test]
#[ignore = "needs Graphile Worker's package: use tests/run --deploy"]
fn igo_runs_the_jobs_of_sql_and_of_node_whichever_installed_the_schema() {
    for is_node_first in [true, false] {
        let postgres = Postgres::start();
        let early = (!is_node_first).then(|| specimen(&postgres, "1"));
        node(&postgres, ENQUEUE);
        postgres.sql("select graphile_worker.add_job('work', json_build_object('id', 'sql'))");
        let mut app = early.unwrap_or_else(|| specimen(&postgres, "1"));
        let marks = || fs::read_to_string(postgres.folder().join("marks")).unwrap_or_default();
        eventually("both run", || marks() == "start node\ndone node\nstart sql\ndone sql\n");
        app.stop();
        assert_eq!(postgres.sql("select count(*) from graphile_worker.jobs"), "0");
    }
}

#[test]
#[ignore = "needs Graphile Worker's package: use tests/run --deploy"]
fn a_worker_in_node_runs_a_job_that_igo_has_enqueued() {
    let postgres = Postgres::start();
    let app = specimen(&postgres, "0");
    let address = app.address_after("listening on http://");
    assert_eq!(Wire::connect(address).ask("POST /jobs?id=7").status, 200);
    assert!(node(&postgres, WORK).contains("node ran 7"));
    assert_eq!(postgres.sql("select count(*) from graphile_worker.jobs"), "0");
}
