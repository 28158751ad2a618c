//! Applies the files in `migrations/`: `igo exec migrate`. Two at once take turns.

use std::process::ExitCode;

use igo_core::App;
use igo_db::Db;

fn main() -> ExitCode {
    // Only the database is opened: the rest of the app may need the tables that this makes.
    let open = async |app: &mut App| Db::open(app, "main").await;
    App::exec(open, async |db| {
        let applied = db.migrate("migrations").await?;
        println!("The database is up to date ({} applied).", applied.len());
        Ok(())
    })
}
