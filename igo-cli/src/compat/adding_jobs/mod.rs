//! What `igo enable jobs` tells a project that was generated before igo had durable jobs.
//!
//! The owner may have changed such a project's source since then, so igo does not edit it.

use anyhow::{Result, bail};
use igo_project::{Feature, Project, VENDOR_FOLDER};
use toml_edit::{InlineTable, Item};

/// Such a project's tracker is the field `jobs`, so this module has the queue in `job_queue`.
const MODULE: &str = include_str!("jobs.rs.in");
const SCRIPT: &str = include_str!("../../../bundle/template/src/bin/{{jobs_script}}.rs");
const MIGRATE: &str = include_str!("../../../bundle/template/src/bin/migrate.rs");

/// Fails with instructions if the project has no feature named `jobs`.
pub(crate) fn require_jobs_feature(project: &Project) -> Result<()> {
    if !project.declares(Feature::Jobs) {
        bail!(instructions(project));
    }
    Ok(())
}

/// Returns the steps to follow. Each step is a heading, followed by the exact text to add,
/// indented.
fn instructions(project: &Project) -> String {
    let feature = "#[cfg(feature = \"jobs\")]";
    let steps = [
        ("In Cargo.toml, under [features]", r#"jobs = ["db", "dep:igo-jobs"]"#.into()),
        ("In Cargo.toml, under [dependencies]", format!("igo-jobs = {}", dependency(project))),
        (
            "At the end of Cargo.toml",
            "[[bin]]\nname = \"jobs\"\nrequired-features = [\"jobs\"]".into(),
        ),
        ("As src/jobs.rs", MODULE.into()),
        ("As src/bin/jobs.rs", SCRIPT.into()),
        ("As src/bin/migrate.rs", MIGRATE.into()),
        ("In src/lib.rs, beside the other modules", format!("{feature}\npub mod jobs;")),
        (
            "In src/lib.rs, as a field of AppState",
            format!("{feature}\npub job_queue: igo_jobs::Jobs,"),
        ),
        (
            "In assemble, before the state is made",
            "#[cfg(feature = \"db\")]\nlet db = igo_db::Db::open(app, \"main\").await?;".into(),
        ),
        (
            "In assemble, in place of the state's field db",
            format!(
                "{feature}\njob_queue: igo_jobs::Jobs::open(app, &db).await?,\n\
                 #[cfg(feature = \"db\")]\ndb,"
            ),
        ),
        ("In assemble, after the state is made", format!("{feature}\njobs::work(app, &state)?;")),
    ];
    let mut text = String::from(
        "this project has no feature named jobs, so nothing was changed. Run `igo upgrade`, add \
         what follows, and run `igo enable jobs` again.\n",
    );
    for (place, lines) in steps {
        text += &format!("\n{place}:\n");
        for line in lines.lines() {
            text += format!("    {line}").trim_end();
            text.push('\n');
        }
    }
    text
}

/// Returns the igo-jobs dependency, with the same source (path or git) as the project's igo-core.
fn dependency(project: &Project) -> InlineTable {
    let core = &project.manifest["dependencies"]["igo-core"];
    let mut table = InlineTable::new();
    for key in ["path", "git", "rev", "tag", "branch"] {
        if let Some(value) = core.get(key).and_then(Item::as_str) {
            table.insert(key, value.replace("igo-core", "igo-jobs").into());
        }
    }
    if table.is_empty() {
        table.insert("path", format!("{VENDOR_FOLDER}/igo-jobs").into());
    }
    if project.has(Feature::Metrics) {
        table.insert("features", toml_edit::Array::from_iter(["metrics"]).into());
    }
    table.insert("optional", true.into());
    table
}
