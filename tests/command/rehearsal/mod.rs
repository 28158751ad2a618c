//! `igo drill --from` and `igo test --from`.

mod caught;
mod earlier_igo;
mod old_tests;
mod shop;
mod sound;
