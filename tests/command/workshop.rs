//! One installed `igo` and one generated project, which the tests take turns with.
//!
//! Every project that is built here shares the workspace's build folder and profile, so that a
//! dependency is compiled once.

use std::{
    env,
    ffi::OsStr,
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
    sync::{LazyLock, Mutex, MutexGuard, PoisonError},
};

use igo_tests::succeed;

const SOURCES: &str = "Cargo.toml Cargo.lock LICENSE-APACHE LICENSE-MIT rustfmt.toml docs igo-cache \
                       igo-cli igo-core igo-db igo-doctor igo-http igo-jobs igo-project igo-telemetry \
                       igo-test templates tests";
const PROFILE: &str =
    "[profile.dev]\ndebug = 'line-tables-only'\n[profile.dev.package.'*']\ndebug = false\n";
/// A git repository with igo's sources as they are now. Dropping it deletes it, and Cargo's copies.
pub(crate) struct Repository {
    pub(crate) folder: PathBuf,
}

impl Repository {
    pub(crate) fn url(&self) -> String {
        format!("file://{}", self.folder.display())
    }
}

impl Drop for Repository {
    fn drop(&mut self) {
        fs::remove_dir_all(&self.folder).unwrap();
        // Cargo names its copies after the repository.
        let name = self.folder.file_name().unwrap().to_string_lossy();
        let home = env::var_os("CARGO_HOME").map(PathBuf::from);
        let home = home.unwrap_or_else(|| env::home_dir().unwrap().join(".cargo"));
        for copies in ["git/db", "git/checkouts"] {
            for copy in fs::read_dir(home.join(copies)).into_iter().flatten().flatten() {
                if copy.file_name().to_string_lossy().starts_with(&*name) {
                    fs::remove_dir_all(copy.path()).unwrap();
                }
            }
        }
    }
}

pub(crate) struct Workshop {
    pub(crate) root: PathBuf,
    /// As `igo new myapp` wrote it.
    pub(crate) project: PathBuf,
}

impl Workshop {
    pub(crate) fn enter() -> MutexGuard<'static, Self> {
        static ONLY: LazyLock<Mutex<Workshop>> = LazyLock::new(|| Mutex::new(Workshop::set_up()));
        ONLY.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn set_up() -> Self {
        let root = Path::new(env!("CARGO_TARGET_TMPDIR")).join("workshop");
        if root.exists() {
            fs::remove_dir_all(&root).unwrap();
        }
        fs::create_dir_all(root.join(".cargo")).unwrap();
        fs::write(root.join(".cargo/config.toml"), PROFILE).unwrap();
        let workshop = Self { project: root.join("myapp"), root };
        workshop.install();
        succeed(workshop.igo("new myapp").current_dir(&workshop.root));
        workshop
    }

    /// From a git URL. The repository and Cargo's copies of it are then deleted.
    fn install(&self) {
        let repository = self.repository("igo-under-test");
        // Cargo never looks for changes in its own copy of a repository, so it would take an earlier
        // build for this one.
        let mut clean =
            self.cargo_for_igo("clean -p igo-cli -p igo-doctor -p igo-project -p igo-core");
        succeed(clean.current_dir(&repository.folder));
        let mut install =
            self.cargo_for_igo("install --debug --locked igo-cli --root . --target-dir target");
        succeed(install.args(["--git", &repository.url()]).current_dir(&self.root));
    }

    pub(crate) fn repository(&self, name: &str) -> Repository {
        let folder = self.snapshot(name);
        for words in ["init -q", "add -A", "commit -qm igo"] {
            let mut git = self.command("git", words);
            // The same sources make the same commit, which Cargo then need not compile again.
            git.envs(["AUTHOR", "COMMITTER"].map(|who| (format!("GIT_{who}_DATE"), "@0 +0000")));
            succeed(git.env("GIT_CONFIG_GLOBAL", "/dev/null").current_dir(&folder));
        }
        Repository { folder }
    }

    /// Clears the place of the project `shop`. Every test of `--from` has its project there, since
    /// each place gets a build folder of its own for the old release.
    pub(crate) fn remove_shop(&self) {
        let shop = self.root.join("shop");
        if shop.exists() {
            fs::remove_dir_all(shop).unwrap();
        }
    }

    /// Lets the old release of the project in `folder` be built where that of `shop` is.
    pub(crate) fn share_old_builds_with_shop(&self, folder: &Path) {
        let cache_of = |project: &Path| {
            let mut hash = self.command("sh", "-c");
            let digest = succeed(hash.arg(r#"printf %s "$0" | sha256sum"#).arg(project));
            self.root.with_file_name("cache").join("igo").join(&digest[..16])
        };
        let shared = cache_of(&self.root.join("shop")).join("target");
        let own = cache_of(folder);
        if own.exists() {
            fs::remove_dir_all(&own).unwrap();
        }
        fs::create_dir_all(&shared).unwrap();
        fs::create_dir(&own).unwrap();
        symlink(shared, own.join("target")).unwrap();
    }

    /// A copy of igo's sources as they are now.
    pub(crate) fn snapshot(&self, name: &str) -> PathBuf {
        let copy = self.root.join(name);
        fs::create_dir(&copy).unwrap();
        let mut cp = self.command("cp", &format!("-RP {SOURCES}"));
        succeed(cp.arg(&copy).current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/..")));
        copy
    }

    pub(crate) fn igo(&self, words: &str) -> Command {
        self.command(self.root.join("bin/igo"), words)
    }

    pub(crate) fn cargo(&self, words: &str) -> Command {
        self.command(env!("CARGO"), words)
    }

    /// With a build folder that only builds of the command use.
    pub(crate) fn cargo_for_igo(&self, words: &str) -> Command {
        let mut cargo = self.cargo(words);
        cargo.env("CARGO_BUILD_BUILD_DIR", self.root.with_file_name("command-build"));
        cargo
    }

    /// In the project's folder, with none of the caller's settings.
    pub(crate) fn command(&self, program: impl AsRef<OsStr>, words: &str) -> Command {
        let mut command = Command::new(program);
        command.args(words.split_whitespace()).current_dir(&self.project);
        let settings = ["IGO_", "PORT", "DATABASE_URL", "REDIS_URL", "RUST_LOG"];
        // What Cargo tells this test about its package would make build scripts run again.
        let cargos = ["CARGO_PKG_", "CARGO_MANIFEST_", "CARGO_TARGET_DIR", "OUT_DIR"];
        for (name, _) in env::vars_os() {
            if settings.iter().chain(&cargos).any(|start| name.to_string_lossy().starts_with(start))
            {
                command.env_remove(name);
            }
        }
        let workspace_build = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
        command.env("CARGO_BUILD_BUILD_DIR", workspace_build).env("PORT", "0");
        command.env("XDG_CACHE_HOME", self.root.with_file_name("cache"));
        for role in ["AUTHOR", "COMMITTER"] {
            command.env(format!("GIT_{role}_NAME"), "igo").env(format!("GIT_{role}_EMAIL"), "");
        }
        command
    }

    /// Builds ahead, since a test waits only so long for a running app. Gives the service.
    pub(crate) fn build(&self, flags: &str) -> PathBuf {
        succeed(&mut self.cargo(&format!("build {flags}")));
        self.project.join("target/debug/myapp")
    }
}
