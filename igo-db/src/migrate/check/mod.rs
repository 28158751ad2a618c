//! `migrate --check`: tries the pending files on a temporary database, and reports what they would do
//! to the release that is serving.
//!
//! PostgreSQL is the judge. Its locks and its counters show what a statement [`blocks`], even on empty
//! tables, and a comparison of its [`catalog`] shows what a transaction [`breaks`].

mod activity;
mod blocks;
mod breaks;
mod catalog;
mod finding;
mod judge;
mod report;
mod required;
mod trial;

use std::path::Path;

use igo_core::{Result, anyhow::Context};

pub(crate) use self::report::Report;
use self::trial::Trial;
use super::{
    folder::{self, File},
    history::History,
    installer::Installer,
    pending::pending,
    script::Script,
};
use crate::{Db, scratch::Server};

/// Checks the files after version `since`, or else those that the database does not have yet.
pub(crate) async fn check_pending(
    db: &Db,
    folder: &Path,
    since: Option<i32>,
    installer: Option<&dyn Installer>,
) -> Report {
    let mut report = Report::default();
    let checking = async {
        let files = folder::read(folder)?;
        let deployed = match since {
            Some(version) => Some(version),
            None => newest_applied(db, &files).await?,
        };
        check(db, &files, deployed, installer, &mut report).await
    };
    let outcome = Box::pin(checking).await;
    report.error = outcome.with_context(|| format!("cannot check {}", folder.display())).err();
    report
}

/// Logs what the check finds in the files after version `newest`. They are applied all the same.
pub(super) async fn warn_of_findings(
    db: &Db,
    files: &[File],
    newest: i32,
    installer: Option<&dyn Installer>,
) {
    let mut report = Report::default();
    let outcome = Box::pin(check(db, files, Some(newest), installer, &mut report)).await;
    for finding in &report.findings {
        finding.log();
    }
    // If a new file has failed here, it is about to fail on the real database, which says why.
    if let Err(error) = outcome
        && report.files_tried == 0
    {
        tracing::warn!(target: "igo", "the new migrations could not be checked: {error:#}");
    }
}

/// Fails if a run of the migrations would refuse the files.
async fn newest_applied(db: &Db, files: &[File]) -> Result<Option<i32>> {
    let connection = db.connection().await?;
    let history = History::read(&connection).await?;
    pending(files, &history)?;
    Ok(history.newest())
}

async fn check(
    db: &Db,
    files: &[File],
    deployed: Option<i32>,
    installer: Option<&dyn Installer>,
    report: &mut Report,
) -> Result {
    let scripts = files.iter().map(Script::parse).collect::<Result<Vec<_>>>()?;
    let (old, new) =
        scripts.split_at(scripts.partition_point(|script| Some(script.file.version()) <= deployed));
    if new.is_empty() {
        return Ok(());
    }

    let creating =
        async { Server::take_turn(db).await?.create_scratch("check", "template1").await };
    let scratch = creating.await.context(
        "cannot create a temporary database. The check needs a role with CREATEDB. With --since it \
         runs on any server, such as an empty one in CI",
    )?;
    let outcome = try_on(db.on_database(&scratch.name), old, new, installer, report).await;
    let removed = scratch.remove_when_unused().await;
    outcome?;
    removed.context("cannot drop the temporary database")
}

async fn try_on(
    db: Db,
    old: &[Script<'_>],
    new: &[Script<'_>],
    installer: Option<&dyn Installer>,
    report: &mut Report,
) -> Result {
    if let Some(installer) = installer {
        installer.install(&db).await?;
    }
    let connection = db.connection().await?.for_one_use();
    let mut trial = Trial::new(&connection).await?;
    for script in old {
        let applied = trial.apply(script).await;
        applied.context("the earlier files do not apply to an empty database")?;
    }
    trial.begin_judging().await?;
    for script in new {
        report.files_tried += 1;
        let applied = trial.apply(script).await;
        report.findings.extend(trial.take_findings(script));
        applied?;
    }
    Ok(())
}
