//! The files that igo writes into a project, and keeps up to date there.

pub(crate) mod default_features;
pub(crate) mod git;
pub(crate) mod lock_file;
pub(crate) mod lock_wait;
pub(crate) mod member;
pub(crate) mod migration_job;
pub(crate) mod name;
pub(crate) mod rollback;
pub(crate) mod serving;
pub(crate) mod source;
pub(crate) mod template;
pub(crate) mod toml_list;
pub(crate) mod vendor;
