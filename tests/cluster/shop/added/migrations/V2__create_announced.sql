-- A row for each time that a job ran to its end.
create table announced (
    note bigint not null,
    attempt bigint not null
);
