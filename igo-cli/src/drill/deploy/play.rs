//! Takes the two releases through the phases of a deploy, under a load that never pauses.

use std::{
    mem,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow, bail};
use indicatif::ProgressBar;
use tokio::{task::JoinHandle, time::sleep};

use super::{
    Options,
    database::Database,
    jobs::Queue,
    migrate::not_checked,
    observed::{JobsLeft, Notes, Observed, Phase, PhaseNotes, Stop},
    release::Role,
};
use crate::drill::{
    advice,
    balancer::Release,
    client::Load,
    instance::{Instance, Remains, probe},
    outcome::Finding,
    timeline::Life,
};

/// How often the drill asks each release whether it is ready.
const HEALTH_CHECK: Duration = Duration::from_millis(50);

pub(super) struct Cast {
    pub(super) old: Role,
    pub(super) new: Role,
    /// The old release with the new one's settings.
    pub(super) rolled_back: Role,
}

pub(super) struct Play<'a> {
    cast: &'a Cast,
    database: Option<&'a Database>,
    queue: Queue<'a>,
    progress: ProgressBar,
    load: Arc<Load>,
    /// The releases that are routed to, the one that came first in front.
    serving: Vec<Serving<'a>>,
    phases: Vec<PhaseNotes>,
    notes: Notes,
}

struct Serving<'a> {
    role: &'a Role,
    instance: Instance,
    health_checks: JoinHandle<()>,
}

/// A release that is ready, or why it has not started.
type Start = Result<Instance, String>;

impl<'a> Play<'a> {
    pub(super) async fn run(
        cast: &'a Cast,
        database: Option<&'a Database>,
        options: &Options,
        progress: ProgressBar,
    ) -> Result<Observed> {
        progress.set_message("starting the old release");
        let mut queue = Queue::of(database);
        let old = set_up(&cast.old, database, &mut queue, options).await?;
        let version_before = version(database)?;
        let mut play = Self {
            cast,
            database,
            queue,
            progress,
            load: Load::new(cast.old.plan.clone()),
            serving: Vec::new(),
            phases: vec![PhaseNotes::new(Phase::Before)],
            notes: Notes::default(),
        };
        play.route_to(&cast.old, old);
        let mut clients = play.load.start();

        play.take_baseline().await;
        if let Some(new) = play.migrate().await? {
            play.roll_out(new).await?;
            if !options.no_rollback {
                play.roll_back().await?;
            }
            play.hand_over_jobs_of(Release::New)?;
            play.serve_a_while().await;
        }

        play.progress.set_message("stopping");
        clients.stop(cast.old.plan.kill_time).await?;
        let load_ended = Instant::now();
        play.stop_the_earlier().await?;
        clients.ended().await?;
        play.end_phase()?;
        play.check_migrations(version_before)?;

        let mut record = play.load.record.lock();
        let phases = play.phases.into_iter().zip(mem::take(&mut record.stages)).collect();
        Ok(Observed {
            phases,
            slices: mem::take(&mut record.slices),
            load_ended,
            notes: play.notes,
        })
    }

    /// Lasts until every request has had an answer, since a slow one needs its baseline too.
    async fn take_baseline(&self) {
        self.show(Phase::Before);
        self.serve_a_while().await;
        let plan = &self.load.plan;
        let is_complete = || {
            let answered = self.load.record.lock().total().by_request;
            let mut requests = plan.requests.iter().filter(|request| !request.is_stream());
            plan.clients == 0 || requests.all(|request| answered.contains_key(&request.name()))
        };
        let began = Instant::now();
        while !is_complete() && began.elapsed() < plan.ready_timeout {
            sleep(HEALTH_CHECK).await;
        }
    }

    /// Returns the new release, which is ready and gets no requests yet, or `None` if the deploy
    /// cannot go on.
    async fn migrate(&mut self) -> Result<Option<Instance>> {
        self.begin(Phase::Migrating)?;
        let reader = self.database.map(Database::begin_reading).transpose()?;
        let new = match self.run_migrate_script()? {
            Some(cause) => {
                let summary = format!("The new release's migrate has failed: {cause}");
                let advice =
                    "Mend that file. It has to apply to the rows that the old release writes.";
                self.notes.findings.push(Finding::failure("migration_failed", summary, advice));
                None
            }
            None => match self.start(&self.cast.new).await? {
                Ok(new) => Some(new),
                Err(cause) => {
                    let summary = format!("The new release does not start: {cause}");
                    let advice = "Run it with `igo run`, and read its log.";
                    self.notes.findings.push(Finding::failure("start_failed", summary, advice));
                    None
                }
            },
        };
        if let Some(reader) = reader {
            self.notes.lives.push(reader.wait()?);
        }
        self.queue.watch()?;
        self.serve_a_while().await;
        Ok(new)
    }

    /// Returns why the script has failed, if it has.
    fn run_migrate_script(&mut self) -> Result<Option<String>> {
        let Role { migrate: Some(script), subject, .. } = &self.cast.new else { return Ok(None) };
        let began = Instant::now();
        let ran = script.run(subject, &[])?;
        self.notes.lives.push(Life::until_now("migrate", "running", began));
        Ok(ran.failure)
    }

    async fn roll_out(&mut self, new: Instance) -> Result<()> {
        self.begin(Phase::Both)?;
        self.route_to(&self.cast.new, new);
        self.serve_a_while().await;
        self.stop_the_earlier().await?;

        self.begin(Phase::After)?;
        self.hand_over_jobs_of(Release::Old)
    }

    async fn roll_back(&mut self) -> Result<()> {
        self.serve_a_while().await;
        self.begin(Phase::Rollback)?;
        let Some((role, old)) = self.start_old_again().await? else { return Ok(()) };
        self.route_to(role, old);
        self.serve_a_while().await;
        self.stop_the_earlier().await
    }

    /// If the old release refuses the new settings, the rollback goes on with its own.
    async fn start_old_again(&mut self) -> Result<Option<(&'a Role, Instance)>> {
        let Cast { old, rolled_back, .. } = self.cast;
        let refusal = match self.start(rolled_back).await? {
            Ok(instance) => return Ok(Some((rolled_back, instance))),
            Err(cause) => cause,
        };
        let (finding, started) = match self.start(old).await? {
            Ok(instance) => {
                let summary = format!("The old release refuses the new settings: {refusal}");
                let advice = "Deploy the code that knows a setting first, and set it in a later \
                              release. Otherwise a rollback has to restore the settings too.";
                (Finding::failure("settings_refused", summary, advice), Some((old, instance)))
            }
            Err(cause) => {
                let summary = format!("The old release does not start again: {cause}");
                let advice = "Keep what it needs at its start until the release after this one.";
                (Finding::failure("start_failed", summary, advice), None)
            }
        };
        self.notes.findings.push(finding);
        Ok(started)
    }

    /// This comes last, since a script of the user's own might take the arguments for an order to
    /// apply the files.
    fn check_migrations(&mut self, version_before: i32) -> Result<()> {
        self.notes.migrated_to = Some(version(self.database)?).filter(|now| *now > version_before);
        if self.notes.migrated_to.is_none() {
            return Ok(());
        }
        self.progress.set_message("checking the migrations");
        let findings = match &self.cast.new.migrate {
            Some(script) => script.check(&self.cast.new.subject, version_before)?,
            None => vec![not_checked()],
        };
        self.notes.findings.extend(findings);
        Ok(())
    }

    async fn start(&mut self, role: &Role) -> Result<Start> {
        let mut instance = Instance::spawn(&role.subject, &role.plan, role.release)?;
        let Err(error) = instance.wait_until_ready().await else { return Ok(Ok(instance)) };
        let Remains { log, life } = instance.kill(role.release);
        self.notes.lives.push(life);
        Ok(Err(format!("{} ({error})", log.cause_of_failure())))
    }

    fn route_to(&mut self, role: &'a Role, instance: Instance) {
        let (load, plan, backend) =
            (self.load.clone(), role.plan.clone(), instance.backend.clone());
        load.balancer.add(&backend);
        let health_checks = tokio::spawn(async move {
            loop {
                sleep(HEALTH_CHECK).await;
                match probe(&plan, &backend).await {
                    Some(status) if !status.is_server_error() => load.balancer.add(&backend),
                    _ => load.balancer.remove(&backend),
                }
            }
        });
        self.serving.push(Serving { role, instance, health_checks });
    }

    /// Stops the release that has served the longest.
    async fn stop_the_earlier(&mut self) -> Result<()> {
        let Serving { role, mut instance, health_checks } = self.serving.remove(0);
        let mut round = instance.signal().await?;
        health_checks.abort();
        // Its only outcome is that it was aborted.
        let _ = health_checks.await;
        self.load.balancer.remove(&instance.backend);

        let Remains { log, life } = instance.kill(role.release);
        log.complete(&mut round);
        round.release = Some(role.release);
        let findings = advice::process(&role.plan, &round);
        self.notes.lives.push(life);
        self.notes.stops.push(Stop { release: role.release, round, log, findings });
        Ok(())
    }

    /// Leaves the jobs that `by` has enqueued and the drill has held back to the release that serves.
    fn hand_over_jobs_of(&mut self, by: Release) -> Result<()> {
        let role = self.serving[0].role;
        let concurrency = role.subject.settings.get("jobs.concurrency").parse().unwrap_or(0);
        let outcome = self.queue.hand_over(by, concurrency)?;
        self.current_phase().hand_overs.push(JobsLeft { by, to: role.release, outcome });
        Ok(())
    }

    async fn serve_a_while(&self) {
        sleep(self.load.plan.warm_up).await;
    }

    fn begin(&mut self, phase: Phase) -> Result<()> {
        self.end_phase()?;
        self.load.record.lock().begin_stage();
        self.phases.push(PhaseNotes::new(phase));
        self.show(phase);
        Ok(())
    }

    fn end_phase(&mut self) -> Result<()> {
        self.current_phase().failed_jobs = self.queue.take_failures()?;
        Ok(())
    }

    fn current_phase(&mut self) -> &mut PhaseNotes {
        self.phases.last_mut().expect("a play begins with a phase")
    }

    fn show(&self, phase: Phase) {
        self.progress.inc(1);
        self.progress.set_message(phase.name());
    }
}

/// Brings up the old release on the old schema, with the user's data.
async fn set_up(
    old: &Role,
    database: Option<&Database>,
    queue: &mut Queue<'_>,
    options: &Options,
) -> Result<Instance> {
    let load_data = |queue: &mut Queue<'_>| {
        queue.watch()?;
        match (database, &options.data) {
            (Some(database), Some(file)) => database.load(file),
            _ => Ok(()),
        }
    };
    if let Some(script) = &old.migrate {
        if let Some(cause) = script.run(&old.subject, &[])?.failure {
            bail!("the old release's migrate has failed: {cause}");
        }
        load_data(queue)?;
    }
    let mut instance = Instance::spawn(&old.subject, &old.plan, old.release)?;
    if let Err(error) = instance.wait_until_ready().await {
        let last_lines = instance.kill(old.release).log.describe_last_lines();
        return Err(anyhow!("the old release does not start: {error:#}. {last_lines}"));
    }
    // Without a script, the tables exist only now.
    if old.migrate.is_none() {
        load_data(queue)?;
    }
    queue.watch()?;
    Ok(instance)
}

fn version(database: Option<&Database>) -> Result<i32> {
    database.map_or(Ok(0), Database::version)
}
