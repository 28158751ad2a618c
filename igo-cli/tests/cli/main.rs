//! The commands, in every case that does not compile a real project.

mod config;
mod doctor;
mod dotenv;
mod features;
mod folder;
mod git;
mod help;
mod launch;
mod migration;
mod new;
mod secrets;
mod upgrade;
mod worker;
mod workspace;
