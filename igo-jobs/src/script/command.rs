//! The arguments of `igo exec jobs`.

use igo_core::{
    Result,
    anyhow::{Context, anyhow, bail, ensure},
};
use pico_args::Arguments;

use crate::{Filter, JobState};

pub(super) const USAGE: &str = "\
Looks at the durable jobs, and pauses, retries or cancels them.

Commands:
  status             Count the jobs of each name, and list the cron lines and the live replicas
  list [FILTER]      List jobs, oldest first, and at most 100 without --limit. This is the default.
  show ID            Print one job, with its payload and its last error
  pause NAME         Start no job of this name. With --all in place of the name, start none at all.
  resume NAME        End that pause. With --all, end every pause.
  retry ID...        Make jobs due now, with all their attempts. It also takes a FILTER.
  retry --failed     The same for every job that has failed for good
  cancel ID...       Delete jobs that are not running. It also takes a FILTER.
  cancel --running   The same, and stop those that are running

A FILTER is any of:
  --state STATE      Only the jobs that are due, scheduled, running or failed
  --name NAME        Only those of this name
  --limit N          Only the oldest N of those

Options:
  --json             Print JSON
  --help             Print this text";

const DEFAULT_LIST_LIMIT: u32 = 100;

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
    Status,
    List(Filter),
    Show(i64),
    Pause(Scope),
    Resume(Scope),
    Retry(Filter),
    Cancel(Filter),
    CancelRunning(Filter),
}

pub(super) enum Scope {
    All,
    Named(String),
}

/// The options of a filter.
#[derive(Default, PartialEq)]
struct Conditions {
    state: Option<JobState>,
    name: Option<String>,
    limit: Option<u32>,
}

impl Command {
    /// Parses the process's arguments. Returns `None` if they ask for help.
    pub(super) fn from_arguments() -> Result<Option<Self>> {
        let mut arguments = Arguments::from_env();
        if arguments.contains(["-h", "--help"]) {
            return Ok(None);
        }
        let format = if arguments.contains("--json") { Format::Json } else { Format::Text };
        let action = Action::read(&mut arguments)?;
        if let Some(unknown) = arguments.finish().first() {
            bail!("the argument {unknown:?} is not understood");
        }
        Ok(Some(Self { action, format }))
    }
}

impl Action {
    fn read(arguments: &mut Arguments) -> Result<Self> {
        Ok(match arguments.subcommand()?.as_deref().unwrap_or("list") {
            "status" => Self::Status,
            "list" => {
                let mut conditions = Conditions::read(arguments)?;
                conditions.limit.get_or_insert(DEFAULT_LIST_LIMIT);
                Self::List(conditions.into_filter())
            }
            "show" => Self::Show(next_id(arguments)?.context("an id is missing")?),
            "pause" => Self::Pause(Scope::read(arguments)?),
            "resume" => Self::Resume(Scope::read(arguments)?),
            "retry" => Self::Retry(read_jobs_to_retry(arguments)?),
            "cancel" if arguments.contains("--running") => {
                Self::CancelRunning(Conditions::read(arguments)?.or_ids(arguments)?)
            }
            "cancel" => {
                let conditions = Conditions::read(arguments)?;
                ensure!(
                    conditions.state != Some(JobState::Running),
                    "running jobs are cancelled only with --running"
                );
                Self::Cancel(conditions.or_ids(arguments)?)
            }
            other => bail!("there is no command {other:?}"),
        })
    }

    pub(super) fn only_reads(&self) -> bool {
        matches!(self, Self::List(_) | Self::Show(_))
    }
}

fn read_jobs_to_retry(arguments: &mut Arguments) -> Result<Filter> {
    let mut conditions = Conditions::read(arguments)?;
    if arguments.contains("--failed") {
        let state = *conditions.state.get_or_insert(JobState::Failed);
        ensure!(state == JobState::Failed, "--failed and --state do not go together");
    }
    ensure!(conditions.state != Some(JobState::Running), "a running job cannot be retried");
    conditions.or_ids(arguments)
}

impl Scope {
    fn read(arguments: &mut Arguments) -> Result<Self> {
        if arguments.contains("--all") {
            return Ok(Self::All);
        }
        let name: String =
            arguments.opt_free_from_str()?.context("the name of a job, or --all, is missing")?;
        ensure!(!name.starts_with("--"), "the argument {name:?} is not understood");
        Ok(Self::Named(name))
    }
}

impl Conditions {
    fn read(arguments: &mut Arguments) -> Result<Self> {
        let state: Option<String> = arguments.opt_value_from_str("--state")?;
        Ok(Self {
            state: state.as_deref().map(parse_state).transpose()?,
            name: arguments.opt_value_from_str("--name")?,
            limit: arguments.opt_value_from_str("--limit")?,
        })
    }

    /// Without a condition there must be ids, so that no slip changes every job.
    fn or_ids(self, arguments: &mut Arguments) -> Result<Filter> {
        if self != Self::default() {
            return Ok(self.into_filter());
        }
        let mut ids = Vec::new();
        while let Some(id) = next_id(arguments)? {
            ids.push(id);
        }
        ensure!(!ids.is_empty(), "an id is missing, and there is no filter");
        Ok(Filter::ids(ids))
    }

    fn into_filter(self) -> Filter {
        let mut filter = Filter::all();
        if let Some(state) = self.state {
            filter = filter.state(state);
        }
        if let Some(name) = self.name {
            filter = filter.name(name);
        }
        if let Some(limit) = self.limit {
            filter = filter.limit(limit);
        }
        filter
    }
}

fn parse_state(text: &str) -> Result<JobState> {
    let found = JobState::ALL.into_iter().find(|state| state.as_str() == text);
    let choices = JobState::ALL.map(JobState::as_str).join(", ");
    found.with_context(|| format!("--state must be one of {choices}"))
}

fn next_id(arguments: &mut Arguments) -> Result<Option<i64>> {
    arguments.opt_free_from_str().map_err(|error| anyhow!("an id is a number: {error}"))
}
