//! Run with `igo test`, which provides throwaway servers when `db` or `cache` is on.

use igo_core::{App, Config, Result};

use {{crate_name}}::assemble;

#[tokio::test(flavor = "multi_thread")]
async fn the_app_starts_serves_and_stops_cleanly() -> Result {
    let config = Config::load()?.set("http.port", 0);
    let (app, _state) = App::start(config, assemble).await?;
    assert!(app.is_ready());

    #[cfg(feature = "http")]
    {
        let address = app.local_addr("http").expect("the server is listening");
        let mut response = ureq::get(format!("http://{address}/stats")).call()?;
        let body = response.body_mut().read_to_string()?;
        assert!(body.contains("computed_at"), "{body}");
    }

    let report = app.shutdown().await;
    assert!(report.is_clean(), "{:?}", report.failures);
    Ok(())
}
