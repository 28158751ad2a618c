//! What `COPY` and `RUN` put in an image.

use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::{
    model::{Content, Doubt, Files, PROGRAM_FOLDERS, Process},
    read::{Reading, image::Build},
    source::{Place, Source, file_name, normalize, within},
};

const ARCHIVES: [&str; 5] = ["tar", "gz", "tgz", "xz", "bz2"];

/// Where a `COPY` copies to.
pub(super) struct Target {
    pub(super) path: PathBuf,
    pub(super) is_folder: bool,
}

impl Target {
    /// Gives `process` whatever `written` matches in `available`, and the programs that it may stand
    /// for. A compiled program is never among the known files.
    pub(super) fn receive(
        &self,
        reading: &Reading<'_>,
        written: &str,
        available: &Files,
        process: &mut Process,
    ) {
        let pattern = normalize(&Path::new("/").join(written));
        let name = file_name(&pattern);
        let is_a_folder = written.ends_with('/')
            || available.known.keys().any(|file| file.parent() == Some(&pattern));
        let may_hold_programs = is_a_folder
            || pattern.extension().is_none_or(|end| ARCHIVES.iter().any(|archive| end == *archive));
        let programs = process.programs.get_or_insert_default();
        programs.installed.extend([name.to_owned(), file_name(&self.path).to_owned()]);
        if reading.names_the_app(name) && !is_a_folder {
            let path = if self.is_folder { self.path.join(name) } else { self.path.clone() };
            programs.built.push(path.clone());
            process.files.known.insert(path, Content::App);
        } else if may_hold_programs {
            programs.built.push(self.path.clone());
        }
        self.receive_known(&pattern, available, &mut process.files);
    }

    fn receive_known(&self, pattern: &Path, available: &Files, files: &mut Files) {
        for (folder, doubt) in &available.opaque {
            if folder.starts_with(pattern) || pattern.starts_with(folder) {
                files.opaque.push((self.path.clone(), doubt.clone()));
            }
        }
        let Ok(glob) = glob::Pattern::new(&pattern.to_string_lossy()) else { return };
        let options = glob::MatchOptions { require_literal_separator: true, ..Default::default() };
        for (path, content) in &available.known {
            let Some(matched) =
                path.ancestors().find(|ancestor| glob.matches_path_with(ancestor, options))
            else {
                continue;
            };
            let path = match path.strip_prefix(matched) {
                Ok(below) if matched != path => self.path.join(below),
                _ if self.is_folder || matched != pattern => self.path.join(file_name(path)),
                _ => self.path.clone(),
            };
            files.known.insert(path, content.clone());
        }
    }
}

/// Reads the `.dockerignore` that applies to the Dockerfile `source`.
pub(super) fn ignored_files(reading: &Reading<'_>, source: &Source, build: &Build) -> Gitignore {
    let own = PathBuf::from(format!("{}.dockerignore", source.name.display()));
    let shared = build.context.join(".dockerignore");
    let Ok(list) = reading.sources.open(&own).or_else(|_| reading.sources.open(&shared)) else {
        return Gitignore::empty();
    };
    let mut ignored = GitignoreBuilder::new("");
    for line in list.text.lines().map(str::trim) {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let (negation, pattern) = line.strip_prefix('!').map_or(("", line), |rest| ("!", rest));
        // Unlike git's, Docker's patterns all begin at the root.
        let pattern = pattern.trim_start_matches("./").trim_matches('/');
        // A line that is no valid pattern ignores nothing.
        let _ = ignored.add_line(None, &format!("{negation}/{pattern}"));
    }
    ignored.build().unwrap_or_else(|_| Gitignore::empty())
}

/// Whether the image is known to have a folder at `path`.
pub(super) fn has_folder(process: &Process, path: &Path) -> bool {
    process.folder.as_deref() == Some(path)
        || PROGRAM_FOLDERS.iter().any(|folder| path == Path::new(folder))
        || process.files.known.keys().any(|file| file.parent() == Some(path))
}

/// Records what the script of a `RUN` may write.
pub(super) fn run(script: &str, place: &Place, process: &mut Process) {
    let programs = process.programs.get_or_insert_default();
    programs.installed.insert("sh".into());
    for command in script.replace("\\\n", " ").split(['&', ';', '\n']) {
        let words: Vec<_> = command.split_whitespace().collect();
        let copies = matches!(words.first(), Some(&("cp" | "mv" | "ln" | "install")));
        if (copies || command.contains('>')) && command.contains("igo") && command.contains(".toml")
        {
            let doubt = Doubt::new(place, "this command may write a settings file");
            process.files.opaque.push(("/".into(), doubt));
        }

        let installs = words.contains(&"install") || words.contains(&"add");
        for word in words.iter().filter(|word| installs || word.contains("/bin/")) {
            // A package may have a version, as in `curl=8.5.0`.
            programs.installed.extend(file_name(word).split('=').next().map(str::to_owned));
        }
        let output = if copies { words.last().copied() } else { cargo_output(&words) };
        programs.built.extend(output.and_then(|path| within(process.folder.as_deref(), path)));
    }
}

/// The folder in which a command of Cargo leaves its programs.
fn cargo_output<'a>(words: &[&'a str]) -> Option<&'a str> {
    if !words.contains(&"cargo") {
        return None;
    }
    if !words.contains(&"install") {
        return Some("target");
    }
    let root = words.windows(2).find(|pair| pair[0] == "--root");
    Some(root.map_or("/usr/local/cargo/bin", |pair| pair[1]))
}
