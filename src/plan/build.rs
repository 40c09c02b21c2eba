//! Builds one stack, or puts it back: its Stack, its memory, then config, Service, autoscaler and pods.

use serde_json::Value;

use super::member::Member;
use super::memory::Memory;
use super::objects::{self, Owner};
use super::recreate::{self, Start};
use super::size::{self, Size};
use super::write::{Progress, Wish};
use super::{Draft, Notice, Scene, Wait, order, stamps, status};
use crate::model::names::{Kind, ObjectKey};
use crate::release::{Stack, autoscaler};

/// `is_serving` is whether any stack of the set has traffic.
pub fn build(scene: &Scene, member: &mut Member, is_serving: bool, draft: &mut Draft) {
    let (set, agent) = (scene.input.set, &scene.input.settings.id);
    let stack = member.stack.clone();
    let size = stack
        .as_ref()
        .filter(|_| !member.memory.asleep && !member.is_in_the_way)
        .map(|stack| size::size(scene, member, &stack.spec));
    member.replicas = size
        .as_ref()
        .map_or(member.live_replicas(), |size| size.replicas);

    if let Some(stack) = &stack {
        let object = objects::stack(&Owner::of_stack(set, agent, stack, scene.live), stack);
        let notice = member
            .live
            .is_none()
            .then(|| Notice::new("StackCreated", format!("created stack {}", stack.name)));
        draft.writes.ensure(Wish {
            notice,
            ..object.into()
        });
    }
    let Some(live) = member.live.filter(|live| !live.is_terminating()) else {
        return;
    };
    // Memory goes first: an idle clock is cleared before weight rises, and a prescaled size is
    // recorded before the pods exist that a later sum would mistake for load.
    if member.memory != Memory::read(&live.value["status"]) {
        member.recorded = draft.writes.status(
            &member.key(scene, Kind::STACK),
            live,
            status::of_stack(scene, member, live),
            None,
        );
    }
    if let (Some(stack), Some(size), false) = (stack, size, member.recorded == Progress::Blocked) {
        build_awake(
            scene,
            member,
            &stack,
            &Owner::of_stack(set, agent, &stack, live),
            size,
            is_serving,
            draft,
        );
    }
}

fn build_awake(
    scene: &Scene,
    member: &mut Member,
    stack: &Stack,
    owner: &Owner,
    size: Size,
    is_serving: bool,
    draft: &mut Draft,
) {
    let config = config(scene, stack, owner, draft);
    let service = if stack.ports().is_empty() {
        Progress::Done
    } else {
        draft.writes.ensure(objects::service(owner, stack))
    };

    // An autoscaler that is there must allow the new size first, or it would take it back.
    // A new one comes after the Deployment, or it would report its target missing.
    let key = member.key(scene, Kind::AUTOSCALER);
    let autoscaler = |draft: &mut Draft| match size.bounds {
        Some(_)
            if (scene.takeover.has_autoscaler() || member.start == Start::Undecided)
                && !scene.observed.objects.contains_key(&key) =>
        {
            Progress::Done
        }
        Some(bounds) => draft
            .writes
            .ensure(objects::hpa(owner, stack, bounds, member.actual)),
        None if scene.intent.is_held() => Progress::Done,
        None => draft.writes.remove(&key),
    };
    let present = scene.observed.objects.get(&key);
    let early = present.map(|_| autoscaler(draft));
    let deployment = match member.deployment {
        None if config == Progress::Blocked => Progress::Blocked,
        // As in a set that is rebuilt: its migration must not run again.
        None if member.is_rejected => Progress::Blocked,
        None if !order::lets_start(scene, member, stack, owner, is_serving, draft) => {
            Progress::Blocked
        }
        // Just put to sleep: its status still counts pods that are on their way out.
        Some(live)
            if member.live_replicas() == 0
                && size.replicas > 0
                && (!live.is_observed() || live.count("/status/availableReplicas") > 0) =>
        {
            Progress::Blocked
        }
        live => {
            let is_withheld = member.start == Start::NotYet;
            let wakes =
                live.is_some() && member.live_replicas() == 0 && size.replicas > 0 && !is_withheld;
            // An autoscaler that we cannot remove yet would undo our count as often as we set it.
            let yields = size.bounds.is_none()
                && early.is_some_and(|removal| removal != Progress::Writing)
                && size.replicas.min(member.live_replicas()) > 0;
            if yields {
                member.replicas = member.live_replicas();
            }
            // So would one whose maximum we cannot raise.
            let most = present
                .filter(|_| early == Some(Progress::Blocked))
                .map_or(u32::MAX, |hpa| {
                    hpa.count("/spec/maxReplicas").max(member.live_replicas())
                });
            let wish = Wish {
                replicas: Some(if is_withheld {
                    0
                } else {
                    member.replicas.min(most)
                }),
                // The count that we repeat is the autoscaler's, and may have changed since we read it.
                // Under `Recreate`, a stale count could start a stack that was stopped meanwhile.
                conditional: yields
                    || autoscaler::bounds(&stack.spec).is_some()
                    || stack.spec.recreates(),
                notice: wakes.then(|| {
                    Notice::new(
                        "StackWoken",
                        format!("woke stack {} with {} pods", stack.name, size.replicas),
                    )
                }),
                ..objects::deployment(owner, &scene.input.settings.id, stack).into()
            };
            stamps::of_stack(scene, member, wish, draft).map_or(Progress::Blocked, |wish| {
                ensure_deployment(scene, member, wish, draft)
            })
        }
    };
    member.autoscaled = early.unwrap_or_else(|| {
        if deployment == Progress::Blocked {
            deployment
        } else {
            autoscaler(draft)
        }
    });
    member.built = config.max(service).max(deployment);
}

fn ensure_deployment(scene: &Scene, member: &Member, wish: Wish, draft: &mut Draft) -> Progress {
    let planned = draft.writes.list.len();
    if member.start != Start::Alone {
        return draft.writes.ensure(wish);
    }
    let is_verified = recreate::verify_others(scene, member, draft);
    let verified = draft.writes.list.len();
    let progress = match is_verified {
        true => draft.writes.ensure(wish),
        false => Progress::Blocked,
    };
    // Reads with no write after them would be planned again at once, for ever.
    if draft.writes.list.len() == verified {
        draft.writes.list.truncate(planned);
    }
    progress
}

/// A copy is immutable. One with other bytes than Git's, as from a faulty decryption, would be
/// refused for ever, and would block the way back to its stack. Running pods do not read it again.
fn ensure_copy(scene: &Scene, copy: Value, draft: &mut Draft) -> Progress {
    let key = ObjectKey::of(&copy);
    let invalid = scene.observed.invalid.get(&key);
    match scene.observed.objects.contains_key(&key) && invalid.is_some_and(|it| it.is_valid_as_new)
    {
        true => draft.writes.remove(&key).max(Progress::Blocked),
        false => draft.writes.ensure(copy),
    }
}

fn config(scene: &Scene, stack: &Stack, owner: &Owner, draft: &mut Draft) -> Progress {
    if !stack.copies.is_empty() {
        return stack
            .copies
            .iter()
            .map(|copy| ensure_copy(scene, objects::copy(owner, stack, copy), draft))
            .fold(Progress::Done, Ord::max);
    }
    let mut keys = stack
        .copy_names()
        .map(|(kind, name)| scene.input.set.beside(kind, name));
    let Some(lost) = keys.find(|key| !scene.observed.objects.contains_key(key)) else {
        return Progress::Done;
    };
    if scene.input.recalled.contains_key(stack.name.as_str()) {
        draft.wait(Wait::Lost(lost));
    }
    Progress::Blocked
}
