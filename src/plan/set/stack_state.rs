//! The stacks of a set, each with all that is known about it, and the split to aim for.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::SetContext;
use super::companions::autoscalers;
use super::live_traffic::LiveTraffic;
use super::recreate::Start;
use super::rollout::RolloutTarget;
use crate::model::{Kind, ObjectKey, Split, StackName, Weight, marks};
use crate::plan::base::pods::Trouble;
use crate::plan::base::{Ask, Live, Memory, PlanBuilder, Wait, WriteState, drift};
use crate::plan::rules::way_back;
use crate::release::{Recalled, Stack, Wanted, autoscaler, identity};

pub struct StackState<'a> {
    pub name: StackName,
    /// None where the Stack is lost or edited, and history does not have it.
    pub stack: Option<Arc<Stack>>,
    pub live: Option<&'a Live>,
    pub deployment: Option<&'a Live>,
    /// The commit names it, so it is never deleted.
    pub declared: bool,
    /// Something sends it requests.
    pub serving: bool,
    pub actual: Weight,
    /// Its part of the pods behind the Service `<set>`, while that has a split.
    pub share: Option<Weight>,
    /// The weight to aim for now.
    pub target: Weight,
    /// The weight at which it is to end up, which differs from `target` during a rollout.
    pub committed: Weight,
    /// It has never had traffic, so its pods wait for Jobs and for other sets.
    pub is_new: bool,
    /// Its rollout has failed, and nothing needs it.
    pub is_rejected: bool,
    /// Git declares it with no weight, and the set is not healthy until it has been ready.
    pub is_awaited: bool,
    /// It gets mirrored requests, or is what a rollout would go back to.
    pub stays_awake: bool,
    /// It has no warm size, and a hand edit may have sent it requests until just now.
    pub is_draining: bool,
    /// Under `Recreate`: it loses its pods now, even if it serves.
    pub is_in_the_way: bool,
    /// It has its committed weight, and nothing waits for its pods.
    pub may_idle: bool,
    pub start: Start,
    pub memory: Memory,
    /// The pods it should have.
    pub replicas: u32,
    /// Its Stack, config, Service and Deployment.
    pub built: WriteState,
    pub autoscaled: WriteState,
    /// Its memory, in its status.
    pub recorded: WriteState,
}

impl StackState<'_> {
    pub fn key(&self, context: &SetContext, kind: Kind) -> ObjectKey {
        context.set.beside(kind, self.name.as_str())
    }

    pub fn live_replicas(&self) -> u32 {
        self.deployment.map_or(0, Live::replicas)
    }

    /// Pods that have been told to stop do not count.
    pub fn available(&self) -> u32 {
        let deployment = self.deployment.filter(|it| !it.is_terminating());
        deployment.map_or(0, |it| it.available().min(it.replicas()))
    }

    /// Git gives it `replicas: 0`.
    pub fn is_parked(&self) -> bool {
        (self.stack.as_ref()).is_some_and(|stack| autoscaler::own_size(&stack.spec) == 0)
    }

    /// An autoscaler counts: it could give the stack pods.
    pub fn has_pods(&self, context: &SetContext) -> bool {
        self.live_replicas() > 0 || autoscalers::present(context, self).is_some()
    }

    /// Git parks it, or its autoscaler has found nothing to do.
    pub fn is_empty_on_purpose(&self, context: &SetContext) -> bool {
        let Some(stack) = self
            .stack
            .as_ref()
            .filter(|_| self.replicas == 0 && !self.memory.asleep)
        else {
            return false;
        };
        !context.intent.is_routed() || autoscaler::reaches_zero(&stack.spec)
    }

    /// The pods to which a Service that selects it sends connections.
    pub fn ready(&self) -> u32 {
        let ready = self
            .deployment
            .map_or(0, |it| it.count("/status/readyReplicas"));
        ready.max(self.available())
    }

    pub fn is_needed(&self) -> bool {
        self.serving || self.target.is_positive()
    }

    pub fn is_gaining(&self) -> bool {
        self.target > self.actual
    }

    pub fn has_service(&self, context: &SetContext) -> bool {
        context
            .get(&self.key(context, Kind::SERVICE))
            .is_some_and(|service| !service.is_terminating())
    }

    pub fn can_answer(&self, context: &SetContext) -> bool {
        self.available() > 0
            && (self.has_service(context)
                || self.stack.as_ref().is_some_and(|it| it.ports().is_empty()))
            && !self.memory.asleep
            && self.recorded != WriteState::Blocked
    }

    /// It answers requests, and its idle clock cannot be stopped. If the requests were taken away
    /// now, it would lose its pods with no drain.
    pub fn is_timed_as_idle(&self) -> bool {
        let was_idle = |live: &Live| Memory::read(live).idle_since.is_some();
        self.serving
            && self.recorded == WriteState::Blocked
            && self.available() > 0
            && self.live.is_some_and(was_idle)
    }

    pub fn backend_port(&self) -> Option<u16> {
        self.stack.as_ref()?.backend_port
    }

    /// The wait for a new stack that gets no weight. Before its Deployment, others say what it waits for.
    pub fn first_pods(&self, context: &SetContext) -> Option<Wait> {
        (self.is_awaited && self.deployment.is_some()).then(|| Wait::Pods {
            stack: self.name.clone(),
            available: self.available(),
            needed: super::size::percent_of(self.replicas, context.min_ready_percent()),
            trouble: self.trouble(context),
        })
    }

    pub fn trouble(&self, context: &SetContext) -> Option<Trouble> {
        context.trouble(self.deployment?)
    }
}

pub fn find<'m, 'a>(states: &'m [StackState<'a>], name: &StackName) -> Option<&'m StackState<'a>> {
    states.iter().find(|state| state.name == *name)
}

pub fn gather<'a>(
    context: &SetContext<'a>,
    traffic: &LiveTraffic,
    aim: &RolloutTarget,
    plan: &mut PlanBuilder,
) -> (Vec<StackState<'a>>, Split) {
    let (observed, intent) = (context.observed, context.intent);
    let overriding = overriding(context, plan);
    let is_blocked =
        plan.has_wait(|wait| matches!(wait, Wait::Unavailable(_) | Wait::UnknownOverride(_)));
    let goal = intent.goal().filter(|_| !is_blocked);
    let target = match (&overriding, goal) {
        (Some(stack), _) => Split::all_to(&stack.name),
        (None, Some(goal)) => aim.target.as_ref().unwrap_or(&goal.split).clone(),
        (None, None) => traffic.actual.clone(),
    };
    let last = goal
        .filter(|_| overriding.is_none())
        .map_or(&target, |goal| &goal.split);
    let mirrored = intent
        .committed
        .as_ref()
        .and_then(|(desired, _)| desired.mirrored.as_ref());
    let serving = traffic.serving();
    let mut names: BTreeSet<StackName> = observed
        .of_kind(Kind::STACK)
        .map(|(key, _)| StackName::new(&key.name))
        .collect();
    names.extend(
        serving
            .iter()
            .chain(target.stacks())
            .filter(|name| !context.takeover.replaces(name))
            .cloned(),
    );
    names.extend(goal.iter().flat_map(|goal| goal.stacks.keys().cloned()));

    let states = names.into_iter().map(|name| {
        let find = |kind| context.find(kind, name.as_str());
        let (live, deployment) = (find(Kind::STACK), find(Kind::DEPLOYMENT));
        let committed = intent.goal().and_then(|goal| goal.stacks.get(&name));
        // A hand edit of the route does not wake a stack, but it keeps one that has pods awake.
        let reached =
            traffic.backends.contains(&name) && deployment.is_some_and(|live| live.replicas() > 0);
        let mut state = StackState {
            stack: None,
            live,
            deployment,
            declared: committed.is_some(),
            serving: serving.contains(&name) || reached,
            actual: traffic.actual.get(&name),
            share: None,
            target: target.get(&name),
            committed: last.get(&name),
            is_new: false,
            is_rejected: false,
            is_awaited: false,
            is_draining: false,
            is_in_the_way: false,
            may_idle: false,
            start: Start::BesideOthers,
            stays_awake: aim.standing_by.contains(&name) || mirrored == Some(&name),
            memory: live.map(Memory::read).unwrap_or_default(),
            replicas: 0,
            built: WriteState::Blocked,
            autoscaled: WriteState::Done,
            recorded: WriteState::Done,
            name,
        };
        state.is_rejected = aim.has_rejected(&state.name) && !state.is_needed();
        state.is_new = !state.serving
            && !aim.standing_by.contains(&state.name)
            && !way_back::needs_no_permit(&state.name, &state.memory, aim.record.as_ref())
            && overriding
                .as_ref()
                .is_none_or(|stack| stack.name != state.name);
        let known = committed
            .or_else(|| {
                intent
                    .in_cluster
                    .iter()
                    .find(|stack| stack.name == state.name)
            })
            .or_else(|| overriding.as_ref().filter(|stack| stack.name == state.name));
        state.stack = complete(context, &state, known.cloned(), plan)
            .filter(|stack| !collides(stack, live, plan));
        if let (Some(stack), None) = (&mut state.stack, committed) {
            scale(context, stack);
        }
        state
    });
    (states.collect(), target)
}

/// Gives a stack that the commit does not name the bounds of the autoscaler that Git has for the set.
fn scale(context: &SetContext, stack: &mut Arc<Stack>) {
    let companions = context.facts.companions;
    if companions.autoscaler.is_none() || autoscaler::bounds(&stack.spec).is_some() {
        return;
    }
    // While the set is held, the entry that it last had under `traffic` still counts.
    let entries = context
        .spec()
        .filter(|_| context.intent.is_held())
        .into_iter()
        .flat_map(|it| &it.traffic);
    let mut entries = entries.filter(|entry| {
        Wanted::of(context.set, entry)
            .pick(&context.intent.in_cluster, None)
            .is_some_and(|it| it.name == stack.name)
    });
    let entry = entries.next();
    let spec = &mut Arc::make_mut(stack).spec;
    // A fault of either holds the set, and the stack keeps its size.
    if companions.scale(spec).is_ok() {
        drop(entry.map(|entry| autoscaler::rescale(spec, entry)));
    }
}

/// Fills in, from history, what the cluster has lost of a stack that is still needed.
fn complete(
    context: &SetContext,
    state: &StackState,
    known: Option<Arc<Stack>>,
    plan: &mut PlanBuilder,
) -> Option<Arc<Stack>> {
    let lacks_a_copy = |stack: &Stack| stack.copies.is_empty() && !context.has_copies(stack);
    let matters = state.is_needed() || state.stays_awake || !state.memory.asleep;
    let recalled = match &known {
        Some(stack) if !lacks_a_copy(stack) => None,
        _ if matters => {
            recall(context, state.name.as_str(), plan).filter(|stack| stack.name == state.name)
        }
        _ => None,
    };
    let mut stack = match (known, recalled) {
        // The Stack has the scale that it was last given; history has only its own commit's.
        (Some(known), Some(recalled)) => Arc::new(Stack {
            copies: recalled.copies.clone(),
            ..Stack::clone(&known)
        }),
        (known, recalled) => known.or(recalled)?,
    };
    if let Some(spec) = context
        .spec()
        .filter(|_| stack.backend_port.is_none() && (state.is_needed() || state.stays_awake))
    {
        // Where today's port does not fit an old stack, no route lists it.
        drop(Arc::make_mut(&mut stack).give_backend_port(spec));
    }
    Some(stack)
}

fn recall(context: &SetContext, name: &str, plan: &mut PlanBuilder) -> Option<Arc<Stack>> {
    match context.facts.recalled.get(name) {
        Some(Recalled::Found(stack)) => return Some(stack.clone()),
        Some(_) => {}
        None => plan.asks.push(Ask::Recall(name.into())),
    }
    None
}

/// Eight hex digits can be the same for two different stacks; the full digest tells.
fn collides(stack: &Stack, live: Option<&Live>, plan: &mut PlanBuilder) -> bool {
    let recorded = live
        .filter(|live| drift::owns(&live.value, "annotations", marks::DIGEST))
        .and_then(|live| live.annotation(marks::DIGEST));
    let collides = recorded.is_some_and(|digest| digest != stack.digest.as_str());
    if collides {
        plan.wait(Wait::NameTaken(stack.name.clone()));
    }
    collides
}

/// The stack that the on-call engineer has named on the live StackSet.
fn overriding(context: &SetContext, plan: &mut PlanBuilder) -> Option<Arc<Stack>> {
    let written = context.live.annotation(marks::OVERRIDE)?;
    let prefix = format!("{}-", context.set.name);
    let has_prefix = identity::dashed(written).starts_with(&identity::dashed(&prefix));
    // In a full name, a long set's name is cut.
    let name = &match has_prefix || identity::ends_in_hash(written) {
        true => written.to_owned(),
        // A version alone, as `stackpull traffic` takes it.
        false => prefix + written,
    };
    let wanted = Wanted::named(context.set, name);
    let committed = context
        .intent
        .goal()
        .into_iter()
        .flat_map(|goal| goal.stacks.values());
    let known: Vec<Arc<Stack>> = committed
        .chain(&context.intent.in_cluster)
        .cloned()
        .collect();
    let found = wanted
        .pick(&known, None)
        .cloned()
        .or_else(|| crate::model::is_dns_name(name).then(|| recall(context, name, plan))?);
    plan.wait(match &found {
        Some(stack) => Wait::Overridden(stack.name.clone()),
        None => Wait::UnknownOverride(written.into()),
    });
    found
}
