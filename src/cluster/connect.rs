//! Finds the API server, and the credentials for it.

use http::HeaderValue;
use http::header::USER_AGENT;

use super::Api;

impl Api {
    /// From `KUBECONFIG`, or from the pod. Sends nothing yet.
    pub async fn connect() -> Result<Self, String> {
        // The library's own message can quote the file, with its keys.
        let mut config = kube::Config::infer().await.map_err(
            |_| "found no cluster; set KUBECONFIG to a file that kubectl accepts, or run in a pod",
        )?;
        // Its retries can last minutes, by which time the plan is out of date.
        config.default_retry = false;
        let agent = concat!("stackpull/", env!("CARGO_PKG_VERSION"));
        (config.headers).push((USER_AGENT, HeaderValue::from_static(agent)));
        let client = kube::Client::try_from(config)
            .map_err(|error| format!("cannot use the kubeconfig: {error}"))?;
        Ok(Self { client })
    }
}
