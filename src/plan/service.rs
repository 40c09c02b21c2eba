//! The Service `<set>`, for callers inside the cluster.

use super::member::{Member, find};
use super::pointers::{Pointers, main_key};
use super::write::{Progress, Wish};
use super::{Draft, Scene, objects};
use crate::model::names::Kind;

/// The Service `<set>` selects the pods of the stack with the most weight.
pub fn keep(scene: &Scene, pointers: &Pointers, members: &[Member], draft: &mut Draft) -> Progress {
    let key = main_key(scene, Kind::SERVICE);
    let Some(heaviest) = pointers
        .actual
        .heaviest()
        .and_then(|name| find(members, name))
    else {
        return Progress::Blocked;
    };
    if heaviest
        .stack
        .as_ref()
        .is_some_and(|stack| stack.ports().is_empty())
    {
        return if scene.intent.is_held() {
            Progress::Done
        } else {
            draft.writes.remove(&key)
        };
    }
    let present = pointers
        .service
        .as_ref()
        .and_then(|name| find(members, name));
    // A foreign Service that we are to adopt has pods behind it, as ours has.
    let is_parked = heaviest.replicas == 0 && !heaviest.memory.asleep && !scene.intent.is_routed();
    let may_move = heaviest.can_answer(scene) || is_parked;
    let chosen = if may_move || (present.is_none() && !scene.observed.foreign.contains_key(&key)) {
        Some(heaviest)
    } else {
        present
    };
    let Some(stack) = chosen.and_then(|member| member.stack.as_ref()) else {
        return Progress::Blocked;
    };
    let wish = Wish {
        conditional: true,
        adopt: scene.intent.adopts(),
        ..objects::main_service(&scene.owner(), stack).into()
    };
    let progress = draft.writes.ensure(wish);
    if stack.name == heaviest.name {
        progress
    } else {
        Progress::Blocked
    }
}
