//! The commands and their help. Each command's options are defined in that command's module.

use clap::{Command, Parser};
use clap_complete::Shell;

use crate::{
    database::Database,
    doctor::Doctor,
    drill::Drill,
    features::Features,
    launch::{Exec, Run, Test},
    local::Keeper,
    migration::Migration,
    new::New,
    show_config::ShowConfig,
    vendor::Upgrade,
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
        "igo new mailer --no-default-features --features db",
    ]))]
    New(New),

    /// Build and run the service
    #[command(after_help = examples(&["igo run", "igo run --watch", "PORT=8080 igo run --release --features db"]))]
    Run(Run),

    /// Build and run a script from src/bin, or list the scripts
    #[command(after_help = examples(&["igo exec", "igo exec --release backfill --since 2020"]))]
    Exec(Exec),

    /// Run `cargo test` with a temporary PostgreSQL and Redis
    #[command(after_help = examples(&["igo test", "igo test --all-features orders -- --nocapture"]))]
    Test(Test),

    /// Open psql on the project's database, or delete the local data
    #[command(after_help = examples(&[
        "igo db",
        "igo db -- -c 'select count(*) from notes'",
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
        "igo drill --json --kill-time 30s -- node server.js",
    ]))]
    Drill(Box<Drill>),

    /// Update third_party/igo to the source that is bundled with this igo
    #[command(after_help = examples(&["igo upgrade"]))]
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
}

fn examples(lines: &[&str]) -> String {
    let heading = anstyle::Style::new().bold().underline();
    format!("{heading}Examples:{heading:#}\n  {}", lines.join("\n  "))
}

/// Returns the command without its hidden subcommands, which completion scripts would otherwise
/// offer.
pub(crate) fn public(all: Command) -> Command {
    let visible = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    Command::new("igo").version(env!("CARGO_PKG_VERSION")).subcommands(visible)
}
