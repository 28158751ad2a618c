//! A project named `shop` in a temporary folder. It has the template's settings and scripts, and no
//! other deployment file than the template's Dockerfile. Its kill time is 20 s.

use std::{collections::BTreeSet, fs, path::Path};

use igo_doctor::Report;
use igo_project::Project;
use tempfile::TempDir;

const TEMPLATE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../templates/app");
const FILES: [&str; 8] = [
    ".dockerignore.in",
    "Cargo.toml.in",
    "Dockerfile",
    "igo.production.toml",
    "igo.toml",
    "src/bin/migrate.rs",
    "src/bin/stats.rs",
    "src/web/mod.rs",
];

pub(crate) struct Shop {
    folder: TempDir,
}

impl Shop {
    pub(crate) fn new() -> Self {
        let shop = Self { folder: TempDir::new().unwrap() };
        for file in FILES {
            let text = fs::read_to_string(Path::new(TEMPLATE).join(file)).unwrap();
            let text = text.replace("{{project-name}}", "shop").replace("{{port}}", "3000");
            shop.write(file.trim_end_matches(".in"), &text);
        }
        shop
    }

    pub(crate) fn read(&self, file: &str) -> String {
        fs::read_to_string(self.folder.path().join(file)).unwrap()
    }

    pub(crate) fn write(&self, file: &str, text: &str) {
        let path = self.folder.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// Returns what is wrong or not checked, as `VERDICT:RULE`.
    pub(crate) fn examine(&self) -> BTreeSet<String> {
        problems(&igo_doctor::examine(&self.project(), &[]).unwrap())
    }

    /// Returns the report as the command prints it.
    pub(crate) fn report(&self) -> String {
        igo_doctor::examine(&self.project(), &[]).unwrap().to_string()
    }

    /// Applies the fixes, and returns what is left.
    pub(crate) fn fix(&self) -> BTreeSet<String> {
        problems(&igo_doctor::fix(&self.project(), &[]).unwrap())
    }

    fn project(&self) -> Project {
        Project::at(self.folder.path()).unwrap().unwrap()
    }
}

fn problems(report: &Report) -> BTreeSet<String> {
    let json = report.to_json();
    let mut problems = BTreeSet::new();
    for finding in json["findings"].as_array().unwrap() {
        let verdict = finding["verdict"].as_str().unwrap();
        if matches!(verdict, "wrong" | "not_checked") {
            problems.insert(format!("{verdict}:{}", finding["rule"].as_str().unwrap()));
        }
    }
    assert_eq!(report.wrong() > 0, problems.iter().any(|problem| problem.starts_with("wrong:")));
    problems
}
