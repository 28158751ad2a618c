//! `igo doctor`, on files as people write them. The cases are in `cases/*.txt`.
//!
//! A case begins with `### TITLE`. Its next line lists every finding that is wrong or not checked,
//! as `wrong:RULE` and `not_checked:RULE`, or is `sound`. It ends in `fixed` if `--fix` must mend all
//! that is wrong. Otherwise `--fix` must change nothing. Each file follows a line `--- PATH`. The
//! project has no other deployment file than the generated Dockerfile, and its kill time is 20 s.

use std::{collections::BTreeSet, fs};

use serde_json::Value;

use crate::folder::Folder;

/// A container that is sound, to which a case adds lines. `POD` stands for this in a file.
const POD: &str = "apiVersion: apps/v1
kind: Deployment
metadata: {name: shop}
spec:
  template:
    metadata: {labels: {app: shop}}
    spec:
      containers:
        - name: shop
          image: example.com/team/shop:1
          startupProbe: {httpGet: {path: /health/ready, port: web}}";

pub(crate) fn bare_project() -> Folder {
    let project = Folder::project("");
    fs::remove_dir_all(project.path.join("deploy")).unwrap();
    for file in ["compose.yaml", "ecosystem.config.js"] {
        fs::remove_file(project.path.join(file)).unwrap();
    }
    project
}

pub(crate) fn findings(project: &Folder, options: &str) -> BTreeSet<String> {
    let output = project.command(&format!("doctor --json {options}")).output().unwrap();
    let report: Value =
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    assert_eq!(output.status.success(), report["summary"]["wrong"] == 0);
    let named = |it: &Value| {
        format!("{}:{}", it["verdict"].as_str().unwrap(), it["rule"].as_str().unwrap())
    };
    let all = report["findings"].as_array().unwrap().iter().map(named);
    all.filter(|it| !it.starts_with("sound") && !it.starts_with("note")).collect()
}

fn run(cases: &str) {
    let project = bare_project();
    let (dockerfile, ignored) = (project.read("Dockerfile"), project.read(".dockerignore"));
    let mut faults = Vec::new();
    for case in cases.replace("POD", POD).split("### ").skip(1) {
        let (head, files) = case.split_once("\n--- ").unwrap();
        let (title, expected) = head.split_once('\n').unwrap();
        let files: Vec<_> =
            files.split("\n--- ").map(|file| file.split_once('\n').unwrap()).collect();
        files.iter().for_each(|(name, text)| project.write(name, format!("{text}\n")));

        let wanted: BTreeSet<_> =
            expected.split(' ').filter(|it| it.contains(':')).map(String::from).collect();
        let found = findings(&project, "");
        let after = findings(&project, "--fix");
        let is_unchanged =
            files.iter().all(|(name, text)| project.read(name) == format!("{text}\n"));
        let is_mended = after.iter().all(|it| !it.starts_with("wrong"));
        if found != wanted || !if expected.ends_with("fixed") { is_mended } else { is_unchanged } {
            faults.push(format!(
                "{title}: found {found:?}, then {after:?}, unchanged: {is_unchanged}"
            ));
        }
        files.iter().for_each(|(name, _)| fs::remove_file(project.path.join(name)).unwrap());
        project.write("Dockerfile", &dockerfile);
        project.write(".dockerignore", &ignored);
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn dockerfiles() {
    run(include_str!("cases/docker.txt"));
}

#[test]
fn compose() {
    run(include_str!("cases/compose.txt"));
}

#[test]
fn kubernetes() {
    run(include_str!("cases/kubernetes.txt"));
}

#[test]
fn systemd_and_pm2() {
    run(include_str!("cases/hosts.txt"));
}
