//! The manual's tutorial, followed to the letter.

use std::{env, fs, path::PathBuf, process::Command};

use igo_tests::{Process, Signal, assert_has, eventually, free_address, succeed};

use crate::workshop::Workshop;

const TUTORIAL: &str = include_str!("../../docs/tutorial.md");

/// Somebody at a terminal, with a second one for the service.
struct Reader<'a> {
    workshop: &'a Workshop,
    folder: PathBuf,
    port: String,
    service: Option<Process>,
    last_output: String,
}

impl Reader<'_> {
    /// Does what a block of code and the paragraph before it say.
    fn follow(&mut self, paragraph: &str, language: &str, code: &str) {
        let quoted: Vec<_> = paragraph.split('`').skip(1).step_by(2).collect();
        if paragraph.contains("Press Ctrl-C") {
            let mut service = self.service.take().unwrap();
            service.signal_group(Signal::INT);
            service.expect_exit(0);
        }
        match language {
            "sh" if paragraph.ends_with("It fails:") => {
                let output = self.shell(code).output().unwrap();
                self.last_output = String::from_utf8(output.stdout).unwrap();
                assert_eq!(output.status.code(), Some(1), "{}", self.last_output);
            }
            "sh" => {
                for line in code.lines() {
                    self.type_in(line);
                }
            }
            "text" => assert_has(&self.last_output, &Vec::from_iter(code.lines().map(str::trim))),
            _ if paragraph.starts_with("Save this as") => {
                fs::write(self.folder.join(quoted[0]), code).unwrap();
            }
            _ => {
                assert!(paragraph.starts_with("In `"), "{paragraph}");
                let file = self.folder.join(quoted[0]);
                let line = quoted[1];
                let text = fs::read_to_string(&file).unwrap();
                assert_eq!(text.matches(line).count(), 1, "{line}");
                let kept = if paragraph.contains("in place of") { "" } else { line };
                fs::write(file, text.replace(line, &format!("{kept}\n{code}"))).unwrap();
            }
        }
    }

    fn type_in(&mut self, line: &str) {
        if let Some(folder) = line.strip_prefix("cd ") {
            self.folder.push(folder);
        } else if line.starts_with("igo run") {
            // A process has a time limit for getting ready, and a build has none.
            succeed(&mut self.shell("cargo build"));
            let service = Process::spawn(&mut self.shell(&format!("exec {line}")));
            service.wait_for("ready pid=");
            self.service = Some(service);
        } else if let Some(request) = line.strip_prefix("curl ") {
            // A reader would wait until the watcher has swapped the new build in.
            let mut curl =
                self.shell(&format!("curl --fail {}", request.replace("3000", &self.port)));
            eventually("the service has this route", || {
                let output = curl.output().unwrap();
                self.last_output = String::from_utf8(output.stdout).unwrap();
                output.status.success()
            });
        } else {
            self.last_output = succeed(&mut self.shell(line));
        }
    }

    fn shell(&self, line: &str) -> Command {
        let mut shell = self.workshop.command("sh", "-c");
        let path = format!("{}/bin:{}", self.workshop.root.display(), env::var("PATH").unwrap());
        shell.arg(line).current_dir(&self.folder).env("PATH", path).env("PORT", &self.port);
        shell.env("no_proxy", "127.0.0.1");
        shell
    }
}

#[test]
#[ignore = "compiles a project, and needs PostgreSQL and curl: use tests/run --deploy"]
fn every_step_works_as_written() {
    let workshop = Workshop::enter();
    workshop.remove_shop();
    let mut reader = Reader {
        workshop: &workshop,
        folder: workshop.root.clone(),
        port: free_address().port().to_string(),
        service: None,
        last_output: String::new(),
    };
    let parts: Vec<_> = TUTORIAL.split("```").collect();
    for [prose, block] in parts.as_chunks().0 {
        let (language, code) = block.split_once('\n').unwrap();
        reader.follow(prose.trim().rsplit("\n\n").next().unwrap(), language, code);
    }
    assert_has(&reader.last_output, &["The drill passed."]);
}
