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

    pub(crate) fn command(&self, words: &str) -> Command {
        self.tool(env!("CARGO_BIN_EXE_igo"), words)
    }

    /// Runs `igo` in a subfolder, which is created if need be.
    pub(crate) fn command_in(&self, subfolder: &str, words: &str) -> Command {
        fs::create_dir_all(self.path.join(subfolder)).unwrap();
        let mut igo = self.command(words);
        igo.current_dir(self.path.join(subfolder));
        igo
    }

    #[track_caller]
    pub(crate) fn git(&self, words: &str) -> String {
        let words = format!("-c user.name=igo -c user.email= {words}");
        expect(&mut self.tool("git", &words), 0).trim().to_owned()
    }

    /// Every package that is built here, with its source. It fails unless the lock file is right.
    #[track_caller]
    pub(crate) fn locked_packages(&self) -> String {
        let tree = "tree --locked --offline --workspace --prefix none";
        expect(&mut self.tool(env!("CARGO"), tree), 0)
    }

    /// With no terminal, no `USER`, no git identity and none of the caller's settings.
    fn tool(&self, program: &str, words: &str) -> Command {
        let mut tool = Command::new(program);
        let toolchain = ["PATH", "CARGO", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN"];
        tool.env_clear().env("HOME", self.home.path()).env("CARGO_HOME", cargo_home());
        tool.envs(toolchain.iter().filter_map(|name| Some((name, env::var_os(name)?))));
        tool.args(words.split_whitespace()).current_dir(&self.path).stdin(Stdio::null());
        tool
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

/// Where Cargo has the index that it needs to resolve a project offline.
pub(crate) fn cargo_home() -> PathBuf {
    env::var_os("CARGO_HOME").map_or_else(|| env::home_dir().unwrap().join(".cargo"), PathBuf::from)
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
