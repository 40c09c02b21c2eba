//! Taking over a service that runs under stackset-controller, or as a plain Deployment.
//!
//! What serves now is left as it is until our own stacks have the traffic. Then its routes go, and
//! after the drain its pods. The StackSet's annotation says that a takeover is under way, and its
//! status holds the clocks.

mod begin;
pub mod kept;
pub mod stop;

use std::time::Duration;

use serde_json::{Value, json};

use super::intent::Intent;
use super::{Input, SetContext, objects, status};
use crate::model::{
    Kind, ObjectKey, SetId, StackName, Timestamp, items, json, marks, parse_stamp, stamp,
};
use crate::plan::base::{
    Dependents, Live, Look, Notice, PlanBuilder, Takeover as Phase, Wait, WriteState,
};
use crate::release::identity;
use begin::{begin, has_service, may_delete, narrow, old_service};

pub const POD_TEMPLATE_HASH: &str = "pod-template-hash";
const FROM_STACK_SET: &str = "StackSet";
/// We do not watch the objects of others, so we look again this often.
const POLL: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Takeover<'a> {
    /// `StackSet` or `Deployment/<name>`; none when there is nothing to take over.
    from: Option<String>,
    /// stackset-controller's traffic segments.
    routes: Vec<(&'a ObjectKey, &'a Live)>,
    /// All else that goes, in order.
    workloads: Vec<(&'a ObjectKey, &'a Live)>,
}

/// Says in the cluster why `survey` cannot go on, unless the StackSet there is someone else's.
pub fn report(input: Input, intent: &Intent, plan: &mut PlanBuilder) {
    let observed = plan.observed;
    let key = input.set.key();
    if plan.awaits_read() || !plan.has_wait(Wait::stalls) || observed.foreign.contains_key(&key) {
        return;
    }
    let live = observed.objects.get(&key);
    if let Some((desired, _)) = &intent.committed {
        let begun = live.and_then(|live| live.annotation(marks::TAKING_OVER));
        plan.ensure(objects::stack_set(
            desired,
            intent.kept_routes.as_ref(),
            &input.settings.id,
            begun,
        ));
    }
    if let Some(live) = live.filter(|_| plan.writes.is_empty()) {
        status::conditions_only(input, live, None, plan);
    }
}

impl<'a> Takeover<'a> {
    /// None where the plan cannot go on: reads are needed first, or something is in the way.
    pub fn survey(
        input: Input,
        intent: &Intent,
        live: Option<&Live>,
        plan: &mut PlanBuilder<'a>,
    ) -> Option<Self> {
        let observed = plan.observed;
        let set = input.set;
        let begun = live.and_then(|live| live.annotation(marks::TAKING_OVER));
        let is_new = begun.is_none() && observed.of_kind(Kind::STACK).next().is_none();
        let from = match &intent.committed {
            Some((desired, goal)) if is_new && (live.is_some() || desired.adopts()) => {
                // Checked before the first pod exists: a foreign Service might select it.
                let mut keys = desired.named_objects();
                keys.extend(desired.adopts().then(|| set.key()));
                plan.look(
                    keys.iter()
                        .filter(|key| !observed.objects.contains_key(key))
                        .cloned()
                        .map(Look::One),
                )?;
                let is_another_agents = |other: &Live| {
                    other
                        .label(marks::AGENT)
                        .is_some_and(|id| id != input.settings.id)
                };
                if let Some((key, other)) = observed.foreign.iter().find(|(key, other)| {
                    let is_gits_own =
                        observed.in_git.contains(key) && other.belongs_to(&input.settings.id);
                    keys.contains(key)
                        && !is_gits_own
                        && (!desired.adopts() || is_another_agents(other))
                }) {
                    plan.wait(Wait::in_the_way(key, other));
                    return None;
                }
                if desired.adopts() {
                    begin(desired, goal, plan)?
                } else {
                    None
                }
            }
            _ => begun.map(String::from),
        };
        let Some(from) = from else {
            return Some(Self::default());
        };
        let mut takeover = match from.strip_prefix("Deployment/") {
            Some(name) => Self::of_deployment(input, intent, name, plan)?,
            None => Self::of_stack_set(set, plan)?,
        };
        let is_over =
            begun.is_some() && takeover.routes.is_empty() && takeover.workloads.is_empty();
        takeover.from = (!is_over).then_some(from);
        Some(takeover)
    }

    fn of_stack_set(set: &SetId, plan: &mut PlanBuilder<'a>) -> Option<Self> {
        let observed = plan.observed;
        // Stacks come last: they are what tells us that there is more to remove.
        let kinds = [
            Kind::INGRESS,
            Kind::ROUTE_GROUP,
            Kind::AUTOSCALER,
            Kind::DEPLOYMENT,
            Kind::SERVICE,
            Kind::STACK,
        ];
        let selector = format!("{}={},!{}", marks::SET, set.name, marks::AGENT);
        plan.look(
            kinds
                .clone()
                .map(|kind| Look::All(set.beside(kind, &selector))),
        )?;
        let is_theirs = |(key, live): &(&ObjectKey, &Live)| {
            let owners = items(&live.value["metadata"]["ownerReferences"]);
            live.label(marks::SET) == Some(&set.name)
                && owners.iter().any(|owner| {
                    if key.kind == Kind::STACK {
                        owner["name"] == *set.name
                    } else {
                        owner["kind"] == "Stack"
                    }
                })
        };
        let found = kinds
            .into_iter()
            .flat_map(|kind| observed.foreign_of_kind(kind))
            .filter(is_theirs);
        let (routes, workloads) =
            found.partition(|(key, _)| key.name.ends_with("-traffic-segment"));
        Some(Self {
            from: None,
            routes,
            workloads,
        })
    }

    fn of_deployment(
        input: Input,
        intent: &Intent,
        name: &str,
        plan: &mut PlanBuilder<'a>,
    ) -> Option<Self> {
        let observed = plan.observed;
        let set = input.set;
        let (key, service) = (
            set.beside(Kind::DEPLOYMENT, name),
            set.beside(Kind::SERVICE, &identity::dashed(&set.name)),
        );
        let all = [Kind::AUTOSCALER, Kind::REPLICA_SET]
            .map(|kind| Look::All(set.beside(kind, &format!("!{}", marks::STACK_VERSION))));
        plan.look(
            all.into_iter()
                .chain([Look::One(key.clone()), Look::One(service.clone())]),
        )?;
        let deployment = observed.foreign.get_key_value(&key);
        let scales_it = |(_, hpa): &(&ObjectKey, &Live)| {
            let target = &hpa.spec()["scaleTargetRef"];
            target["kind"] == "Deployment" && target["name"] == name
        };
        let autoscalers = observed.foreign_of_kind(Kind::AUTOSCALER).filter(scales_it);
        let workloads: Vec<_> = autoscalers.chain(deployment).collect();
        // A set that is held deletes nothing, and is kept in repair.
        if !intent.is_held() {
            may_delete(&workloads, &input.settings.id, plan)?;
        }
        let is_to_adopt = |live: &&Live| match &intent.committed {
            Some((desired, _)) => has_service(desired),
            None => !live.spec()["selector"][POD_TEMPLATE_HASH].is_null(),
        };
        let theirs = old_service(set, observed).filter(is_to_adopt);
        if let Some(((_, deployment), live)) = deployment.zip(theirs) {
            narrow(&service, live, deployment, plan)?;
        }
        Some(Self {
            workloads,
            ..Self::default()
        })
    }

    pub fn annotation(&self) -> Option<&str> {
        self.from.as_deref()
    }

    /// Whether a name in `status.traffic` is one of stackset-controller's stacks.
    pub fn replaces(&self, stack: &StackName) -> bool {
        self.workloads
            .iter()
            .any(|(key, _)| key.kind == Kind::STACK && *key.name == *stack.as_str())
    }

    /// A plain Deployment's selector also matches our pods, and Kubernetes stops two autoscalers
    /// that share a pod. So a stack gets none while this holds.
    pub fn has_autoscaler(&self) -> bool {
        self.from.as_deref() != Some(FROM_STACK_SET)
            && (self.workloads.iter()).any(|(key, _)| key.kind == Kind::AUTOSCALER)
    }

    /// The Deployments that served until now.
    fn deployments(&self) -> impl Iterator<Item = (&'a ObjectKey, &'a Live)> {
        let workloads = self.workloads.iter().copied();
        workloads.filter(|(key, _)| key.kind == Kind::DEPLOYMENT)
    }

    /// The pods that our stacks are to relieve, for prescaling.
    pub fn serving_pods(&self) -> u32 {
        let pods = self
            .workloads
            .iter()
            .map(|(key, live)| match self.from.as_deref() {
                Some(FROM_STACK_SET) if live.has_weight() => live.count("/status/replicas"),
                Some(from) if from != FROM_STACK_SET && key.kind == Kind::DEPLOYMENT => {
                    stop::replicas(live)
                }
                _ => 0,
            });
        pods.fold(0, u32::saturating_add)
    }

    /// stackset-controller gets the drain to notice its annotation. Until then it would take our
    /// Stacks for its own.
    pub fn has_let_go(&self, context: &SetContext, plan: &mut PlanBuilder) -> bool {
        if self.from.as_deref() != Some(FROM_STACK_SET) {
            return true;
        }
        let started = clock(context, "startedAt").unwrap_or_else(|| {
            let mut status = context.live.status().clone();
            json::set(&mut status, &["takeover", "startedAt"], stamp(context.now));
            plan.status(&context.set.key(), context.live, status, None);
            context.now
        });
        let has_let_go = plan.has_come(context.drained(started)) && plan.writes.is_empty();
        if !has_let_go {
            plan.wait(Wait::TakingOver(Phase::Controller));
        }
        has_let_go
    }

    /// Removes what we have replaced. Returns the clocks, for the StackSet's status.
    pub fn finish(
        &self,
        context: &SetContext,
        has_switched: bool,
        plan: &mut PlanBuilder,
    ) -> Option<Value> {
        let from = self.from.as_ref()?;
        plan.wake_in(POLL);
        let has_switched = has_switched && plan.waits.is_empty();
        plan.wait(Wait::TakingOver(Phase::From(from.clone())));
        let since =
            |field, holds: bool| holds.then(|| clock(context, field).unwrap_or(context.now));
        let switched = since("switchedAt", has_switched);
        let released = since("releasedAt", has_switched && self.routes.is_empty());
        let (replaced, since) = if self.routes.is_empty() {
            (&self.workloads, released)
        } else {
            (&self.routes, switched)
        };
        if since.is_some_and(|since| plan.has_come(context.drained(since))) {
            for (key, live) in replaced {
                // A Stack of stackset-controller also owns the ConfigMaps and Secrets that it adopted.
                let dependents = if key.kind == Kind::STACK {
                    Dependents::Orphan
                } else {
                    Dependents::Background
                };
                let message = format!("deleted {key}, which the takeover has replaced");
                let notice = Notice::new("Replaced", message);
                if plan.delete(key, live, context.unused(), dependents, Some(notice))
                    == WriteState::Blocked
                {
                    break;
                }
            }
        }
        Some(
            json!({"startedAt": clock(context, "startedAt").map(stamp), "switchedAt": switched.map(stamp), "releasedAt": released.map(stamp)}),
        )
    }
}

fn clock(context: &SetContext, field: &str) -> Option<Timestamp> {
    parse_stamp(&context.live.status()["takeover"][field])
}
