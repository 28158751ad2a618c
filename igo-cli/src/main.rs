//! The `igo` command.

mod adding_jobs;
mod build;
mod cli;
mod database;
mod default_features;
mod doctor;
mod drill;
mod features;
mod group;
mod launch;
mod local;
mod migration;
mod new;
mod say;
mod show_config;
mod variables;
mod vendor;
mod watch;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};
use igo_project::Project;

use crate::cli::Igo;

fn main() -> ExitCode {
    dispatch(Igo::parse()).unwrap_or_else(|error| {
        say::error(format_args!("{error:#}"));
        ExitCode::FAILURE
    })
}

fn dispatch(command: Igo) -> Result<ExitCode> {
    match command {
        Igo::New(new) => new.run()?,
        Igo::Run(run) => return run.run(&Project::find()?),
        Igo::Exec(exec) => exec.run(&Project::find()?)?,
        Igo::Test(test) => return test.run(&Project::find()?),
        Igo::Db(database) => database.run(&Project::find()?)?,
        Igo::Migration(migration) => migration.run(&Project::find()?)?,
        Igo::Enable(features) => features.switch(Project::find()?, true)?,
        Igo::Disable(features) => features.switch(Project::find()?, false)?,
        Igo::Config(config) => config.run(&Project::find()?)?,
        Igo::Doctor(doctor) => return doctor.run(&Project::find()?),
        Igo::Drill(drill) => return drill.run(),
        Igo::Upgrade(upgrade) => upgrade.run(&Project::find()?)?,
        Igo::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut cli::public(Igo::command()), "igo", &mut script);
            anstream::print!("{}", String::from_utf8(script)?);
        }
        Igo::Keeper(keeper) => keeper.run()?,
    }
    Ok(ExitCode::SUCCESS)
}
