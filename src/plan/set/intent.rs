//! What a StackSet should be: what Git says, or, while Git is at fault, what it last said.

use std::cmp::Reverse;
use std::sync::Arc;

use super::objects::{self, Texts};
use super::{Input, companions};
use crate::manifest::stackset::StackSetSpec;
use crate::model::{Kind, marks};
use crate::plan::base::{Live, PlanBuilder, Wait};
use crate::release::{Desired, Goal, Routing, Stack};

pub struct Intent<'a> {
    /// None while the set is held.
    pub committed: Option<(&'a Desired, Goal)>,
    /// While the set is held these come from the StackSet in the cluster, unless it has been edited.
    pub spec: Option<Arc<StackSetSpec>>,
    pub routing: Option<Routing>,
    /// The routes that stand in for Git's while a host moves, and the wait for the set that takes it.
    pub kept_routes: Option<serde_json::Value>,
    pub host_moving: Option<Wait>,
    /// Callers of the Service `<set>` get the split too.
    pub splits_service: bool,
    pub labels: Texts,
    /// The set's Stacks that can be trusted: those that serve, then the newest first.
    pub in_cluster: Vec<Arc<Stack>>,
}

impl<'a> Intent<'a> {
    pub fn of(input: Input<'a>, live: Option<&Live>, plan: &mut PlanBuilder) -> Self {
        let observed = plan.observed;
        let mut stacks: Vec<&Live> = observed.ours(Kind::STACK).collect();
        stacks.sort_by_key(|live| (Reverse(live.has_weight()), Reverse(live.created())));
        let in_cluster: Vec<Arc<Stack>> = stacks
            .into_iter()
            .filter_map(objects::read_stack)
            .map(Arc::new)
            .collect();

        let goal =
            input.desired.map_err(<[_]>::to_vec).and_then(|desired| {
                match companions::faults(input.facts.companions, observed) {
                    faults if faults.is_empty() => Ok((desired, desired.goal(&in_cluster)?)),
                    faults => Err(faults),
                }
            });
        match goal {
            Ok((desired, goal)) => {
                let moving = live.and_then(|live| super::hosts::moving(input, desired, live));
                let kinds = desired.routing.routers.iter().map(|router| router.kind());
                for why in kinds.filter_map(|kind| observed.unavailable.get(&kind)) {
                    plan.wait(Wait::Unavailable(why.clone()));
                }
                Self {
                    spec: Some(moving.as_ref().map_or(&desired.spec, |it| &it.spec).clone()),
                    routing: Some(
                        moving
                            .as_ref()
                            .map_or(&desired.routing, |it| &it.routing)
                            .clone(),
                    ),
                    kept_routes: moving.as_ref().map(|it| it.routes.clone()),
                    host_moving: moving.map(|it| it.wait),
                    splits_service: desired.splits_service(),
                    labels: desired.document.labels.clone(),
                    committed: Some((desired, goal)),
                    in_cluster,
                }
            }
            Err(faults) => {
                plan.waits.extend(faults.into_iter().map(Wait::Invalid));
                plan.waits
                    .extend(input.facts.obstacle.cloned().map(Wait::Stays));
                let spec = live
                    .and_then(objects::sealed_spec)
                    .and_then(|spec| serde_json::from_value::<StackSetSpec>(spec.clone()).ok());
                let routing =
                    (spec.as_ref()).and_then(|spec| Routing::of(spec, input.settings).ok());
                let annotation = live.and_then(|it| it.annotation(marks::SPLIT_SERVICE));
                // With no spec to trust, the endpoints that are there are kept right.
                let splits_service = (routing.as_ref()).map_or_else(
                    || observed.of_kind(Kind::ENDPOINT_SLICE).next().is_some(),
                    |routing| routing.splits_service(annotation),
                );
                Self {
                    committed: None,
                    splits_service,
                    kept_routes: None,
                    host_moving: None,
                    routing,
                    spec: spec.map(Arc::new),
                    labels: live.map(own_labels).unwrap_or_default(),
                    in_cluster,
                }
            }
        }
    }

    pub fn is_held(&self) -> bool {
        self.committed.is_none()
    }

    pub fn goal(&self) -> Option<&Goal> {
        self.committed.as_ref().map(|(_, goal)| goal)
    }

    pub fn adopts(&self) -> bool {
        self.committed
            .as_ref()
            .is_some_and(|(desired, _)| desired.adopts())
    }

    /// In doubt, a set takes requests.
    pub fn is_routed(&self) -> bool {
        self.routing.as_ref().is_none_or(Routing::is_routed)
    }
}

/// The labels that came from Git, as opposed to those that others added.
fn own_labels(live: &Live) -> Texts {
    let labels = crate::model::json::members(&live.value["metadata"]["labels"]);
    labels
        .filter(|(key, _)| {
            *key != marks::AGENT && crate::plan::base::drift::owns(&live.value, "labels", key)
        })
        .map(|(key, value)| (key.clone(), crate::model::json::text(value).into()))
        .collect()
}
