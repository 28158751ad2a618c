-- A claim reads a bounded number of rows, however many jobs wait. Each kind of job has its own part of an
-- index, so the jobs of a paused, limited or unknown kind are never in the way.

-- The priorities of one kind's waiting jobs, in their order. Looking at each priority by itself steps
-- over its scheduled jobs at once. The planner inlines this function, and reads only as far as needed.
create function graphile_worker.igo_priorities(kind int, is_serial boolean)
returns setof smallint language sql stable as $$
    with recursive found (priority) as (
        select -32769
        union all
        select (
            select job.priority from graphile_worker._private_jobs as job
            where job.is_available and (job.job_queue_id is not null) = is_serial
            and job.task_id = kind and job.priority > found.priority
            order by job.priority, job.run_at, job.id limit 1
        )::int
        from found where found.priority is not null
    )
    select priority::smallint from found where priority > -32769
$$;

-- Finds serial queues that may have a job to run: those of the first due jobs of each kind.
--
-- A busy queue with a long backlog can hide all others behind it. So if there are more due jobs than it
-- has read, it also walks through some of the queues that have jobs, from the id after `walk_after`.
-- `walked_to` says where the next claim should go on, and is null at the end of a lap.
create function graphile_worker.igo_find_queues(
    kinds int[], rooms int[], wanted int, walk_after int, out queues int[], out walked_to int
) language plpgsql as $$
declare
    -- Other replicas may be claiming from the first queues.
    spare constant int := 32;
    may_hide_others boolean;
    walked int[];
begin
    select array_agg(distinct due.queue), bool_or(due.place = kind.room + spare)
    into queues, may_hide_others
    from unnest(kinds, rooms) as kind (id, room), lateral (
        select job.job_queue_id as queue, row_number() over () as place
        from graphile_worker.igo_priorities(kind.id, true) as level, lateral (
            select job_queue_id from graphile_worker._private_jobs
            where is_available and job_queue_id is not null
            and task_id = kind.id and priority = level and run_at <= now()
            order by run_at, id limit kind.room + spare
        ) as job
        limit kind.room + spare
    ) as due
    where kind.room > 0;

    if may_hide_others then
        with recursive walk (queue) as (
            select walk_after
            union all
            select (
                select job_queue_id from graphile_worker._private_jobs
                where job_queue_id > walk.queue order by job_queue_id limit 1
            )
            from walk where walk.queue is not null
        )
        select array(select queue from walk where queue > walk_after limit wanted + spare) into walked;
        walked_to := walked[wanted + spare];
        queues := array(select unnest(queues) union select unnest(walked));
    end if;
end $$;

-- Locks up to `wanted` of these serial queues that are free, with the next job of each, and returns where
-- those jobs' rows are. A queue whose next job has no room waits for it, so that its order is kept.
create function graphile_worker.igo_lock_heads(queues int[], kinds int[], rooms int[], wanted int)
returns tid[] language plpgsql as $$
begin
    -- The engine has no foreign key, so a queue's row can be deleted while a job is being enqueued for it.
    insert into graphile_worker._private_job_queues (id, queue_name) overriding system value
    select lost, 'igo: restored queue ' || lost from unnest(queues) as lost
    where (select id from graphile_worker._private_job_queues where id = lost) is null
    on conflict do nothing;

    return array(
        with head as materialized (
            select job.* from unnest(queues) as candidate, lateral (
                select id, task_id, job_queue_id, priority, run_at from graphile_worker._private_jobs
                where job_queue_id = candidate and is_available
                and run_at <= now() and task_id = any(kinds)
                and (select locked_at is null from graphile_worker._private_job_queues where id = candidate)
                order by priority, run_at, id limit 1
            ) as job
            where rooms[array_position(kinds, job.task_id)] > 0
            order by job.priority, job.run_at, job.id
        )
        select job.ctid
        from head, lateral (
            select id, is_available from graphile_worker._private_job_queues
            where id = head.job_queue_id limit 1 for no key update skip locked
        ) as queue, lateral (
            select ctid, is_available, run_at, task_id, job_queue_id from graphile_worker._private_jobs
            where id = head.id and queue.is_available limit 1 for update skip locked
        ) as job
        -- A lock returns the newest version of a row.
        where job.is_available and job.run_at <= now()
        and job.task_id = head.task_id and job.job_queue_id = queue.id
        limit wanted
    );
end $$;

-- Claims up to `wanted` due jobs for `replica`, and of each kind in `names` no more than its element of
-- `rooms`. It stops early once their payloads add up to `max_bytes`. `claim` marks this attempt at them.
--
-- The jobs come in the order in which they should run, and `kind` is an index into `names`, from 1. If
-- there is none, one row has only the first two columns. `has_left_some` says that this claim has locked
-- jobs without taking them, which has hidden them from other claims.
create function graphile_worker.igo_claim(
    replica text, claim bigint, names text[], rooms int[], wanted int, max_bytes int, walk_after int
) returns table (
    walked_to int, has_left_some boolean,
    job_id bigint, kind int, attempt smallint, attempt_limit smallint, is_serial boolean, job_payload text
) language plpgsql as $$
declare
    kinds int[];
    queues int[];
    -- A locked row stays in its place, and no plan finds it faster than by that place.
    locked tid[];
    chosen tid[];
begin
    select array_agg(task.id order by given.place),
           array_agg(case when is_paused then 0 else given.room end order by given.place)
    into kinds, rooms
    from unnest(names, rooms) with ordinality as given (name, room, place)
    left join lateral (
        select id from graphile_worker._private_tasks where identifier = given.name limit 1
    ) as task on true,
    lateral (select exists (select from graphile_worker.igo_pauses where name in (given.name, '')))
        as pause (is_paused);

    locked := array(
        select due.ctid from unnest(kinds, rooms) as given (id, room), lateral (
            select job.ctid from graphile_worker.igo_priorities(given.id, false) as level, lateral (
                select ctid from graphile_worker._private_jobs
                where is_available and job_queue_id is null
                and task_id = given.id and priority = level and run_at <= now()
                order by run_at, id limit given.room for update skip locked
            ) as job
            limit given.room
        ) as due
    );

    select found.queues, found.walked_to into queues, walked_to
    from graphile_worker.igo_find_queues(kinds, rooms, wanted, walk_after) as found;
    if queues is not null then
        locked := locked || graphile_worker.igo_lock_heads(queues, kinds, rooms, wanted);
    end if;

    chosen := array(
        with ranked as (
            select ctid, id, task_id, priority, run_at, payload,
                   row_number() over (partition by task_id order by priority, run_at, id) as place
            from graphile_worker._private_jobs where ctid = any(locked)
        ), first as (
            select * from ranked where place <= rooms[array_position(kinds, task_id)]
            order by priority, run_at, id limit wanted
        ), weighed as (
            select ctid, sum(octet_length(payload::text)) over (
                order by priority, run_at, id rows between unbounded preceding and 1 preceding
            ) as bytes_before
            from first
        )
        select ctid from weighed where coalesce(bytes_before, 0) < max_bytes
    );
    has_left_some := cardinality(chosen) < cardinality(locked);
    if cardinality(chosen) = 0 then
        return next;
        return;
    end if;

    if queues is not null then
        update graphile_worker._private_job_queues set locked_by = replica, locked_at = now()
        where id = any(array(
            select job_queue_id from graphile_worker._private_jobs where ctid = any(chosen)
        ));
    end if;
    return query
    with claimed as (
        update graphile_worker._private_jobs
        set locked_by = replica, locked_at = now(), attempts = attempts + 1,
            flags = case when jsonb_typeof(flags) = 'object'
                then flags - '{igo_progress, igo_failure}'::text[] || jsonb_build_object('igo_claim', claim)
                else jsonb_build_object('igo_claim', claim) end
        where ctid = any(chosen)
        returning id, task_id, job_queue_id, priority, run_at, attempts, max_attempts, payload
    )
    select walked_to, has_left_some, id, array_position(kinds, task_id), attempts, max_attempts,
           job_queue_id is not null, payload::text
    from claimed order by priority, run_at, id;
end $$;
