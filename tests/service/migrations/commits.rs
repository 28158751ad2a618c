//! A file's own `BEGIN` and `COMMIT`.

use igo_tests::{Process, assert_has};

use super::project::Project;

#[test]
#[ignore = "needs PostgreSQL"]
fn a_commit_releases_the_locks_before_the_rest_of_the_file_runs() {
    let project = Project::new();
    project.postgres.sql("create table t (a int)");
    let gate = project.hold("select pg_advisory_lock(1)");
    project.write(
        "V1__steps.sql",
        "alter table t add b int; commit; set lock_timeout = '1h'; select pg_advisory_lock(1);",
    );
    let mut script = Process::spawn(&mut project.command());
    script.wait_for("It goes on waiting");
    assert_eq!(project.postgres.sql("set lock_timeout = '30s'; select count(b) from t"), "0");
    drop(gate);
    script.expect_exit(0);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_failure_after_a_commit_says_what_stays_and_how_to_go_on() {
    let project = Project::new();
    let blocks =
        "begin;\ncreate table a ();\ncommit;\nbegin;\ncreate table b (\n  id int,,\n);\nend;";
    project.write("V1__blocks.sql", blocks);
    let log = project.migrate(1);
    assert_has(&log, &["V1__blocks.sql: line 6: syntax error", "up to line 3 stays", "first line"]);
    assert_eq!(project.tables(), "a");

    let mended = blocks.replace(",,", "").replace("table a", "table if not exists a");
    project.write("V1__blocks.sql", &mended);
    project.migrate(0);
    assert_eq!(project.tables(), "a b");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_file_with_one_outer_transaction_is_atomic_with_its_row_in_the_history() {
    let project = Project::new();
    project.write("V1__first.sql", "select 1");
    project.migrate(0);
    project.postgres.sql("alter table refinery_schema_history add check (version < 2)");
    project.write("V2__whole.sql", "begin;\ncreate table a ();\ncommit;\n-- The end.\n");
    let log = project.migrate(1);
    assert!(log.contains("violates check constraint") && !log.contains("stays"), "{log}");
    assert_eq!(project.tables(), "");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn files_that_depend_on_their_commits_apply() {
    let project = Project::new();
    let files = [
        "create type mood as enum ('sad')",
        "begin; alter type mood add value 'glad'; commit; create table a (m mood default 'glad');",
        "create schema other; begin; set local search_path = other; commit; create table b ()",
        "begin; create table c (id int primary key, up int references c initially deferred);
         insert into c values (1, 2); insert into c values (2, 1); commit; alter table c add note text;
         begin; insert into c values (3, 4); insert into c values (4, 3); commit;",
        "begin isolation level serializable; select 1; commit and chain;
         create table d as select current_setting('transaction_isolation') as level; commit;
         begin; set lock_timeout = 0; set transaction isolation level repeatable read;
         insert into d values (current_setting('transaction_isolation'));",
        "-- no-transaction\nbegin; create table undone (); rollback; begin; create table e (); end;",
    ];
    for (index, sql) in files.iter().enumerate() {
        project.write(&format!("V{}__file.sql", index + 1), sql);
    }
    project.migrate(0);
    assert_eq!(project.tables(), "a b c d e");
    assert_eq!(project.postgres.sql("table d"), "serializable\nrepeatable read");
}
