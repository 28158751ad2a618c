//! The doctor on files as people write them. igo-cli's tests run it on the generated files.

mod cases;
mod fix;
mod lookalikes;
mod project;
mod property;
