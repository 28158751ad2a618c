//! A project that takes igo from a git repository.

use std::fs;

use crate::folder::{Folder, assert_has, cargo_home, expect};

/// A repository with igo's libraries on the branch `trunk`. Its path needs escaping in a URL.
struct Upstream(Folder);

impl Upstream {
    fn new() -> Self {
        let mut folder = Folder::project("");
        let path =
            folder.path.with_file_name("a \"b\" #1").join(format!("igo-{}", fastrand::u64(..)));
        fs::create_dir(path.parent().unwrap()).unwrap();
        fs::rename(folder.path.join("third_party/igo"), &path).unwrap();
        folder.path = path;
        folder.git("init --initial-branch trunk");
        folder.git("add -A");
        let upstream = Self(folder);
        upstream.commit();
        upstream
    }

    fn commit(&self) -> String {
        self.0.git("commit --allow-empty -m next");
        self.head()
    }

    fn head(&self) -> String {
        self.0.git("rev-parse HEAD")
    }

    #[track_caller]
    fn generate(&self, folder: &Folder, words: &str, code: i32) -> String {
        expect(folder.command(words).arg("--git").arg(&self.0.path), code)
    }

    fn project(&self, options: &str) -> Folder {
        let mut folder = Folder::empty();
        self.generate(&folder, &format!("new shop {options}"), 0);
        folder.path.push("shop");
        folder
    }
}

impl Drop for Upstream {
    /// Deletes Cargo's copies, which are named after the repository.
    fn drop(&mut self) {
        let name = self.0.path.file_name().unwrap().to_string_lossy();
        for copies in ["git/db", "git/checkouts"] {
            for copy in fs::read_dir(cargo_home().join(copies)).into_iter().flatten().flatten() {
                if copy.file_name().to_string_lossy().starts_with(&*name) {
                    fs::remove_dir_all(copy.path()).unwrap();
                }
            }
        }
    }
}

#[track_caller]
fn assert_is_locked_at(project: &Folder, commit: &str) {
    let packages = project.locked_packages();
    let of_igo: Vec<_> = packages.lines().filter(|line| line.starts_with("igo-")).collect();
    assert!(of_igo.len() >= 3, "{packages}");
    assert!(of_igo.iter().all(|line| line.contains(&commit[..8])), "{packages}");
}

#[test]
fn nothing_is_copied_and_the_lock_file_is_right() {
    let upstream = Upstream::new();
    let project = upstream.project("--features jobs");
    assert_is_locked_at(&project, &upstream.head());
    assert!(!project.has("third_party"));
    for file in ["Cargo.toml", "Dockerfile", "README.md"] {
        assert!(!project.read(file).contains("third_party"), "{file}");
    }
    project.succeed("enable cache tls");
    project.succeed("doctor --strict");
    assert_is_locked_at(&project, &upstream.head());
}

#[test]
fn a_revision_is_a_commit_a_tag_or_a_branch() {
    let upstream = Upstream::new();
    let first = upstream.head();
    upstream.0.git("tag v\"1");
    upstream.0.git("branch stable");
    upstream.commit();
    for revision in [&first[..9], "v\"1", "stable"] {
        assert_is_locked_at(&upstream.project(&format!("--rev {revision}")), &first);
    }
}

#[test]
fn upgrade_follows_the_branch() {
    let upstream = Upstream::new();
    for options in ["", "--rev trunk"] {
        let project = upstream.project(options);
        assert_has(&project.succeed("upgrade"), "up to date");
        let next = upstream.commit();
        assert_has(&project.succeed("upgrade"), &next[..10]);
        assert_is_locked_at(&project, &next);
        assert!(!project.has("third_party"));
    }
}

#[test]
fn a_pinned_project_moves_only_to_the_revision_that_is_named() {
    let upstream = Upstream::new();
    let first = upstream.head();
    let project = upstream.project(&format!("--rev {first}"));
    let next = upstream.commit();
    assert_has(&project.succeed("upgrade"), "igo upgrade --rev REV");
    let before = project.read("Cargo.toml");
    assert_has(&project.fail("upgrade --rev nowhere"), "nowhere");
    assert_eq!(project.read("Cargo.toml"), before);
    assert_is_locked_at(&project, &first);

    project.succeed(&format!("upgrade --rev {next}"));
    assert_eq!(project.read("Cargo.toml"), before.replace(&first, &next));
    assert_is_locked_at(&project, &next);
}

#[test]
fn the_members_of_a_workspace_share_the_repository_and_move_together() {
    let upstream = Upstream::new();
    let folder = Folder::empty();
    folder.write("Cargo.toml", "[workspace]\nmembers = ['*']\n");
    upstream.generate(&folder, &format!("new shop --rev {}", upstream.head()), 0);
    folder.succeed("new mail");
    let next = upstream.commit();
    expect(&mut folder.command_in("mail", &format!("upgrade --rev {next}")), 0);
    assert_is_locked_at(&folder, &next);
    assert!(!folder.has("third_party"));
}

#[test]
fn a_bad_source_is_explained_and_nothing_is_left() {
    let upstream = Upstream::new();
    let folder = Folder::empty();
    for revision in ["nowhere", "--upload-pack=nothing"] {
        assert_has(&upstream.generate(&folder, &format!("new shop --rev={revision}"), 1), revision);
    }
    assert_has(&folder.fail("new shop --git file:///no/such/igo"), "/no/such/igo");
    assert_has(&folder.fail("new shop --git=--help"), "--git needs a folder, or a URL");
    assert_has(&expect(&mut folder.command("new shop --rev v1"), 2), "--git");
    assert_eq!(folder.entries(), 0);
}

#[test]
fn a_url_with_a_password_is_refused_and_not_shown() {
    let folder = Folder::empty();
    for url in ["https://ann:hush@127.0.0.1:1/igo", "http://ann:hu/sh@127.0.0.1:1", "ann:hush@igo"]
    {
        let complaint = folder.fail(&format!("new shop --git {url}"));
        assert!(complaint.contains("--git") && !complaint.contains("ann:"), "{complaint}");
    }
}
