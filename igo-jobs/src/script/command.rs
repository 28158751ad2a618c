//! The arguments of `igo exec jobs`.

use igo_core::{
    Result,
    anyhow::{Context, anyhow, bail, ensure},
};
use pico_args::Arguments;

pub(super) const USAGE: &str = "\
Looks at the durable jobs, and retries or cancels them.

Commands:
  list            List jobs, oldest first. This is the default.
    --state STATE   Only those that are due, scheduled, running or failed
    --name NAME     Only those of this name
    --limit N       At most this many, instead of 100
  show ID         Print one job, with its payload and its last error
  retry ID...     Make jobs due now, with all their attempts
  retry --failed  The same for every job that has failed for good
  cancel ID...    Delete jobs that are not running

Options:
  --json          Print JSON
  --help          Print this text";

const STATES: [&str; 4] = ["due", "scheduled", "running", "failed"];
const DEFAULT_LIMIT: u32 = 100;

pub(super) struct Command {
    pub(super) action: Action,
    pub(super) format: Format,
}

#[derive(Clone, Copy)]
pub(super) enum Format {
    Text,
    Json,
}

pub(super) enum Action {
    List(Filter),
    Show(i64),
    Retry(Vec<i64>),
    RetryFailed,
    Cancel(Vec<i64>),
}

pub(super) struct Filter {
    pub(super) state: Option<String>,
    pub(super) name: Option<String>,
    pub(super) limit: u32,
}

impl Command {
    /// Parses the process's arguments. Returns `None` if they ask for help.
    pub(super) fn from_arguments() -> Result<Option<Self>> {
        let mut arguments = Arguments::from_env();
        if arguments.contains(["-h", "--help"]) {
            return Ok(None);
        }
        let format = if arguments.contains("--json") { Format::Json } else { Format::Text };
        let action = match arguments.subcommand()?.as_deref().unwrap_or("list") {
            "list" => Action::List(Filter::read(&mut arguments)?),
            "show" => Action::Show(next_id(&mut arguments)?.context("an id is missing")?),
            "retry" if arguments.contains("--failed") => Action::RetryFailed,
            "retry" => Action::Retry(all_ids(&mut arguments)?),
            "cancel" => Action::Cancel(all_ids(&mut arguments)?),
            other => bail!("there is no command {other:?}"),
        };
        if let Some(unknown) = arguments.finish().first() {
            bail!("the argument {unknown:?} is not understood");
        }
        Ok(Some(Self { action, format }))
    }
}

impl Filter {
    fn read(arguments: &mut Arguments) -> Result<Self> {
        let state: Option<String> = arguments.opt_value_from_str("--state")?;
        let is_known = state.as_deref().is_none_or(|state| STATES.contains(&state));
        ensure!(is_known, "--state must be one of {}", STATES.join(", "));
        let name = arguments.opt_value_from_str("--name")?;
        let limit = arguments.opt_value_from_str("--limit")?.unwrap_or(DEFAULT_LIMIT);
        Ok(Self { state, name, limit })
    }
}

fn next_id(arguments: &mut Arguments) -> Result<Option<i64>> {
    arguments.opt_free_from_str().map_err(|error| anyhow!("an id is a number: {error}"))
}

fn all_ids(arguments: &mut Arguments) -> Result<Vec<i64>> {
    let mut ids = Vec::new();
    while let Some(id) = next_id(arguments)? {
        ids.push(id);
    }
    ensure!(!ids.is_empty(), "an id is missing");
    Ok(ids)
}
