//! A project named `shop` in a temporary folder. It has the template's settings and scripts, and no
//! other deployment file than the template's Dockerfile. Its kill time is 20 s.

use std::{collections::BTreeSet, fs, path::Path};

use igo_doctor::Report;
use igo_project::Project;
use tempfile::TempDir;

const TEMPLATES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../templates");
const FILES: [&str; 8] = [
    "app/{{dockerignore}}",
    "app/Cargo.toml.in",
    "app/Dockerfile",
    "app/igo.production.toml",
    "app/igo.toml",
    "app/src/bin/migrate.rs",
    "example/src/bin/stats.rs",
    "example/src/web/mod.rs",
];
const VALUES: [(&str, &str); 5] = [
    ("{{project-name}}", "shop"),
    ("{{port}}", "3000"),
    ("{{dockerignore}}", ".dockerignore"),
    ("{{folder_in_shell}}", "."),
    ("{{except_copy}}", ""),
];

/// Renders a template for a project that meets every condition but `member`.
fn render(template: &str) -> String {
    let mut conditions = Vec::new();
    let mut text = String::new();
    for line in template.split_inclusive('\n') {
        match line.trim_end() {
            "{{else}}" => *conditions.last_mut().unwrap() ^= true,
            "{{/if}}" => conditions.truncate(conditions.len() - 1),
            condition if condition.starts_with("{{#if") => {
                conditions.push(condition != "{{#if member}}")
            }
            _ if conditions.contains(&false) => {}
            _ => text += line,
        }
    }
    VALUES.iter().fold(text, |text, (name, value)| text.replace(name, value))
}

pub(crate) struct Shop {
    folder: TempDir,
}

impl Shop {
    pub(crate) fn new() -> Self {
        let shop = Self { folder: TempDir::new().unwrap() };
        for file in FILES {
            let text = fs::read_to_string(Path::new(TEMPLATES).join(file)).unwrap();
            let (_, path) = file.trim_end_matches(".in").split_once('/').unwrap();
            shop.write(&render(path), &render(&text));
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
