create table orders (
    id bigint generated always as identity primary key,
    item text not null,
    quantity integer not null,
    unit_cents integer not null,
    views bigint not null default 0,
    queued_at timestamptz not null default now(),
    delivered_at timestamptz
);

create index orders_undelivered on orders (queued_at) where delivered_at is null;
