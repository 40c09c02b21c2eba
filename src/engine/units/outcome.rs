//! Takes in what came of a plan's calls.

use super::{Units, Work};
use crate::engine::known::Known;
use crate::engine::{
    CallFailure, CallResults, Effect, Notification, Object, Outbox, Seen, Stop, Unit,
};
use crate::model::{Kind, ObjectKey, Tick};
use crate::plan::base::{Action, Live, Notice, Verb, Write};

impl Units {
    /// The server's answers go straight into the cache, so that no plan rests on a state older than
    /// our own last write. Returns what that has changed there.
    pub fn on_outcome(
        &mut self,
        unit: &Unit,
        outcome: CallResults,
        known: &mut Known,
        now: Tick,
        out: &mut Outbox,
    ) -> Vec<Unit> {
        let work = self.work(unit);
        if outcome
            .done
            .iter()
            .any(|write| !matches!(write.action, Action::Verify(_) | Action::Status { .. }))
        {
            work.forget_others();
        }
        work.looked.extend(outcome.looked);
        for write in outcome
            .done
            .iter()
            .filter(|write| write.action.verb() != Verb::Read)
        {
            // That write was the plan's remedy for the refusal.
            if work.invalid.remove(&write.key).is_some() {
                work.refused.remove(&(write.key.clone(), Verb::Write));
            }
        }
        let mut holders = Vec::new();
        if let Some(Stop::Failed(mut call)) = outcome.stop {
            if let CallFailure::Refused(Some(invalid)) = &mut call.cause {
                holders = std::mem::take(&mut invalid.holders);
                invalid.holders = that_give_way(&holders, known);
            }
            work.fail(*call, now);
        }
        let seen = outcome.seen.into_iter();
        let affected = Vec::from_iter(seen.flat_map(|seen| take_in(unit, seen, work, known)));
        if work.have_pods_changed {
            work.forget_others();
        }
        for write in outcome.done {
            // A warning that the write logs is not logged again as a stall.
            if let Some(notice) = write.notice.as_ref().filter(|notice| notice.warning) {
                work.logged_stall = Some(notice.message.clone());
            }
            if let (Some(notice), Unit::Set(set)) = (log(unit, write), unit)
                && let Some(uid) = known.cache.uid(&set.key())
            {
                out.effects.push(Effect::Notify(Notification::Event(
                    set.clone(),
                    uid.to_string(),
                    notice,
                )));
            }
        }
        for holder in holders {
            (self.refused_for.entry(holder).or_default()).insert(unit.clone());
        }
        affected
    }
}

/// No holder gives up its host while another stays: the refusal would stand, and that host have no route.
fn that_give_way(ingresses: &[ObjectKey], Known { cache, catalog, .. }: &Known) -> Vec<ObjectKey> {
    // Nothing in Git can free the host of another's Ingress.
    if !ingresses.iter().all(|it| cache.contains(it)) {
        return Vec::new();
    }
    // Git may be about to change such a one, so the refusal may still pass.
    if let Some(plain) = ingresses.iter().find(|it| catalog.has(it)) {
        return vec![plain.clone()];
    }
    let owner = |it: &ObjectKey| cache.set_of(it).map_or(it.clone(), |set| set.key());
    ingresses.iter().map(owner).collect()
}

fn take_in(
    unit: &Unit,
    seen: Seen,
    work: &mut Work,
    Known { cache, config, .. }: &mut Known,
) -> Vec<Unit> {
    match seen {
        // A unit that lists pods or autoscalers must learn of every one, whoever owns it.
        Seen::Object { kind, value, .. } if is_only_read(unit, &kind) => {
            let key = Object::new(&kind, value.clone()).key;
            work.foreign.insert(key, value.into());
            Vec::new()
        }
        Seen::Object {
            kind,
            value,
            just_applied,
        } => {
            let live = Live::from(value);
            let is_ours = live.belongs_to(&config.settings.id);
            let mut object = Object::new(&kind, live.value.clone());
            let owner = object.set.clone().or_else(|| {
                cache
                    .set_of(&object.key)
                    .cloned()
                    .filter(|_| !object.is_manifest)
            });
            let is_own = match unit {
                Unit::Set(set) => {
                    is_ours
                        && !object.is_manifest
                        && *object
                            .set
                            .get_or_insert_with(|| owner.unwrap_or_else(|| set.clone()))
                            == *set
                }
                _ => is_ours && owner.is_none(),
            };
            if is_own {
                work.foreign.remove(&object.key);
                cache.put(object, just_applied)
            } else {
                work.foreign.insert(object.key.clone(), live);
                // A set writes the selector of a Service of Git's, and Git's manifest takes the set's own.
                if is_ours && kind == Kind::SERVICE && cache.contains(&object.key) {
                    cache.put(object, false)
                } else if is_ours {
                    Vec::new()
                } else {
                    cache.remove(&object.key)
                }
            }
        }
        Seen::Absent(key) => {
            work.foreign.remove(&key);
            cache.remove(&key)
        }
        Seen::Deleted { key, uid } => {
            cache.mark_deleted(&key, &uid);
            Vec::new()
        }
    }
}

fn is_only_read(unit: &Unit, kind: &Kind) -> bool {
    match unit {
        Unit::Set(_) => *kind == Kind::POD,
        Unit::Manifest(key) => key.kind != *kind,
        Unit::Leftovers => *kind == Kind::POD,
    }
}

/// One line for each change. Returns what is worth an Event.
fn log(unit: &Unit, write: Write) -> Option<Notice> {
    let Write { key, action, .. } = &write;
    let set = match unit {
        Unit::Set(set) => Some(tracing::field::display(set)),
        _ => None,
    };
    match (&write.notice, action) {
        (Some(it), _) if it.warning => tracing::warn!(set, reason = %it.reason, "{}", it.message),
        (Some(it), _) => tracing::info!(set, reason = %it.reason, "{}", it.message),
        (None, Action::Create(_)) => tracing::info!(set, "created {key}"),
        (None, Action::Apply(_) | Action::Patch(_)) => tracing::info!(set, "updated {key}"),
        (None, Action::Delete { .. }) => tracing::info!(set, "deleted {key}"),
        (None, _) => tracing::debug!(set, "{action:?} {key}"),
    }
    write.notice
}
