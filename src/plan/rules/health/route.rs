//! Whether every parent has accepted a route of the Gateway API, as it is now.

use std::time::Duration;

use serde_json::Value;

use crate::model::{ObjectKey, after, items, text};
use crate::plan::base::{Live, PlanBuilder, Wait, drift};

const DEADLINE: Duration = Duration::from_secs(120);
/// A Gateway may hear of a route before it hears of a Service from the same commit.
const GRACE: Duration = Duration::from_secs(5);

pub fn is_route(key: &ObjectKey) -> bool {
    key.kind.group == "gateway.networking.k8s.io" && key.kind.name.ends_with("Route")
}

pub fn check(key: &ObjectKey, live: &Live, plan: &mut PlanBuilder) -> Option<Wait> {
    let generation = &live.value["metadata"]["generation"];
    let (mut is_answered, mut rejection) = (true, None);
    for parent in items(&live.spec()["parentRefs"]) {
        let statuses = items(&live.status()["parents"]).iter();
        let conditions = Vec::from_iter(
            (statuses.filter(|it| is_about(&it["parentRef"], parent, &key.namespace)))
                .flat_map(|it| items(&it["conditions"]))
                .filter(|it| it["observedGeneration"] == *generation),
        );
        let find = |kind: &str, status: &str| {
            let mut all = conditions.iter().copied();
            all.find(|it| it["type"] == kind && it["status"] == status && it["reason"] != "Pending")
        };
        is_answered &= find("Accepted", "True")
            .and(find("ResolvedRefs", "True"))
            .is_some();
        rejection = (rejection.or(find("Accepted", "False")))
            .or(find("ResolvedRefs", "False"))
            .or(find("PartiallyInvalid", "True"));
    }
    let since = drift::applied_at(&live.value).unwrap_or(live.created());
    match rejection {
        Some(found) => Some(Wait::RouteRejected {
            route: key.clone(),
            why: format!("{} {}", text(&found["reason"]), text(&found["message"]))
                .trim_end()
                .into(),
            is_lasting: plan.has_come(after(since, GRACE)),
        }),
        None if is_answered => None,
        None => Some(Wait::RoutePending {
            route: key.clone(),
            is_overdue: plan.has_come(after(since, DEADLINE)),
        }),
    }
}

/// A controller may fill in what the route's own reference leaves out.
fn is_about(answered: &Value, asked: &Value, namespace: &str) -> bool {
    let namespace_of = |it: &Value| it["namespace"].as_str().unwrap_or(namespace).to_owned();
    answered["name"] == asked["name"]
        && namespace_of(answered) == namespace_of(asked)
        && ["kind", "sectionName", "port"].iter().all(|field| {
            asked[field].is_null() || answered[field].is_null() || answered[field] == asked[field]
        })
}
