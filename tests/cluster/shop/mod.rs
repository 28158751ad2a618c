//! The project that is deployed: what `igo new` writes, with the files of `added/` and a few edits.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use igo_tests::{assert_has, succeed};

use crate::{images::Archive, workshop::Workshop};

pub(crate) const FIRST_RELEASE: &str = "shop:first";
/// It has a migration that adds the column `notes.is_pinned`.
pub(crate) const SECOND_RELEASE: &str = "shop:second";
/// It crashes 8 s after its start.
pub(crate) const CRASHING_RELEASE: &str = "shop:crashing";
/// It has a migration that names the table `missing`.
pub(crate) const BAD_MIGRATION: &str = "shop:bad-migration";
/// It answers the same requests with axum alone.
pub(crate) const AXUM: &str = "shop:axum";
pub(crate) const LOAD: &str = "tools:load";
/// `node/containerd.toml` names it.
const SANDBOX: &str = "tools:sandbox";

pub(crate) struct Shop {
    project: PathBuf,
    /// An archive with all of the images above.
    pub(crate) images: PathBuf,
}

impl Shop {
    pub(crate) fn build() -> Self {
        let workshop = Workshop::enter();
        succeed(workshop.igo("new shop --features db,jobs").current_dir(&workshop.root));
        let project = workshop.root.join("shop");
        add_to(&project);
        // This compiles much sooner than a full release, and is fast enough under emulation.
        let mut cargo = workshop.cargo("build --release --config profile.release.opt-level=1");
        succeed(cargo.current_dir(&project));
        Self { images: write_images(&project), project }
    }

    /// A generated file of `deploy/`, with nothing changed but the image.
    pub(crate) fn manifest(&self, file: &str, image: &str) -> String {
        let generated = fs::read_to_string(self.project.join("deploy").join(file)).unwrap();
        replace(&generated, "shop:0.1.0", image)
    }
}

/// `text` with `new` in place of `old`, which it must have.
#[track_caller]
pub(crate) fn replace(text: &str, old: &str, new: &str) -> String {
    assert_has(text, &[old]);
    text.replace(old, new)
}

fn add_to(project: &Path) {
    let added = concat!(env!("CARGO_MANIFEST_DIR"), "/cluster/shop/added/.");
    succeed(Command::new("cp").arg("-R").arg(added).arg(project));
    let edit = |file: &str, old: &str, new: &str| {
        let file = project.join(file);
        fs::write(&file, replace(&fs::read_to_string(&file).unwrap(), old, new)).unwrap();
    };
    edit("Cargo.toml", r#""sync", "time""#, r#""signal", "sync", "time""#);
    edit("src/lib.rs", "pub mod stats;", "pub mod stats;\nmod trial;");
    edit("src/web/mod.rs", "= routes();", "= routes().merge(crate::trial::routes());");
    edit("src/lib.rs", "    Ok(state)", "    trial::crash_if_told(app);\n    Ok(state)");
    let logging = r#"tracing::info!(self.note, attempt = cx.attempt(), "there is a new note");"#;
    edit("src/jobs.rs", logging, "crate::trial::announce(&_state.db, self.note, &cx).await?;");
}

fn write_images(project: &Path) -> PathBuf {
    let mut archive = Archive::new(project.join("target/images"));
    let tools = archive.programs(&["/bin/sleep".into(), env!("CARGO_BIN_EXE_cluster-load").into()]);
    archive.add_image(SANDBOX, &[&tools], &["sleep", "infinity"]);
    archive.add_image(LOAD, &[&tools], &["cluster-load"]);

    let built = project.join("target/release");
    let programs = archive.programs(&["shop", "migrate", "with-axum"].map(|name| built.join(name)));
    let files = archive.settings_and_migrations(project);
    archive.add_image(FIRST_RELEASE, &[&programs, &files], &["shop"]);
    archive.add_image(CRASHING_RELEASE, &[&programs, &files], &["shop", "crash"]);
    archive.add_image(AXUM, &[&programs, &files], &["with-axum"]);

    for (image, table) in [(SECOND_RELEASE, "notes"), (BAD_MIGRATION, "missing")] {
        let sql = format!("alter table {table} add column is_pinned bool not null default false;");
        fs::write(project.join("migrations/V3__pin_notes.sql"), sql).unwrap();
        let files = archive.settings_and_migrations(project);
        archive.add_image(image, &[&programs, &files], &["shop"]);
    }
    archive.finish()
}
