//! Gives old orders their total. It is safe to interrupt, and to run again.

fn main() -> std::process::ExitCode {
    igo_core::App::exec(orders::assemble, async |state| {
        println!("{} order(s) filled", state.store.backfill_totals().await?);
        Ok(())
    })
}
