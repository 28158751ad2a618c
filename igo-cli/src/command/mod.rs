//! The commands and their help. Each command's options are defined in that command's module.

mod config;
mod db;
mod doctor;
mod enable;
mod exec;
mod migration;
mod new;
mod run;
mod test;
mod upgrade;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Command, CommandFactory, Parser};
use clap_complete::Shell;
use igo_project::Project;

use self::{
    config::ShowConfig, db::Database, doctor::Doctor, enable::Features, exec::Exec,
    migration::Migration, new::New, run::Run, test::Test, upgrade::Upgrade,
};
use crate::{
    drill::Drill,
    local::{Keeper, SnapshotRequest},
};

/// Generate, run and check a service that loses no work during deploys
#[derive(Parser)]
#[command(name = "igo", version, after_help = examples(&[
    "igo new myapp && cd myapp && igo run",
    "igo help drill",
]))]
pub(crate) enum Igo {
    /// Generate a project
    #[command(after_help = examples(&[
        "igo new myapp",
        "igo new shop --features db,cache",
        "igo new billing --bare --features jobs",
        "igo new mailer --no-default-features --features db",
        "igo new shop --git https://example.com/igo.git --rev v0.2.0",
    ]))]
    New(New),

    /// Build and run the service
    #[command(after_help = examples(&["igo run", "igo run --watch", "PORT=8080 igo run --release --features db"]))]
    Run(Run),

    /// Build and run a script from src/bin, or list the scripts
    #[command(after_help = examples(&["igo exec", "igo exec --release backfill --since 2020"]))]
    Exec(Exec),

    /// Run `cargo test` with a temporary PostgreSQL and Redis
    #[command(after_help = examples(&["igo test", "igo test --all-features orders -- --nocapture", "igo test --from main"]))]
    Test(Test),

    /// Open psql on the project's database, undo its last migration, or delete the local data
    #[command(after_help = examples(&[
        "igo db",
        "igo db -- -c 'select count(*) from notes'",
        "igo db undo",
        "igo db reset",
    ]))]
    Db(Database),

    /// Create the next file in migrations/
    #[command(after_help = examples(&["igo migration add_orders"]))]
    Migration(Migration),

    /// Turn features on in Cargo.toml
    #[command(after_help = examples(&["igo enable db cache", "igo enable jobs metrics otel"]))]
    Enable(Features),

    /// Turn features off in Cargo.toml
    #[command(after_help = examples(&["igo disable http"]))]
    Disable(Features),

    /// Print the effective settings and where each came from, with secrets masked
    #[command(after_help = examples(&["igo config", "igo config --env production"]))]
    Config(ShowConfig),

    /// Check the deployment files against the settings; exit 1 if something is wrong
    #[command(after_help = examples(&[
        "igo doctor",
        "igo doctor --fix",
        "helm template chart | igo doctor --strict -",
    ]))]
    Doctor(Doctor),

    /// Shut a server down under load; exit 1 on a lost request, a late exit or an unclean one
    #[command(after_help = examples(&[
        "igo drill",
        "igo drill --path /slow --path 'POST /notes {\"text\":\"hi\"}' --rounds 10",
        "igo drill --reload",
        "igo drill --from main --path /notes --html drill.html",
        "igo drill --json --kill-time 30s -- node server.js",
    ]))]
    Drill(Box<Drill>),

    /// Update the project's copy of igo to this igo's source, or its git dependency to a newer commit
    #[command(after_help = examples(&["igo upgrade", "igo upgrade --rev v0.2.0"]))]
    Upgrade(Upgrade),

    /// Print a shell's completion script
    #[command(after_help = examples(&[
        "source <(igo completions bash)",
        "igo completions fish > ~/.config/fish/completions/igo.fish",
    ]))]
    Completions {
        /// The shell
        shell: Shell,
    },

    #[command(hide = true, name = "__keeper")]
    Keeper(Keeper),

    #[command(hide = true, name = "__snapshot")]
    Snapshot(SnapshotRequest),
}

impl Igo {
    pub(crate) fn run(self) -> Result<ExitCode> {
        match self {
            Self::New(new) => new.run()?,
            Self::Run(run) => return run.run(&Project::find()?),
            Self::Exec(exec) => exec.run(&Project::find()?)?,
            Self::Test(test) => return test.run(&Project::find()?),
            Self::Db(database) => database.run(&Project::find()?)?,
            Self::Migration(migration) => migration.run(&Project::find()?)?,
            Self::Enable(features) => features.enable(Project::find()?)?,
            Self::Disable(features) => features.disable(Project::find()?)?,
            Self::Config(config) => config.run(&Project::find()?)?,
            Self::Doctor(doctor) => return doctor.run(&Project::find()?),
            Self::Drill(drill) => return drill.run(),
            Self::Upgrade(upgrade) => upgrade.run()?,
            Self::Completions { shell } => print_completions(shell)?,
            Self::Keeper(keeper) => keeper.run()?,
            Self::Snapshot(request) => request.run()?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn examples(lines: &[&str]) -> String {
    let heading = anstyle::Style::new().bold().underline();
    format!("{heading}Examples:{heading:#}\n  {}", lines.join("\n  "))
}

fn print_completions(shell: Shell) -> Result<()> {
    // A completion script would offer the hidden subcommands too, so leave them out.
    let all = Igo::command();
    let visible = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut public = Command::new("igo").version(env!("CARGO_PKG_VERSION")).subcommands(visible);
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut public, "igo", &mut script);
    anstream::print!("{}", String::from_utf8(script)?);
    Ok(())
}
