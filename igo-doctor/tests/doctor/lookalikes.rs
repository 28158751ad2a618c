//! Files for which the doctor has no reader. In `lookalikes/*.txt`, each follows a line `--- PATH`.

use crate::project::Shop;

const KILL_TIME: &str = "The app needs the kill time, 20s, between SIGTERM and SIGKILL.";

/// Examines each file in a project of its own, as it is and as Windows would save it. Returns the
/// reports for which `is_right`, which also gets the file's name, is false.
fn wrong_reports(files: &str, is_right: impl Fn(&str, &str) -> bool) -> Vec<String> {
    let mut wrong = Vec::new();
    for file in format!("\n{files}").split("\n--- ").skip(1) {
        let (name, text) = file.split_once('\n').unwrap();
        let shop = Shop::new();
        for text in [format!("{text}\n"), format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"))] {
            shop.write(name, &text);
            let report = shop.report();
            if !is_right(name, &report) {
                wrong.push(format!("{name}: {report}"));
                break;
            }
        }
    }
    wrong
}

fn lists_only(name: &str, report: &str) -> bool {
    report.contains(&format!("  {name}:")) && report.contains(" 0 wrong, 1 not checked.")
}

#[test]
fn a_file_that_runs_the_app_is_listed_with_the_kill_time() {
    let is_right =
        |name: &str, report: &str| lists_only(name, report) && report.contains(KILL_TIME);
    let wrong = wrong_reports(include_str!("lookalikes/runs.txt"), is_right);
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_file_that_sends_to_the_app_is_listed_with_what_it_must_ask() {
    let is_right =
        |name: &str, report: &str| lists_only(name, report) && report.contains("http.port");
    let wrong = wrong_reports(include_str!("lookalikes/routes.txt"), is_right);
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_file_that_only_mentions_the_app_is_left_alone() {
    let is_right = |_: &str, report: &str| report.contains(" 0 wrong, 0 not checked.");
    let wrong = wrong_reports(include_str!("lookalikes/innocent.txt"), is_right);
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
