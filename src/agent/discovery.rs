//! Tells charts the cluster's version and APIs, from the time that the first one needs them.

use std::sync::Arc;
use std::time::Duration;

use crate::cluster::{Api, Failure};
use crate::model::{items, text};
use crate::source::{Capabilities, Charts};

/// A chart that looks for another one's CRD finds it this much later.
const INTERVAL: Duration = Duration::from_secs(30);
const AFTER_A_FAILURE: Duration = Duration::from_secs(2);

pub async fn follow(api: Api, charts: Arc<Charts>) {
    charts.discovery.until_needed().await;
    loop {
        let result = ask(&api).await.map(|it| charts.discovery.learn(it));
        if let Err(failure) = &result {
            tracing::warn!(
                "cannot ask the cluster for its APIs, which charts need: {}",
                failure.explain()
            );
        }
        tokio::time::sleep(result.map_or(AFTER_A_FAILURE, |()| INTERVAL)).await;
    }
}

async fn ask(api: &Api) -> Result<Capabilities, Failure> {
    let mut found = Capabilities {
        kube_version: api.read("/version").await?["gitVersion"]
            .as_str()
            .map(String::from),
        ..Capabilities::default()
    };
    for root in ["/api", "/apis"] {
        for group in items(&api.discover(root).await?["items"]) {
            for version in items(&group["versions"]) {
                let name = format!(
                    "{}/{}",
                    text(&group["metadata"]["name"]),
                    text(&version["version"])
                );
                let name = name.trim_start_matches('/');
                let kinds = items(&version["resources"])
                    .iter()
                    .filter_map(|it| it["responseKind"]["kind"].as_str());
                found.api_versions.extend(
                    kinds
                        .map(|kind| format!("{name}/{kind}"))
                        .chain([name.into()]),
                );
            }
        }
    }
    Ok(found)
}
