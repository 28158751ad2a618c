-- Returns the id of a kind of job, and registers the kind if it is new.
create function graphile_worker.igo_kind(name text) returns int language plpgsql as $$
declare
    kind int := (select id from graphile_worker._private_tasks where identifier = name);
begin
    if kind is null then
        insert into graphile_worker._private_tasks (identifier) values (name) on conflict do nothing;
        kind := (select id from graphile_worker._private_tasks where identifier = name);
    end if;
    return kind;
end $$;

-- Gives each of these serial queues a row. The insert's lock on the table keeps the rows from being
-- deleted until the caller commits.
create function graphile_worker.igo_open_queues(names text[]) returns void language plpgsql as $$
declare
    is_complete boolean;
begin
    -- An older snapshot may show a row that has been deleted since. Locking it fails to serialize.
    if current_setting('transaction_isolation') <> 'read committed' then
        perform from graphile_worker._private_job_queues where queue_name = any(names) for key share;
    end if;

    -- A second round is needed only if another transaction was first, or if an id was still in use.
    for round in 1..100 loop
        with missing as materialized (
            select distinct name from unnest(names) as name
            where name is not null
            and not exists (select from graphile_worker._private_job_queues where queue_name = name)
        ), added as (
            insert into graphile_worker._private_job_queues (queue_name)
            select name from missing order by name
            on conflict do nothing
            returning 1
        )
        select (select count(*) from added) = (select count(*) from missing) into is_complete;
        if is_complete then
            return;
        end if;
    end loop;
    raise exception 'igo cannot store a serial queue';
end $$;

-- Takes their keys from the jobs that a new job can neither replace nor duplicate: those that have
-- failed for good, and running ones that are being replaced. A replaced job never runs again.
create function graphile_worker.igo_free_keys(keys text[], replaces boolean[])
returns void language plpgsql as $$
begin
    with freed as (
        update graphile_worker._private_jobs as job
        set key = null,
            attempts = job.max_attempts,
            flags = coalesce(job.flags, '{}') || jsonb_build_object('igo_key', job.key)
        -- A join with the keys could be planned as a walk through all jobs.
        where job.key = any(keys) and not job.is_available
        and (job.locked_at is null or job.key in (
            select wanted.key from unnest(keys, replaces) as wanted (key, replaces) where wanted.replaces
        ))
        returning job.id, job.locked_at
    )
    insert into graphile_worker._private_job_retirements (id)
    select id from freed where locked_at is not null
    on conflict do nothing;
end $$;

-- Stores jobs of one kind. The arrays have an element for each job, and no key comes twice. It returns
-- a row for each job, in which those without a key have rising ids.
--
-- It does what the engine's `add_job` does, with three differences. It sends no notification, since that
-- would make transactions commit one at a time. It takes no advisory lock for each key, of which a
-- server has only a few thousand. And it does not lock the job that a new one duplicates.
create function graphile_worker.igo_enqueue(
    name text,
    payloads text[],
    queues text[],
    times timestamptz[],
    delays float8[],
    attempt_limits smallint[],
    priorities smallint[],
    keys text[],
    replaces boolean[]
) returns table (job_id bigint, job_key text) language plpgsql as $$
declare
    kind int := graphile_worker.igo_kind(name);
    began timestamptz := clock_timestamp();
    key_count int := cardinality(array_remove(keys, null));
    stored_ids bigint[] := '{}';
    stored_keys text[] := '{}';
begin
    if cardinality(array_remove(queues, null)) > 0 then
        perform graphile_worker.igo_open_queues(queues);
    end if;

    -- A key needs another round if its job was claimed or has ended between two statements.
    for round in 1..100 loop
        if key_count > 0 then
            perform graphile_worker.igo_free_keys(keys, replaces);
        end if;

        with spec as materialized (
            select (select id from graphile_worker._private_job_queues where queue_name = given.queue)
                       as queue_id,
                   given.payload::json,
                   coalesce(given.time, created_at + make_interval(secs => given.delay)) as run_at,
                   created_at, given.max_attempts, given.priority, given.key, given.replaces
            from unnest(payloads, queues, times, delays, attempt_limits, priorities, keys, replaces)
                with ordinality
                as given (payload, queue, time, delay, max_attempts, priority, key, replaces, place),
            -- A microsecond between the jobs keeps them in their order.
            lateral (select began + (place - 1) * interval '1 microsecond') as clock (created_at)
            where round = 1
            or given.key is not null and given.key not in (select unnest(array_remove(stored_keys, null)))
            -- Transactions that take keys in the same order cannot deadlock.
            order by given.key collate "C", place
        ), plain as (
            insert into graphile_worker._private_jobs
                (task_id, job_queue_id, payload, run_at, created_at, max_attempts, priority)
            select kind, queue_id, payload, run_at, created_at, max_attempts, priority
            from spec where key is null
            returning id, key
        ), replacing as (
            insert into graphile_worker._private_jobs as job
                (task_id, job_queue_id, payload, run_at, created_at, max_attempts, priority, key)
            select kind, queue_id, payload, run_at, created_at, max_attempts, priority, key
            from spec where key is not null and spec.replaces
            on conflict (key) do update
            set task_id = excluded.task_id, job_queue_id = excluded.job_queue_id,
                payload = excluded.payload, run_at = excluded.run_at,
                max_attempts = excluded.max_attempts, priority = excluded.priority,
                attempts = 0, last_error = null, flags = null,
                revision = job.revision + 1, updated_at = now()
            where job.is_available
            returning id, key
        ), original as (
            insert into graphile_worker._private_jobs
                (task_id, job_queue_id, payload, run_at, created_at, max_attempts, priority, key)
            select kind, queue_id, payload, run_at, created_at, max_attempts, priority, key
            from spec where key is not null and not spec.replaces
            on conflict (key) do nothing
            returning id, key
        ), duplicated as (
            select job.id, spec.key
            from spec, lateral (
                select id, is_available or locked_at is not null as is_alive
                from graphile_worker._private_jobs where key = spec.key limit 1
            ) as job
            where spec.key is not null and not spec.replaces and job.is_alive
            and spec.key not in (select key from original)
        )
        select stored_ids || array_agg(id), stored_keys || array_agg(key)
        into stored_ids, stored_keys
        from (table plain union all table replacing union all table original union all table duplicated)
            as stored;

        if cardinality(array_remove(stored_keys, null)) = key_count then
            return query select * from unnest(stored_ids, stored_keys);
            return;
        end if;
    end loop;
    raise exception 'igo cannot store a job "%" under its key', name;
end $$;
