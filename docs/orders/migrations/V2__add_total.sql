-- Older orders get theirs from `igo exec backfill`.
alter table orders add column total_cents bigint;
