//! The limit on a migration's wait for a lock, which only a project with a database has. In any
//! other project the setting would have no effect, and igo would warn of it.

use anyhow::Result;
use igo_project::{Feature, Project, TextFile, settings::Settings};
use toml_edit::DocumentMut;

use crate::compat;

const FILE: &str = "igo.production.toml";
const KEY: &str = "db.main.migrate_lock_wait";
const TABLE: &str = r#"
[db.main]
# A migration that cannot get a lock gives way to the service and tries again, for this long.
migrate_lock_wait = "10m"
"#;

/// Adds the limit if `db` is on. If `db` is off, removes it unless it has been edited.
pub(crate) fn follow_db(project: &Project) -> Result<()> {
    let path = project.root.join(FILE);
    if !path.exists() || compat::uses_an_older_igo(project) {
        return Ok(());
    }
    let mut file = TextFile::read(&path)?;
    let changed = if project.has(Feature::Db) {
        let is_set = Settings::production(&project.root).is_ok_and(|found| found.is_set(KEY));
        // The file may have a table `db.main` of its own, and TOML allows no second one.
        let longer = format!("{}{TABLE}", file.text);
        (!is_set && longer.parse::<DocumentMut>().is_ok()).then_some(longer)
    } else {
        file.text.strip_suffix(TABLE).map(str::to_owned)
    };
    if let Some(text) = changed {
        file.text = text;
        file.save()?;
    }
    Ok(())
}
