//! The stacks of a set, each with all that is known about it, and the split to aim for.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::memory::Memory;
use super::pods::{self, Trouble};
use super::pointers::Pointers;
use super::recreate::Start;
use super::rollout::Course;
use super::write::Progress;
use super::{Draft, Live, Scene, Wait, drift};
use crate::model::marks;
use crate::model::names::{Kind, ObjectKey, StackName};
use crate::model::weights::{Split, Weight};
use crate::release::{Recalled, Stack, Wanted, identity};

pub struct Member<'a> {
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
    /// The weight to aim for now.
    pub target: Weight,
    /// The weight at which it is to end up, which differs from `target` during a rollout.
    pub committed: Weight,
    /// It has never had traffic, so its pods wait for Jobs and for other sets.
    pub is_new: bool,
    /// Its rollout has failed, and nothing needs it.
    pub is_rejected: bool,
    /// It gets mirrored requests, or is what a rollout would go back to.
    pub stays_awake: bool,
    /// It has no warm size, and a hand edit may have sent it requests until just now.
    pub is_draining: bool,
    /// Under `Recreate`: it loses its pods now, even if it serves.
    pub is_in_the_way: bool,
    pub start: Start,
    pub memory: Memory,
    /// The pods it should have.
    pub replicas: u32,
    /// Its Stack, config, Service and Deployment.
    pub built: Progress,
    pub autoscaled: Progress,
    /// Its memory, in its status.
    pub recorded: Progress,
}

impl Member<'_> {
    pub fn key(&self, scene: &Scene, kind: Kind) -> ObjectKey {
        scene.input.set.beside(kind, self.name.as_str())
    }

    pub fn live_replicas(&self) -> u32 {
        self.deployment
            .map_or(0, |deployment| deployment.count("/spec/replicas"))
    }

    /// Pods that have been told to stop do not count.
    pub fn available(&self) -> u32 {
        let deployment = self
            .deployment
            .filter(|deployment| !deployment.is_terminating());
        deployment
            .map_or(0, |deployment| {
                deployment.count("/status/availableReplicas")
            })
            .min(self.live_replicas())
    }

    /// An autoscaler counts: it could give the stack pods.
    pub fn has_pods(&self, scene: &Scene) -> bool {
        let autoscaler = self.key(scene, Kind::AUTOSCALER);
        self.live_replicas() > 0 || scene.observed.objects.contains_key(&autoscaler)
    }

    pub fn is_needed(&self) -> bool {
        self.serving || self.target.is_positive()
    }

    pub fn is_gaining(&self) -> bool {
        self.target > self.actual
    }

    pub fn has_service(&self, scene: &Scene) -> bool {
        scene
            .observed
            .objects
            .get(&self.key(scene, Kind::SERVICE))
            .is_some_and(|service| !service.is_terminating())
    }

    pub fn can_answer(&self, scene: &Scene) -> bool {
        self.available() > 0
            && self.has_service(scene)
            && !self.memory.asleep
            && self.recorded != Progress::Blocked
    }

    /// It answers requests, and its idle clock cannot be stopped. If the requests were taken away
    /// now, it would lose its pods with no drain.
    pub fn is_timed_as_idle(&self) -> bool {
        let was_idle = |live: &Live| Memory::read(&live.value["status"]).idle_since.is_some();
        self.serving
            && self.recorded == Progress::Blocked
            && self.available() > 0
            && self.live.is_some_and(was_idle)
    }

    pub fn backend_port(&self) -> Option<u16> {
        self.stack.as_ref()?.backend_port
    }

    pub fn trouble(&self, scene: &Scene) -> Option<Trouble> {
        let version = self.deployment?.label(marks::STACK_VERSION);
        let own = scene
            .observed
            .of_kind(Kind::POD)
            .filter(|(_, pod)| pod.label(marks::STACK_VERSION) == version);
        let deployment = self
            .deployment
            .filter(|deployment| deployment.is_observed());
        pods::of_stack(
            deployment.map(|live| &live.value),
            own.map(|(_, pod)| &pod.value),
        )
    }
}

pub fn find<'m, 'a>(members: &'m [Member<'a>], name: &StackName) -> Option<&'m Member<'a>> {
    members.iter().find(|member| member.name == *name)
}

pub fn gather<'a>(
    scene: &Scene<'a>,
    pointers: &Pointers,
    course: &Course,
    draft: &mut Draft,
) -> (Vec<Member<'a>>, Split) {
    let Scene {
        input,
        observed,
        intent,
        ..
    } = scene;
    let overriding = overriding(scene, draft);
    let is_blocked = draft
        .writes
        .waits
        .iter()
        .any(|wait| matches!(wait, Wait::Unavailable(_) | Wait::UnknownOverride(_)));
    let goal = intent.goal().filter(|_| !is_blocked);
    let target = match (&overriding, goal) {
        (Some(stack), _) => Split::all_to(&stack.name),
        (None, Some(goal)) => course.target.as_ref().unwrap_or(&goal.split).clone(),
        (None, None) => pointers.actual.clone(),
    };
    let last = goal
        .filter(|_| overriding.is_none())
        .map_or(&target, |goal| &goal.split);
    let mirrored = intent
        .committed
        .as_ref()
        .and_then(|(desired, _)| desired.mirrored.as_ref());
    let serving = pointers.serving();
    let mut names: BTreeSet<StackName> = observed
        .of_kind(Kind::STACK)
        .map(|(key, _)| StackName::new(&key.name))
        .collect();
    names.extend(
        serving
            .iter()
            .chain(target.stacks())
            .filter(|name| !scene.takeover.replaces(name))
            .cloned(),
    );
    names.extend(goal.iter().flat_map(|goal| goal.stacks.keys().cloned()));

    let members = names.into_iter().map(|name| {
        let find = |kind| observed.objects.get(&input.set.beside(kind, name.as_str()));
        let (live, deployment) = (find(Kind::STACK), find(Kind::DEPLOYMENT));
        let committed = intent.goal().and_then(|goal| goal.stacks.get(&name));
        // A hand edit of the route does not wake a stack, but it keeps one that has pods awake.
        let reached = pointers.backends.contains(&name)
            && deployment.is_some_and(|live| live.count("/spec/replicas") > 0);
        let mut member = Member {
            stack: None,
            live,
            deployment,
            declared: committed.is_some(),
            serving: serving.contains(&name) || reached,
            actual: pointers.actual.get(&name),
            target: target.get(&name),
            committed: last.get(&name),
            is_new: false,
            is_rejected: false,
            is_draining: false,
            is_in_the_way: false,
            start: Start::BesideOthers,
            stays_awake: course.standing_by.contains(&name) || mirrored == Some(&name),
            memory: live
                .map(|live| Memory::read(&live.value["status"]))
                .unwrap_or_default(),
            replicas: 0,
            built: Progress::Blocked,
            autoscaled: Progress::Done,
            recorded: Progress::Done,
            name,
        };
        member.is_rejected = course.has_rejected(&member.name) && !member.is_needed();
        member.is_new = !member.serving
            && !course.standing_by.contains(&member.name)
            && !course.has_carried(&member.name, &member.memory)
            && overriding
                .as_ref()
                .is_none_or(|stack| stack.name != member.name);
        let known = committed
            .or_else(|| {
                intent
                    .in_cluster
                    .iter()
                    .find(|stack| stack.name == member.name)
            })
            .or_else(|| {
                overriding
                    .as_ref()
                    .filter(|stack| stack.name == member.name)
            });
        member.stack = complete(scene, &member, known.cloned(), draft)
            .filter(|stack| !collides(stack, live, draft));
        member
    });
    (members.collect(), target)
}

/// Fills in, from history, what the cluster has lost of a stack that is still needed.
fn complete(
    scene: &Scene,
    member: &Member,
    known: Option<Arc<Stack>>,
    draft: &mut Draft,
) -> Option<Arc<Stack>> {
    let lacks_a_copy = |stack: &Stack| {
        stack.copies.is_empty()
            && stack.copy_names().any(|(kind, name)| {
                !scene
                    .observed
                    .objects
                    .contains_key(&scene.input.set.beside(kind, name))
            })
    };
    let matters = member.is_needed() || member.stays_awake || !member.memory.asleep;
    let recalled = match &known {
        Some(stack) if !lacks_a_copy(stack) => None,
        _ if matters => {
            recall(scene, member.name.as_str(), draft).filter(|stack| stack.name == member.name)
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
    if let Some(spec) = scene
        .intent
        .spec
        .as_ref()
        .filter(|_| stack.backend_port.is_none() && (member.is_needed() || member.stays_awake))
    {
        // Where today's port does not fit an old stack, no route lists it.
        drop(Arc::make_mut(&mut stack).give_backend_port(spec));
    }
    Some(stack)
}

fn recall(scene: &Scene, name: &str, draft: &mut Draft) -> Option<Arc<Stack>> {
    match scene.input.recalled.get(name) {
        Some(Recalled::Found(stack)) => return Some(stack.clone()),
        Some(_) => {}
        None => draft.recall.push(name.into()),
    }
    None
}

/// Eight hex digits can be the same for two different stacks; the full digest tells.
fn collides(stack: &Stack, live: Option<&Live>, draft: &mut Draft) -> bool {
    let recorded = live
        .filter(|live| drift::owns(&live.value, "annotations", marks::DIGEST))
        .and_then(|live| live.annotation(marks::DIGEST));
    let collides = recorded.is_some_and(|digest| digest != stack.digest.as_str());
    if collides {
        draft.wait(Wait::Refused(format!(
            "a different stack is already named {}; change the version or anything in the pod",
            stack.name
        )));
    }
    collides
}

/// The stack that the on-call engineer has named on the live StackSet.
fn overriding(scene: &Scene, draft: &mut Draft) -> Option<Arc<Stack>> {
    let written = scene.live.annotation(marks::OVERRIDE)?;
    let prefix = format!("{}-", scene.input.set.name);
    let has_prefix = identity::dashed(written).starts_with(&identity::dashed(&prefix));
    // In a full name, a long set's name is cut.
    let name = &match has_prefix || identity::ends_in_hash(written) {
        true => written.to_owned(),
        // A version alone, as `stackpull traffic` takes it.
        false => prefix + written,
    };
    let wanted = Wanted {
        set: scene.input.set.clone(),
        name: name.into(),
        commit: None,
    };
    let committed = scene
        .intent
        .goal()
        .into_iter()
        .flat_map(|goal| goal.stacks.values());
    let known: Vec<Arc<Stack>> = committed.chain(&scene.intent.in_cluster).cloned().collect();
    let found = wanted
        .pick(&known, None)
        .cloned()
        .or_else(|| crate::model::names::is_dns_name(name).then(|| recall(scene, name, draft))?);
    draft.wait(match &found {
        Some(stack) => Wait::Overridden(stack.name.clone()),
        None => Wait::UnknownOverride(written.into()),
    });
    found
}
