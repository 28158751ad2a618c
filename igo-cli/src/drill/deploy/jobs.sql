-- Triggers on the temporary database's job queue. They tell the releases by their application_name.
create schema igo_drill;

-- The first few jobs of each name that a release enqueues get a time that never comes. The drill finds
-- them by that time, and makes them due when only the other release serves.
create table igo_drill.holding (application text, until timestamptz);
insert into igo_drill.holding values ('igo-drill-old', '3000-01-01'), ('igo-drill-new', '3001-01-01');
create table igo_drill.held (application text, task_id int);

create function igo_drill.hold() returns trigger language plpgsql as $$
declare
    enqueuer text := current_setting('application_name');
    held_until timestamptz := (select until from igo_drill.holding where application = enqueuer);
begin
    if held_until is not null
        and (select count(*) from igo_drill.held where application = enqueuer and task_id = new.task_id) < 3
    then
        insert into igo_drill.held values (enqueuer, new.task_id);
        new.run_at := held_until;
    end if;
    return new;
end $$;

create trigger igo_drill_hold before insert on graphile_worker._private_jobs
    for each row execute function igo_drill.hold();

-- A job that fails on one release may succeed on the other, and is then deleted with its error.
create table igo_drill.failures (application text, task_id int, error text);

create function igo_drill.note_failure() returns trigger language plpgsql as $$
begin
    insert into igo_drill.failures values (current_setting('application_name'), new.task_id, new.last_error);
    return null;
end $$;

create trigger igo_drill_note_failure after update on graphile_worker._private_jobs
    for each row when (new.last_error is not null and new.last_error is distinct from old.last_error)
    execute function igo_drill.note_failure();
