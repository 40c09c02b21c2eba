//! Whether an object may be deleted or scaled to zero. No other file makes such a write.

pub mod dependents;
mod guard;
mod successors;
mod users;

use serde_json::json;

pub use guard::{Change, Consent, Hold, WORKLOADS, consent, workloads};
pub use successors::{Origin, Unhealthy};
pub use users::{PodSieve, USER_KINDS, Users, pod_template};

use crate::model::{Fault, Kind, ObjectKey, json, marks};
use crate::plan::base::Obstacle;
use crate::plan::base::Verb;
use crate::plan::base::{
    Action, Dependents, DesiredObject, Live, Notice, PlanBuilder, WriteState, drift,
};
use crate::release::Settings;
use dependents::Earlier;
use successors::Succession;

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
    /// An EndpointSlice names a pod that is to get no connections. No fault of Git's makes it one that is.
    NoEndpoint,
}

/// What decides about all that has left Git.
#[derive(Clone, Copy)]
pub struct Pruning<'a> {
    pub faults: &'a [Fault],
    /// None for a standby, which has not read it.
    pub consent: Option<&'a Consent>,
    /// None for `stackpull plan`, which tells what goes, and not when.
    pub cluster: Option<Surroundings<'a>>,
}

/// What is around an object that has left Git.
#[derive(Clone, Copy)]
pub struct Surroundings<'a> {
    pub origin: &'a Origin,
    pub unhealthy: &'a [Unhealthy<'a>],
    /// What needs it.
    pub users: &'a [ObjectKey],
    pub earlier: &'a [Earlier<'a>],
    /// Routers have had the time to follow what replaces it.
    pub has_drained: bool,
    pub settings: &'a Settings,
}

impl Surroundings<'_> {
    fn obstacle(&self, key: &ObjectKey, live: &Live) -> Option<Obstacle> {
        let in_use = || {
            (!self.users.is_empty()).then(|| Obstacle::InUse {
                users: self.users.to_vec(),
            })
        };
        match successors::of(key, live, self.origin, self.unhealthy, self.settings) {
            Succession::Awaited(obstacle) => Some(obstacle),
            Succession::InTheWay => in_use(),
            Succession::Done => in_use()
                .or_else(|| {
                    self.earlier
                        .iter()
                        .find_map(|it| dependents::obstacle(key, self.origin.fetch, it))
                })
                .or((!self.has_drained).then_some(Obstacle::Drain)),
        }
    }
}

/// Why it stays.
pub enum Kept {
    Marked,
    Held(Hold),
    SetIsHeld,
    Waits(Obstacle),
}

impl Pruning<'_> {
    /// Why nothing at all is pruned.
    pub fn hold(&self) -> Option<Hold> {
        let unread = (self.faults.first()).map(|fault| Hold::Unread(fault.clone().into()));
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
                // In the middle of a takeover, it is the removal that gives the old Deployment its pods back.
                None if has_consent && live.predecessor().is_some() => Ok(()),
                None if has_consent => {
                    let obstacle = pruning.cluster.and_then(|it| it.obstacle(key, live));
                    obstacle.map_or(Ok(()), |it| Err(Kept::Waits(it)))
                }
                hold => Err(Kept::Held(hold.unwrap_or(Hold::NoConsent))),
            }
        }
        Cause::Unused { is_held: true } => Err(Kept::SetIsHeld),
        Cause::Unused { .. } | Cause::Replaced | Cause::InTheWay | Cause::NoEndpoint => Ok(()),
    }
}

/// For a key that has left a ConfigMap or Secret.
pub fn may_remove_key(key: &ObjectKey, name: &str, users: &Users) -> bool {
    users.of_key(key, name).is_empty()
}

impl PlanBuilder<'_> {
    /// Lets another agent adopt what has left Git and stays.
    pub fn release(&mut self, key: &ObjectKey, live: &Live) {
        // It is a courtesy, so its refusal stalls nothing.
        let is_refused = self
            .observed
            .refused
            .contains_key(&(key.clone(), Verb::Write));
        if !live.is_released() && !live.is_terminating() && !is_refused {
            let patch = json!({"metadata": {"annotations": {marks::RELEASED: "true"}}});
            let notice = Notice::new("Released", format!("keeping {key}, which has left Git"));
            self.patch(key, live, patch, Some(notice));
        }
    }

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
pub fn is_applied(live: &Live) -> bool {
    live.label(marks::MANIFEST).is_some() && drift::our_fields(&live.value).is_some()
}

/// A set that has left Git before it relieved the old Deployment. Removing it takes nothing that
/// serves, and may be what gives that Deployment its pods back, so it needs no consent.
pub fn is_unserved_takeover(set: &Live) -> bool {
    let is_takeover = set.predecessor().is_some() || set.annotation(marks::ADOPT) == Some("true");
    is_takeover && json::items(&set.status()["traffic"]).is_empty()
}

/// Whether it stays when it leaves Git. Deleting these kinds would lose data.
pub fn is_kept(key: &ObjectKey, live: &Live) -> bool {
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
