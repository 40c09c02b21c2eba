//! Whether an object may be deleted or scaled to zero. No other file makes such a write.

mod guard;
mod needs;

use serde_json::json;

pub use guard::{Change, Consent, Hold, WORKLOADS, consent, heirs, workloads};
pub use needs::{Needs, namespace_of};

use crate::model::{Fault, Kind, ObjectKey, json, marks};
use crate::plan::base::{
    Action, Dependents, DesiredObject, Live, Notice, PlanBuilder, WriteState, drift,
};

/// Why a planner wants an object gone.
#[derive(Clone, Copy)]
pub enum Cause<'a> {
    LeftGit(Pruning<'a>),
    /// Its set has no more use for it. A set that `is_held` by a fault cannot be sure of that.
    Unused {
        is_held: bool,
    },
    /// Its change is refused, and it is to be created again.
    Replaced,
    /// What is to serve cannot start beside it.
    InTheWay,
}

/// What decides about all that has left Git.
#[derive(Clone, Copy)]
pub struct Pruning<'a> {
    pub faults: &'a [Fault],
    /// None for a standby, which has not read it.
    pub consent: Option<&'a Consent>,
}

/// Why it stays.
pub enum Kept {
    Marked,
    Held(Hold),
    SetIsHeld,
}

impl Pruning<'_> {
    /// Why nothing at all is pruned.
    pub fn hold(&self) -> Option<Hold> {
        let unread = (self.faults.first()).map(|fault| Hold::Unread(fault.file.clone()));
        unread.or(self
            .consent
            .is_none_or(|it| it.is_withheld)
            .then_some(Hold::NoConsent))
    }
}

pub fn may_remove(key: &ObjectKey, live: &Live, cause: Cause) -> Result<(), Kept> {
    match cause {
        Cause::LeftGit(_) | Cause::Replaced if is_kept(key, live) => Err(Kept::Marked),
        Cause::LeftGit(pruning) => {
            let has_consent = !WORKLOADS.contains(&key.kind)
                || pruning.consent.is_some_and(|it| it.workloads.contains(key));
            match pruning.hold() {
                Some(Hold::NoConsent) if is_unserved_takeover(live) => Ok(()),
                None if has_consent => Ok(()),
                hold => Err(Kept::Held(hold.unwrap_or(Hold::NoConsent))),
            }
        }
        Cause::Unused { is_held: true } => Err(Kept::SetIsHeld),
        Cause::Unused { .. } | Cause::Replaced | Cause::InTheWay => Ok(()),
    }
}

impl PlanBuilder<'_> {
    /// `Done` too if the object is to stay.
    pub fn delete(
        &mut self,
        key: &ObjectKey,
        live: &Live,
        cause: Cause,
        dependents: Dependents,
        notice: Option<Notice>,
    ) -> WriteState {
        if live.is_terminating() || may_remove(key, live, cause).is_err() {
            return WriteState::Done;
        }
        let uid = live.uid().into();
        self.push(key, Action::Delete { uid, dependents }, notice)
    }

    /// Deletes an object of ours, if it is there.
    pub fn remove(&mut self, key: &ObjectKey, cause: Cause) -> WriteState {
        match self.observed.objects.get(key) {
            Some(live) => self.delete(key, live, cause, Dependents::Background, None),
            None => WriteState::Done,
        }
    }

    /// Takes a Deployment's pods. Without `wanted`, which a lost Stack cannot give, it is patched.
    pub fn scale_to_zero(
        &mut self,
        key: &ObjectKey,
        live: &Live,
        cause: Cause,
        wanted: Option<DesiredObject>,
        notice: Option<Notice>,
    ) {
        match wanted {
            _ if may_remove(key, live, cause).is_err() => WriteState::Done,
            Some(wanted) => self.ensure(DesiredObject {
                replicas: Some(0),
                notice,
                ..wanted
            }),
            None => self.patch(key, live, json!({"spec": {"replicas": 0}}), notice),
        };
    }

    /// Scales another's Deployment to zero. Its count is noted in the same write, so no crash loses it.
    pub fn stop_predecessor(&mut self, key: &ObjectKey, live: &Live, cause: Cause, notice: Notice) {
        let annotations = json!({marks::STOPPED_REPLICAS: live.replicas().to_string()});
        let patch = json!({"metadata": {"annotations": annotations}, "spec": {"replicas": 0}});
        if may_remove(key, live, cause).is_ok() {
            self.patch(key, live, patch, Some(notice));
        }
    }
}

/// For an object with our labels that Git does not have. Controllers copy labels to objects of
/// their own, such as a Service's Endpoints, so only what we applied counts.
pub fn is_leftover(key: &ObjectKey, live: &Live) -> bool {
    live.label(marks::MANIFEST).is_some()
        && drift::our_fields(&live.value).is_some()
        && !live.is_terminating()
        && !is_kept(key, live)
}

/// A set that has left Git before it relieved the old Deployment. Removing it takes nothing that
/// serves, and may be what gives that Deployment its pods back, so it needs no consent.
pub fn is_unserved_takeover(set: &Live) -> bool {
    set.predecessor().is_some() && json::items(&set.status()["traffic"]).is_empty()
}

/// Whether it stays when it leaves Git. Deleting these kinds would lose data.
fn is_kept(key: &ObjectKey, live: &Live) -> bool {
    match live.annotation(marks::PRUNE) {
        Some("true") => false,
        // A misspelt "false" must not delete.
        Some(_) => true,
        None if live.annotation(marks::GENERATED).is_some() || has_foreign_keep_mark(live) => true,
        None => [Kind::NAMESPACE, Kind::CRD, Kind::CLAIM, Kind::VOLUME].contains(&key.kind),
    }
}

/// Helm's, Argo CD's, Flux's and kapp's, each with the values that keep an object.
const KEEP_MARKS: [(&str, &[&str]); 5] = [
    ("helm.sh/resource-policy", &["keep"]),
    (
        "argocd.argoproj.io/sync-options",
        &[
            "Prune=false",
            "Prune=confirm",
            "Delete=false",
            "Delete=confirm",
        ],
    ),
    ("kustomize.toolkit.fluxcd.io/prune", &["disabled"]),
    ("kustomize.toolkit.fluxcd.io/reconcile", &["disabled"]),
    ("kapp.k14s.io/delete-strategy", &["orphan"]),
];

fn has_foreign_keep_mark(live: &Live) -> bool {
    KEEP_MARKS.iter().any(|(name, keeping)| {
        let values = live.annotation(name).into_iter().chain(live.label(name));
        let mut options = values.flat_map(|value| value.split(','));
        options.any(|option| {
            keeping
                .iter()
                .any(|one| one.eq_ignore_ascii_case(option.trim()))
        })
    })
}
