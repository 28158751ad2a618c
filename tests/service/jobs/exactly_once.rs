//! One checkpointed job over 200,000 rows, through stops, kills, freezes and restarts of the database
//! in a seeded order.

use igo_tests::{Signal, eventually, get, post};

use super::{
    fleet::{Fleet, QUICK_RECOVERY},
    queue::rows,
};
use crate::fixtures::Specimen;

const ROWS: u32 = 200_000;
const VARIABLES: [(&str, &str); 3] =
    // A drain of 2 s.
    [QUICK_RECOVERY, ("IGO_SHUTDOWN__TIMEOUT", "12s"), ("IGO_SHUTDOWN__RESERVE", "10s")];

/// The job waits at the gate, inside its transaction, so that it cannot end before the last blow.
/// `steps` has no key that could hide a repeated row.
const TABLES: &str = "
    create table steps (n bigint);
    create table gate as select 0 as open_to;
    create function wait_at_gate() returns trigger language plpgsql as $$ begin
        while (select max(n) from added) > (select open_to from gate) loop
            perform pg_sleep(0.01);
        end loop;
        return null;
    end $$;
    create trigger gate after insert on steps referencing new table as added
        for each statement execute function wait_at_gate()";

#[derive(Debug, Clone, Copy)]
enum Blow {
    Stop,
    Kill,
    FreezePastTheLease,
    RestartDatabase,
}

struct Run {
    fleet: Fleet,
    replicas: Vec<Specimen>,
}

impl Run {
    fn open_gate(&self, to: u32) {
        self.fleet.postgres.sql(&format!("update gate set open_to = {to}"));
    }

    fn wait_until_counted(&self, number: u32) {
        let has_counted = format!("(payload ->> 'counted')::int >= {number}");
        eventually(&has_counted, || rows(&self.fleet.postgres, &has_counted) == "t");
    }

    /// The index of the replica that runs the job, once only one does.
    fn holder(&self) -> usize {
        let runs_it = |index: &usize| {
            get(self.replicas[*index].admin(), "/in-flight").body.contains("job 1 'count'")
        };
        let mut holders = Vec::new();
        eventually("one replica runs the job", || {
            holders = (0..self.replicas.len()).filter(runs_it).collect();
            holders.len() == 1
        });
        holders[0]
    }

    /// The gate is open to `gate`, and may be opened by another 1,000.
    fn strike(&mut self, blow: Blow, gate: u32) {
        let index = self.holder();
        match blow {
            Blow::Stop => {
                self.replicas[index].stop();
                self.replicas[index] = self.fleet.replica(&VARIABLES);
            }
            Blow::Kill => {
                self.replicas[index].signal_group(Signal::KILL);
                self.replicas[index] = self.fleet.replica(&VARIABLES);
            }
            Blow::FreezePastTheLease => {
                self.replicas[index].freeze();
                self.open_gate(gate + 1000);
                self.wait_until_counted(gate + 1000);
                self.replicas[index].signal(Signal::CONT);
            }
            Blow::RestartDatabase => self.fleet.postgres.crash(|| {}),
        }
    }
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_checkpointed_job_writes_every_row_exactly_once() {
    let seed = std::env::var("SEED").map_or(22, |seed| seed.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(seed);
    let fleet = Fleet::start();
    fleet.postgres.sql(TABLES);
    let replicas = (0..2).map(|_| fleet.replica(&VARIABLES)).collect();
    let mut run = Run { fleet, replicas };
    let path = format!("/jobs/count?to={ROWS}&batch=100");
    assert_eq!(post(run.replicas[0].address(), &path, "").status, 200);

    let mut blows =
        [Blow::Stop, Blow::Kill, Blow::FreezePastTheLease, Blow::RestartDatabase].repeat(2);
    random.shuffle(&mut blows);
    let mut gate = 0;
    for blow in blows {
        gate += 22_000;
        run.open_gate(gate);
        run.wait_until_counted(gate - random.u32(..20_000));
        run.strike(blow, gate);
    }
    run.open_gate(ROWS);
    eventually("the job is done", || rows(&run.fleet.postgres, "id").is_empty());
    for replica in &mut run.replicas {
        replica.stop();
    }

    let found = run.fleet.postgres.sql("select count(*), count(distinct n), max(n) from steps");
    assert_eq!(found, format!("{ROWS}|{ROWS}|{ROWS}"), "seed {seed}");
}
