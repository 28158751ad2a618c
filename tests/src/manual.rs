//! The manual's examples, as doctests.

macro_rules! pages {
    ($($page:ident = $file:literal),* $(,)?) => {
        $(#[doc = include_str!(concat!("../../", $file))] mod $page {})*
    };
}

pages! {
    readme = "README.md",
    background_work = "docs/background-work.md",
    data = "docs/data.md",
    development = "docs/development.md",
    existing_app = "docs/existing-app.md",
    http = "docs/http.md",
    jobs = "docs/jobs.md",
    migrations = "docs/migrations.md",
    observing = "docs/observing.md",
    other_pools = "docs/other-pools.md",
    plugins = "docs/plugins.md",
    settings = "docs/settings.md",
    shutdown = "docs/shutdown.md",
    testing = "docs/testing.md",
}
