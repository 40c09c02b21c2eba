//! Watches our objects of one kind.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;

use super::watch::{Change, Select, changes};
use super::writer::Writer;
use super::{Failure, Resource};
use crate::engine::kinds::News;
use crate::model::{Kind, marks};

/// A server that has just started refuses everyone, until it has read its RBAC rules.
const WARM_UP: Duration = Duration::from_secs(5);

/// Returns only when the kind cannot be watched.
pub async fn watch(
    Writer { api, resources, .. }: &Writer,
    kind: &Kind,
    agent: &str,
    namespaces: &[String],
    tell: &impl Fn(News),
) -> News {
    let refused = |failure: &Failure| News::Refused(failure.explain());
    let resource = match Resource::known(kind) {
        Some(resource) => resource,
        None => match Resource::discover(api, kind).await {
            Ok(Some(resource)) => resource,
            Ok(None) => return News::Missing,
            Err(failure) => return refused(&failure),
        },
    };
    let namespaces: Vec<Arc<str>> = match namespaces {
        [_, ..] if resource.is_namespaced => namespaces
            .iter()
            .map(|namespace| namespace.as_str().into())
            .collect(),
        _ => vec!["".into()],
    };
    resources.add(resource.clone());
    tell(News::Found {
        is_namespaced: resource.is_namespaced,
        watches: namespaces.len(),
    });
    let mut labels = format!("{}={agent}", marks::AGENT);
    // Kubernetes copies a Service's labels to the slices that it makes for it.
    if *kind == Kind::ENDPOINT_SLICE {
        labels += ",endpointslice.kubernetes.io/managed-by notin (endpointslice-controller.k8s.io,endpointslicemirroring-controller.k8s.io)";
    }
    let select = Select::Labels(labels);
    let streams = namespaces.into_iter().map(|namespace| {
        changes(api, &resource, &namespace, &select).map(move |change| (namespace.clone(), change))
    });
    let mut all = futures::stream::select_all(streams);
    let mut broke: Option<Instant> = None;
    while let Some((namespace, change)) = all.next().await {
        if matches!(&change, Change::Failed(failure) if failure.code != 403) {
            broke = Some(Instant::now());
        }
        let may_be_starting = broke.is_some_and(|time| time.elapsed() < WARM_UP);
        tell(match change {
            Change::Failed(failure) => match failure.code {
                404 => break,
                403 if may_be_starting => News::Failed(namespace, failure.explain()),
                403 | 405 => return refused(&failure),
                _ => News::Failed(namespace, failure.explain()),
            },
            Change::Listing => News::Listing(namespace),
            Change::Listed => News::Listed(namespace),
            Change::Put(object) => News::Put(namespace, object),
            Change::Gone(object) => News::Gone(object),
        });
    }
    News::Missing
}
