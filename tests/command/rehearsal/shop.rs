//! A generated project in a git repository, whose working tree is the next release.

use std::{
    fs,
    path::PathBuf,
    process::{Command, Stdio},
    sync::MutexGuard,
};

use igo_tests::{assert_has, succeed};
use serde_json::Value;

use crate::{released::EarlierRelease, workshop::Workshop};

pub(super) const ANNOUNCE: &str = r#"POST /announcements {"text":"hi"}"#;
pub(super) const ADD_NOTE: &str = r#"POST /notes {"text":"hi"}"#;

pub(super) struct Shop {
    pub(super) workshop: MutexGuard<'static, Workshop>,
    pub(super) folder: PathBuf,
}

/// The JSON that a rehearsal has printed.
pub(super) struct Report(pub(super) Value);

impl Shop {
    /// As `igo new` wrote it, with that committed. It is used again, which saves a build of igo.
    pub(super) fn with_jobs() -> Self {
        let shop = Self::enter();
        if !shop.folder.join(".git/refs/tags/generated").exists() {
            shop.generate(shop.workshop.igo("new shop --features db,jobs"));
            shop.git("tag generated");
        }
        shop.git("reset --hard generated");
        shop.git("clean -fd");
        shop
    }

    /// Committed as that release wrote it, and then upgraded.
    pub(super) fn upgraded_from(release: &EarlierRelease, features: &str) -> Self {
        let shop = Self::enter();
        let old_igo = release.program(&shop.workshop, "igo");
        shop.generate(shop.workshop.command(old_igo, &format!("new shop --features {features}")));
        succeed(&mut shop.igo("upgrade"));
        shop
    }

    fn enter() -> Self {
        let workshop = Workshop::enter();
        Self { folder: workshop.root.join("shop"), workshop }
    }

    fn generate(&self, mut new: Command) {
        self.workshop.remove_shop();
        succeed(new.current_dir(&self.workshop.root));
        self.replace("igo.production.toml", r#"delay = "5s""#, r#"delay = "1s""#);
        self.git("init");
        self.commit();
    }

    pub(super) fn commit(&self) {
        self.git("add -A");
        self.git("commit -m release");
    }

    pub(super) fn git(&self, words: &str) -> String {
        let mut git = self.workshop.command("git", words);
        succeed(
            git.current_dir(&self.folder)
                .envs([("GIT_DIR", ".git"), ("GIT_CONFIG_GLOBAL", "/dev/null")]),
        )
    }

    pub(super) fn igo(&self, words: &str) -> Command {
        let mut igo = self.workshop.igo(words);
        igo.current_dir(&self.folder);
        igo
    }

    pub(super) fn write(&self, file: &str, text: &str) {
        fs::write(self.folder.join(file), text).unwrap();
    }

    #[track_caller]
    pub(super) fn replace(&self, file: &str, old: &str, new: &str) {
        let text = fs::read_to_string(self.folder.join(file)).unwrap();
        assert_has(&text, &[old]);
        self.write(file, &text.replace(old, new));
    }

    /// A short rehearsal from the last commit, which lists the notes and sends `request`.
    pub(super) fn drill(&self, options: &str, request: &str) -> Command {
        let short = "drill --from HEAD --clients 4 --warm-up 500ms --path /notes";
        let mut drill = self.igo(&format!("{short} {options}"));
        drill.args(["--path", request]);
        drill
    }

    /// Stalls are left out of the verdict, since a busy machine causes them too.
    #[track_caller]
    pub(super) fn rehearse(&self, options: &str, request: &str) -> Report {
        Report::of(&mut self.drill(&format!("--json --max-stall 1m {options}"), request))
    }
}

impl Report {
    #[track_caller]
    pub(super) fn of(drill: &mut Command) -> Self {
        let output = drill.stdin(Stdio::null()).output().unwrap();
        let complaint = String::from_utf8_lossy(&output.stderr);
        let report: Value = serde_json::from_slice(&output.stdout).expect(&complaint);
        assert_eq!(output.status.code(), Some(if report["passed"] == true { 0 } else { 1 }));
        Self(report)
    }

    /// Asserts the kinds of the findings that fail, and returns what they say.
    #[track_caller]
    pub(super) fn assert_problems(&self, kinds: &[&str]) -> String {
        let findings = self.0["findings"].as_array().unwrap();
        let problems: Vec<_> = findings.iter().filter(|finding| finding["fails"] == true).collect();
        let mut found: Vec<_> = problems.iter().map(|problem| &problem["kind"]).collect();
        found.dedup();
        assert_eq!(found, kinds.iter().collect::<Vec<_>>(), "{:#}", self.0["findings"]);
        assert_eq!(self.0["passed"], kinds.is_empty());
        let text = |problem: &&Value| {
            ["summary", "advice"].map(|key| problem[key].as_str().unwrap().to_owned())
        };
        problems.iter().flat_map(text).collect::<Vec<_>>().join("\n")
    }

    /// One field of each phase.
    pub(super) fn by_phase(&self, field: &str) -> Vec<&Value> {
        self.0["deploy"].as_array().unwrap().iter().map(|phase| &phase[field]).collect()
    }
}
