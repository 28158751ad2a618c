//! The listing that `igo exec migrate --status` prints.

use std::path::Path;

use igo_core::Result;

use super::{folder, history::History, pending::pending};
use crate::Db;

/// Prints the applied and the pending files. Then returns an error if a migration run would refuse
/// the files.
pub(crate) async fn print_status(db: &Db, folder: &Path) -> Result {
    let files = folder::read(folder)?;
    let connection = db.connection().await?;
    let history = History::read(&connection).await?;
    for applied in &history.applied {
        let when = applied.applied_on.get(..19).unwrap_or_default();
        match files.iter().find(|file| file.version() == applied.version) {
            Some(file) if applied.matches_migration(&file.migration) => {
                println!("applied  {when}Z  {}", file.name)
            }
            Some(file) => println!("edited   {when}Z  {}", file.name),
            None => println!(
                "applied  {when}Z  V{}__{} (no such file here)",
                applied.version, applied.name
            ),
        }
    }
    for file in files.iter().filter(|file| history.find(file.version()).is_none()) {
        println!("pending  {:20}  {}", "", file.name);
    }
    pending(&files, &history)?;
    Ok(())
}
