//! Takes the pods of stacks whose time is up, and deletes sleeping stacks beyond the limit.

use super::member::Member;
use super::objects::{self, Owner};
use super::pointers::{Pointers, main_key};
use super::write::{Dependents, Progress, Wish};
use super::{Draft, Notice, Scene};
use crate::model::names::Kind;

const LIMIT: u32 = 10;

pub fn retire(scene: &Scene, pointers: &Pointers, members: &[Member], draft: &mut Draft) {
    let mut asleep: Vec<&Member> = members
        .iter()
        .filter(|member| member.memory.asleep && member.recorded != Progress::Blocked)
        // Under `Recreate`, a stack sleeps while it has weight, and `recreate::stop` takes its pods.
        .filter(|member| !member.serving)
        .filter(|member| !(member.is_in_the_way && member.has_pods(scene)))
        .filter(|member| !pointers.previewed.contains(&member.name))
        .collect();
    asleep.sort_by_key(|member| member.memory.idle_since);
    let limit = scene
        .intent
        .spec
        .as_ref()
        .and_then(|spec| spec.stack_lifecycle.limit)
        .unwrap_or(LIMIT);
    let surplus = asleep.len().saturating_sub(limit as usize);
    let deletable = asleep
        .iter()
        .filter(|member| !member.declared)
        .take(surplus)
        .filter(|member| !super::order::has_unfinished_job(scene, member));
    let deleted: Vec<&&Member> = deletable
        .filter(|member| {
            !member.has_pods(scene) && member.live.is_some_and(|live| !live.is_terminating())
        })
        .collect();
    let sleepy: Vec<&&Member> = asleep
        .iter()
        .filter(|member| member.has_pods(scene))
        .collect();
    let start = draft.writes.list.len();
    if (deleted.is_empty() && sleepy.is_empty()) || !verify(scene, pointers, draft) {
        draft.writes.list.truncate(start);
        return;
    }
    let verified = draft.writes.list.len();
    for member in sleepy {
        put_to_sleep(scene, member, draft);
    }
    for member in deleted {
        if let Some(live) = member.live {
            let notice = Notice::new(
                "StackDeleted",
                format!(
                    "deleted stack {}: more than {limit} were asleep",
                    member.name
                ),
            );
            draft.writes.delete(
                &member.key(scene, Kind::STACK),
                live,
                Dependents::Background,
                Some(notice),
            );
        }
    }
    // Where every write is refused, reads alone would make a plan that never ends.
    if draft.writes.list.len() == verified {
        draft.writes.list.truncate(start);
    }
}

/// Our caches could be behind a hand edit that points a route at the stack.
fn verify(scene: &Scene, pointers: &Pointers, draft: &mut Draft) -> bool {
    let keys = pointers
        .routes
        .keys()
        .cloned()
        .chain([main_key(scene, Kind::SERVICE), scene.input.set.key()]);
    let present: Vec<_> = keys
        .filter(|key| scene.observed.objects.contains_key(key))
        .collect();
    let is_being_written = draft
        .writes
        .list
        .iter()
        .any(|write| present.contains(&write.key));
    !is_being_written
        && present
            .iter()
            .all(|key| draft.writes.verify(key) != Progress::Blocked)
}

pub fn put_to_sleep(scene: &Scene, member: &Member, draft: &mut Draft) {
    if draft.writes.remove(&member.key(scene, Kind::AUTOSCALER)) == Progress::Blocked {
        return;
    }
    let Some(deployment) = member.deployment.filter(|_| member.live_replicas() > 0) else {
        return;
    };
    let notice = Some(Notice::new(
        "StackAsleep",
        format!("stack {} is asleep", member.name),
    ));
    match member.stack.as_ref().zip(member.live) {
        Some((stack, live)) => {
            let agent = &scene.input.settings.id;
            let object = objects::deployment(
                &Owner::of_stack(scene.input.set, agent, stack, live),
                agent,
                stack,
            );
            draft.writes.ensure(Wish {
                replicas: Some(0),
                notice,
                ..super::stamps::keep(deployment, object).into()
            })
        }
        None => draft
            .writes
            .scale(&member.key(scene, Kind::DEPLOYMENT), deployment, 0, notice),
    };
}
