//! The check's verdict on each change in `cases/`.
//!
//! A line there has the kinds that must fail, joined by `+`, or `safe`, and then the change. In the
//! change, `\n` ends a line and `\f` begins the next file. `cases/deployed.sql` is what exists before.

use std::collections::BTreeSet;

use super::{check::report_of, project::Project};

fn assert_verdicts(cases: &str) {
    let project = Project::new();
    project.write("V1__deployed.sql", include_str!("cases/deployed.sql"));
    let mut wrong = Vec::new();
    let cases: Vec<_> =
        cases.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).collect();
    for case in &cases {
        let (expected, change) = case.split_once(' ').unwrap();
        let change = change.trim().replace("\\n", "\n");
        let (first, second) = change.split_once("\\f").unwrap_or((&change, ""));
        project.write("V2__change.sql", first);
        project.write("V3__change.sql", second);

        let report = report_of(project.command().args(["--since", "1"]));
        let failing = report["findings"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|finding| finding["fails"] == true);
        let kinds: BTreeSet<_> = failing.map(|finding| finding["kind"].as_str().unwrap()).collect();
        let verdict = if report["passed"] == true {
            "safe".to_owned()
        } else {
            Vec::from_iter(kinds).join("+")
        };
        if verdict != expected || report.get("error").is_some() {
            wrong.push(format!("{case}\n    {report}"));
        }
    }
    assert!(cases.len() > 10 && wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn changes_to_columns() {
    assert_verdicts(include_str!("cases/columns.txt"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn changes_to_indexes_and_constraints() {
    assert_verdicts(include_str!("cases/constraints.txt"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn changes_to_tables_and_their_rows() {
    assert_verdicts(include_str!("cases/tables.txt"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn changes_to_views_functions_and_types() {
    assert_verdicts(include_str!("cases/objects.txt"));
}
