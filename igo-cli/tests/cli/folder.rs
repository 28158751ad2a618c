//! A temporary folder in which `igo` is run.

use std::{
    env, fs,
    path::PathBuf,
    process::{Command, Stdio},
};

use tempfile::TempDir;

pub(crate) struct Folder {
    pub(crate) path: PathBuf,
    home: TempDir,
}

impl Folder {
    pub(crate) fn empty() -> Self {
        let home = TempDir::new().unwrap();
        Self { path: home.path().to_owned(), home }
    }

    /// The root of a new project named `shop`.
    pub(crate) fn project(options: &str) -> Self {
        let mut folder = Self::empty();
        folder.succeed(&format!("new shop {options}"));
        folder.path.push("shop");
        folder
    }

    /// With no terminal, no `USER`, no git identity and none of the caller's settings.
    pub(crate) fn command(&self, words: &str) -> Command {
        let mut igo = Command::new(env!("CARGO_BIN_EXE_igo"));
        let toolchain = ["PATH", "CARGO", "CARGO_HOME", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN"];
        igo.env_clear().env("HOME", self.home.path());
        igo.envs(toolchain.iter().filter_map(|name| Some((name, env::var_os(name)?))));
        igo.args(words.split_whitespace()).current_dir(&self.path).stdin(Stdio::null());
        igo
    }

    #[track_caller]
    pub(crate) fn succeed(&self, words: &str) -> String {
        expect(&mut self.command(words), 0)
    }

    #[track_caller]
    pub(crate) fn fail(&self, words: &str) -> String {
        expect(&mut self.command(words), 1)
    }

    #[track_caller]
    pub(crate) fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path.join(file)).unwrap()
    }

    pub(crate) fn write(&self, file: &str, text: impl AsRef<[u8]>) {
        let path = self.path.join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    #[track_caller]
    pub(crate) fn edit(&self, file: &str, old: &str, new: &str) {
        let text = self.read(file);
        assert_has(&text, old);
        self.write(file, text.replacen(old, new, 1));
    }

    /// Saves a file again as an editor on Windows might.
    pub(crate) fn add_bom_and_crlf(&self, file: &str) {
        self.write(file, format!("\u{feff}{}", self.read(file).replace('\n', "\r\n")));
    }

    pub(crate) fn has(&self, file: &str) -> bool {
        self.path.join(file).exists()
    }

    pub(crate) fn entries(&self) -> usize {
        fs::read_dir(&self.path).unwrap().count()
    }
}

/// Checks the exit code, and gives standard output followed by standard error.
#[track_caller]
pub(crate) fn expect(command: &mut Command, code: i32) -> String {
    let output = command.output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(code), "{:?}:\n{text}", command.get_args());
    text
}

#[track_caller]
pub(crate) fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}
