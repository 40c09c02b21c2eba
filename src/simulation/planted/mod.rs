//! Faults planted in the engine or in its planner of sets, by tampering with what goes in or with what
//! comes out. They show that the checker can fail.

mod engine;

use std::time::Duration;

use serde_json::{Value, json};

use crate::model::{Kind, items, json, marks, text};
use crate::plan::base::State;
use crate::plan::base::record::Record;
use crate::plan::base::{Action, Facts, Notice, Observed, Plan, Write};
use crate::plan::set::{Input, plan};
use crate::release::Settings;
use crate::simulation::checker::{Promise, backup, shares_in};
use crate::simulation::cluster::Gateway;
use crate::simulation::cluster::{count, key};
use crate::simulation::commit::FAULTY;
use crate::simulation::companions::SECOND_SERVICE;
use crate::simulation::world::World;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Planted {
    CountsPodsThatAreNotAvailable,
    TakesOnePodForReady,
    SkipsTheDrain,
    KeepsAnOldIdleClock,
    TrustsItsCacheOfTheRoute,
    LeavesReplicasOut,
    RepeatsStaleReplicas,
    DoublesWhatItPrescales,
    RebuildsWithTheNewestConfig,
    StampsPods,
    IgnoresErrors,
    IgnoresOverride,
    IgnoresSuspend,
    TakesWhatIsNotOurs,
    LogsWhatItApplies,
    StampsItsStatus,
    ForgetsToWake,
    NeverDeletes,
    SkipsSteps,
    CutsHoldsShort,
    TakesFailuresForPasses,
    ForgetsRejections,
    ForgetsWhatWasCarried,
    DoesNotWaitForItsJob,
    ReportsAnOldSplit,
    RebuildsAnOldRoute,
    CutsWhatDrains,
    CutsWhatStandsBy,
    RejectsASoundCanary,
    RejectsBeforeTheDeadline,
    RejectsForAnothersPods,
    ForgetsRejectionsWithItsSet,
    ForgetsWhatItCannotRead,
    RepairsNothingAfterAnError,
    RepairsNothingAfterAFailure,
    KeepsEveryStackWarm,
    DropsAReadyStackAtOnce,
    TakesTerminatingForGone,
    StopsBeforeTheJobIsDone,
    ServesAtOnce,
    TakesAVerdictBack,
    NeverServes,
    BlamesTheNewestCommit,
    OverlooksABrokenFile,
    TakesEveryCommitForConsent,
    IgnoresKeepMarks,
    IgnoresWhatPodsUse,
    NeverPrunes,
    PrunesWithNoDrain,
    IgnoresAfter,
    TrustsAnOldClone,
    LeadsWithoutTheLease,
    RestartsPodsAfterAFailover,
    MissesAChangeOfConfig,
    TakesAWriteForAcceptance,
    HoldsWithoutTheGateway,
    HoldsWithoutPods,
    ServesWithoutARoute,
    ServesWithoutPods,
    ForgetsAReversal,
    OverlooksSuccessors,
    OverlooksOldPods,
    OverlooksFinalizers,
    IgnoresAfterOnPlainObjects,
    ListsUnreadyPods,
    KeepsEndpointsOfUnreadyPods,
    KeepsEndpointsWithoutWeight,
    GivesEndpointsNoOwner,
    GivesACanaryOnePod,
    LeavesAServiceBehind,
    KeepsBudgetsOfWarmStacks,
    DropsBudgetsInASplit,
    IgnoresAFreeze,
    StepsOnInAFreeze,
    IgnoresARollback,
    RollsBackHalfway,
    EndsARollbackAtAnyEdit,
    HoldsARollbackForEver,
}

/// Each fault, with the promise by which it must be found.
pub const ALL: &[(Planted, Promise)] = &[
    (Planted::CountsPodsThatAreNotAvailable, Promise::Readiness),
    (Planted::TakesOnePodForReady, Promise::Readiness),
    (Planted::SkipsTheDrain, Promise::Drain),
    (Planted::KeepsAnOldIdleClock, Promise::Drain),
    (Planted::TrustsItsCacheOfTheRoute, Promise::Drain),
    (Planted::LeavesReplicasOut, Promise::Size),
    (Planted::RepeatsStaleReplicas, Promise::Size),
    (Planted::DoublesWhatItPrescales, Promise::Size),
    (
        Planted::RebuildsWithTheNewestConfig,
        Promise::StacksNeverChange,
    ),
    (Planted::StampsPods, Promise::StacksNeverChange),
    (Planted::IgnoresErrors, Promise::ErrorsChangeNothing),
    (Planted::IgnoresOverride, Promise::GitDecides),
    (Planted::IgnoresSuspend, Promise::Suspension),
    (Planted::TakesWhatIsNotOurs, Promise::OnlyWhatIsOurs),
    (Planted::LogsWhatItApplies, Promise::Secrecy),
    (Planted::StampsItsStatus, Promise::Silence),
    (Planted::ForgetsToWake, Promise::Convergence),
    (Planted::NeverDeletes, Promise::Verdicts),
    (Planted::SkipsSteps, Promise::Steps),
    (Planted::CutsHoldsShort, Promise::Steps),
    (Planted::TakesFailuresForPasses, Promise::Steps),
    (Planted::ForgetsRejections, Promise::Rejection),
    (Planted::ForgetsWhatWasCarried, Promise::WayBack),
    (Planted::DoesNotWaitForItsJob, Promise::Order),
    (Planted::ReportsAnOldSplit, Promise::GitDecides),
    (Planted::RebuildsAnOldRoute, Promise::GitDecides),
    (Planted::CutsWhatDrains, Promise::Drain),
    (Planted::CutsWhatStandsBy, Promise::Drain),
    (Planted::RejectsASoundCanary, Promise::Rejection),
    (Planted::RejectsBeforeTheDeadline, Promise::Rejection),
    (Planted::RejectsForAnothersPods, Promise::Rejection),
    (Planted::ForgetsRejectionsWithItsSet, Promise::Rejection),
    (Planted::ForgetsWhatItCannotRead, Promise::Rejection),
    (Planted::RepairsNothingAfterAnError, Promise::Convergence),
    (Planted::RepairsNothingAfterAFailure, Promise::Convergence),
    (Planted::DropsAReadyStackAtOnce, Promise::Drain),
    (Planted::KeepsEveryStackWarm, Promise::WarmLimit),
    (Planted::TakesTerminatingForGone, Promise::Recreate),
    (Planted::StopsBeforeTheJobIsDone, Promise::Drain),
    (Planted::ServesAtOnce, Promise::Verdicts),
    (Planted::TakesAVerdictBack, Promise::Verdicts),
    (Planted::NeverServes, Promise::Verdicts),
    (Planted::BlamesTheNewestCommit, Promise::Verdicts),
    (Planted::OverlooksABrokenFile, Promise::Removal),
    (Planted::TakesEveryCommitForConsent, Promise::Removal),
    (Planted::IgnoresKeepMarks, Promise::Removal),
    (Planted::IgnoresWhatPodsUse, Promise::Removal),
    (Planted::NeverPrunes, Promise::Convergence),
    (Planted::PrunesWithNoDrain, Promise::Drain),
    (Planted::IgnoresAfter, Promise::Order),
    (Planted::TrustsAnOldClone, Promise::GitDecides),
    (Planted::LeadsWithoutTheLease, Promise::OneLeader),
    (Planted::RestartsPodsAfterAFailover, Promise::Silence),
    (Planted::MissesAChangeOfConfig, Promise::Convergence),
    (Planted::TakesAWriteForAcceptance, Promise::Drain),
    (Planted::HoldsWithoutTheGateway, Promise::Steps),
    (Planted::HoldsWithoutPods, Promise::Steps),
    (Planted::ServesWithoutARoute, Promise::Verdicts),
    (Planted::ServesWithoutPods, Promise::Verdicts),
    (Planted::ForgetsAReversal, Promise::Verdicts),
    (Planted::OverlooksSuccessors, Promise::Removal),
    (Planted::OverlooksOldPods, Promise::Removal),
    (Planted::OverlooksFinalizers, Promise::Removal),
    (Planted::IgnoresAfterOnPlainObjects, Promise::Order),
    (Planted::ListsUnreadyPods, Promise::Endpoints),
    (Planted::KeepsEndpointsOfUnreadyPods, Promise::Endpoints),
    (Planted::KeepsEndpointsWithoutWeight, Promise::Endpoints),
    (Planted::GivesEndpointsNoOwner, Promise::Endpoints),
    (Planted::GivesACanaryOnePod, Promise::Endpoints),
    (Planted::LeavesAServiceBehind, Promise::Endpoints),
    (Planted::KeepsBudgetsOfWarmStacks, Promise::Budgets),
    (Planted::DropsBudgetsInASplit, Promise::Budgets),
    (Planted::IgnoresAFreeze, Promise::Freeze),
    (Planted::StepsOnInAFreeze, Promise::Freeze),
    (Planted::IgnoresARollback, Promise::Verdicts),
    (Planted::RollsBackHalfway, Promise::WayBack),
    (Planted::EndsARollbackAtAnyEdit, Promise::GitDecides),
    (Planted::HoldsARollbackForEver, Promise::Verdicts),
];

impl Planted {
    pub fn plan(self, input: Input, observed: &Observed, world: &World) -> Plan {
        let mut observed = observed.clone();
        let last_good = (self == Self::IgnoresErrors).then(|| {
            world
                .repository
                .last_desired(input.set, input.settings)
                .unwrap()
        });
        for (key, live) in &mut observed.objects {
            self.misread(&key.kind, &mut live.value);
        }
        self.overlook(&mut observed, world);
        let drain = if self == Self::SkipsTheDrain {
            Duration::ZERO
        } else {
            input.settings.drain
        };
        let settings = Settings {
            drain,
            ..input.settings.clone()
        };
        let mut author = input.facts.author.cloned();
        author
            .iter_mut()
            .for_each(|author| author.is_urgent |= self == Self::SkipsSteps);
        let mut readings = input.facts.readings.clone();
        let has_had_a_bad_image = world
            .repository
            .commits
            .iter()
            .any(|commit| commit.release.image == FAULTY);
        for reading in readings.values_mut().flatten() {
            match self {
                Self::TakesFailuresForPasses => *reading = Ok(vec![0.0]),
                Self::RejectsASoundCanary if has_had_a_bad_image => *reading = Ok(vec![0.9]),
                _ => {}
            }
        }
        let mut companions = input.facts.companions.clone();
        let is_split = !world.repository.tip().traffic.is_empty();
        (companions.budget).take_if(|_| self == Self::DropsBudgetsInASplit && is_split);
        let mut plan = plan(
            Input {
                desired: last_good.as_ref().map_or(input.desired, Ok),
                settings: &settings,
                facts: &Facts {
                    author: author.as_ref(),
                    readings: &readings,
                    companions: &companions,
                    ..*input.facts
                },
                ..input
            },
            &observed,
            world.cluster.now,
        );
        plan.writes.retain_mut(|write| self.miswrite(write, world));
        plan.writes
            .extend(self.cut(world).filter(|_| plan.writes.is_empty()));
        if matches!(self, Self::NeverDeletes | Self::KeepsEveryStackWarm)
            && plan
                .writes
                .iter()
                .all(|write| matches!(write.action, Action::Verify(_)))
        {
            plan.writes.clear();
        }
        if self == Self::TakesAWriteForAcceptance && world.cluster.gateway != Gateway::Accepts {
            plan.status.report.state = State::Reconciling;
        }
        plan.wake = plan.wake.filter(|_| self != Self::ForgetsToWake);
        plan
    }

    /// Hides or alters what concerns more than one object.
    fn overlook(self, observed: &mut Observed, world: &World) {
        let forgets = matches!(
            self,
            Self::ForgetsRejections | Self::ForgetsWhatItCannotRead
        );
        if let Some(backup) = observed.objects.get_mut(&backup()).filter(|_| forgets) {
            backup.value["metadata"]["annotations"][marks::ROLLOUT] = "{}".into();
        }
        let set = observed.objects.get(&world.set.key());
        let status = set.map_or(&Value::Null, |set| &set.value["status"]);
        let record = &status["rollout"];
        let canary = key(Kind::DEPLOYMENT, text(&record["current"]["stacks"][0]));
        match self {
            Self::TakesWhatIsNotOurs => {
                let theirs = observed
                    .foreign
                    .extract_if(.., |key, _| key.kind == Kind::SERVICE);
                observed.objects.extend(theirs);
            }
            Self::GivesACanaryOnePod => {
                let is_first = |key: &crate::model::ObjectKey| key.name.ends_with("-0");
                (observed.foreign).retain(|key, _| key.kind != Kind::POD || is_first(key))
            }
            Self::KeepsBudgetsOfWarmStacks
                if world.repository.tip().traffic.is_empty()
                    && items(&status["traffic"]).len() == 1 =>
            {
                observed.objects.retain(|key, live| {
                    let version = live.label(marks::STACK_VERSION).unwrap_or_default();
                    key.kind != Kind::BUDGET || !version.starts_with("v41-")
                });
            }
            Self::LeavesAServiceBehind if !world.repository.tip().traffic.is_empty() => {
                observed.objects.remove(&key(Kind::SERVICE, SECOND_SERVICE));
            }
            Self::TakesTerminatingForGone => {
                observed.foreign.retain(|key, _| key.kind != Kind::POD)
            }
            Self::ForgetsRejectionsWithItsSet if record.is_null() => {
                observed.objects.remove(&backup());
            }
            Self::ForgetsWhatItCannotRead
                if !record.is_null() && Record::read(status).is_none() =>
            {
                let rest = json!({"carried": record["carried"]});
                if let Some(set) = observed.objects.get_mut(&world.set.key()) {
                    set.value["status"]["rollout"] = rest;
                }
            }
            Self::DropsAReadyStackAtOnce => {
                let unused = key(Kind::DEPLOYMENT, "shop-v20-");
                let found = observed.objects.range_mut(&unused..).next();
                if let Some((_, live)) = found.filter(|(key, _)| {
                    key.name.starts_with(&*unused.name) && world.repository.tip().traffic.is_empty()
                }) {
                    live.value["status"]["availableReplicas"] = 0.into();
                }
            }
            Self::RejectsBeforeTheDeadline if world.stuck.contains("shop-v8") => {
                let applied = observed
                    .objects
                    .get_mut(&canary)
                    .map(|it| &mut it.value["metadata"]);
                applied.into_iter().for_each(|metadata| {
                    _ = json::remove(&mut metadata["managedFields"][0], &["time"])
                });
                let set = observed.objects.get_mut(&world.set.key());
                if let Some(since) =
                    set.and_then(|set| set.value.pointer_mut("/status/rollout/current/startedAt"))
                {
                    *since = "2020-01-01T00:00:00Z".into();
                }
            }
            Self::HoldsWithoutPods if !record["current"]["servingSince"].is_null() => {
                if let Some(canary) = observed.objects.get_mut(&canary) {
                    canary.value["status"]["availableReplicas"] = canary.replicas().into();
                }
            }
            Self::TakesAWriteForAcceptance | Self::HoldsWithoutTheGateway
                if world.cluster.gateway != Gateway::Accepts
                    && (self == Self::HoldsWithoutTheGateway)
                        == world.repository.tip().rollout.is_some() =>
            {
                let route = observed.objects.get_mut(&key(Kind::HTTP_ROUTE, "shop"));
                route
                    .into_iter()
                    .for_each(|it| json::annotate(&mut it.value, marks::HEALTH, "false"));
            }
            Self::RejectsForAnothersPods if world.is_blind => {
                if let Some(canary) = observed.objects.get_mut(&canary) {
                    canary.value["status"]["availableReplicas"] = 0.into();
                }
            }
            _ => {}
        }
    }

    /// A write that takes the previous version's pods too early, where the fault is one of those.
    fn cut(self, world: &World) -> Option<Write> {
        let (tip, objects) = (world.repository.tip(), &world.cluster.objects);
        let replicas = match self {
            Self::CutsWhatDrains if tip.rollout.is_none() => 2,
            Self::CutsWhatStandsBy if tip.rollout.is_some() => 2,
            Self::StopsBeforeTheJobIsDone if tip.recreates && tip.migrates => 0,
            _ => return None,
        };
        let routed = shares_in(objects, &Kind::HTTP_ROUTE);
        let previous = format!("shop-v{}-", tip.release.version - 1);
        let (key, _) = objects.iter().find(|(found, object)| {
            found.kind == Kind::DEPLOYMENT
                && found.name.starts_with(&previous)
                && count(&object["spec"]["replicas"]) > replicas
                && (replicas == 0 || !routed.contains_key(&*found.name))
                && !objects.contains_key(&key(Kind::AUTOSCALER, &found.name))
        })?;
        Some(Write {
            key: key.clone(),
            action: Action::Patch(json!({"spec": {"replicas": replicas}})),
            notice: None,
            order: None,
        })
    }

    fn misread(self, kind: &Kind, object: &mut Value) {
        let replicas = count(&object["spec"]["replicas"]);
        let available = count(&object["status"]["availableReplicas"]);
        match (self, &*kind.name) {
            (Self::CountsPodsThatAreNotAvailable, "Deployment") => {
                object["status"]["availableReplicas"] = replicas.into()
            }
            (Self::TakesOnePodForReady, "Deployment") if available > 0 => {
                object["status"]["availableReplicas"] = replicas.into()
            }
            (Self::CutsHoldsShort, "StackSet") => {
                if let Some(since) = object.pointer_mut("/status/rollout/current/servingSince") {
                    *since = "2020-01-01T00:00:00Z".into();
                }
            }
            (Self::ForgetsRejections, "StackSet")
                if object["status"]["conditions"][0]["reason"] == "RolloutFailed"
                    && object["status"]["traffic"][1].is_null() =>
            {
                json::remove(object, &["status", "rollout", "rejected"]);
            }
            (Self::DoesNotWaitForItsJob, "Job") => {
                object["status"] = json!({"conditions": [{"type": "Complete", "status": "True"}]})
            }
            (Self::IgnoresOverride, _) => drop(json::remove(
                object,
                &["metadata", "annotations", marks::OVERRIDE],
            )),
            (Self::IgnoresSuspend, _) => drop(json::remove(
                object,
                &["metadata", "annotations", marks::SUSPEND],
            )),
            _ => {}
        }
    }

    /// Returns whether the write is kept.
    fn miswrite(self, write: &mut Write, world: &World) -> bool {
        let live = world
            .agent
            .told
            .get(&write.key)
            .map_or(&Value::Null, |live| live);
        let tip = world.repository.tip();
        match (self, &mut write.action, &*write.key.kind.name) {
            (Self::TrustsItsCacheOfTheRoute, Action::Verify(_), _)
            | (Self::NeverDeletes, Action::Delete { .. }, "Stack") => return false,
            (Self::RepairsNothingAfterAnError, Action::Create(_), "Service") => {
                return tip.flaw.is_none();
            }
            (Self::RepairsNothingAfterAFailure, Action::Create(_), "HTTPRoute") => {
                return tip.release.image != FAULTY;
            }
            (Self::KeepsEveryStackWarm, Action::Apply(object), "Deployment") => {
                return tip.warm_limit.is_none() || object["spec"]["replicas"] != 0;
            }
            (Self::ReportsAnOldSplit, Action::Status { status, .. }, "StackSet")
                if tip.release.version == 3 && live["status"]["traffic"] == status["traffic"] =>
            {
                status["traffic"][0]["serviceName"] = world.stack(1).into();
            }
            (Self::RebuildsAnOldRoute, Action::Create(route), "HTTPRoute")
                if tip.release.version == 3 =>
            {
                route["spec"]["rules"][0]["backendRefs"][0]["name"] = world.stack(2).into();
            }
            (Self::KeepsAnOldIdleClock, Action::Status { status, .. }, "Stack")
                if !live["status"]["noTrafficSince"].is_null() =>
            {
                status["noTrafficSince"] = live["status"]["noTrafficSince"].clone();
                return *status != live["status"];
            }
            (Self::ForgetsWhatWasCarried, Action::Status { status, .. }, "StackSet") => {
                if let Some(carried) = status
                    .pointer_mut("/rollout/carried")
                    .and_then(Value::as_array_mut)
                {
                    carried.drain(..carried.len().saturating_sub(1));
                }
            }
            (Self::StampsItsStatus, Action::Status { status, .. }, "StackSet") => {
                status["checkedAt"] = world.cluster.now.to_string().into()
            }
            (Self::LeavesReplicasOut, Action::Apply(object), "Deployment")
                if count(&object["spec"]["replicas"]) > 1
                    && object["spec"]["replicas"] == live["spec"]["replicas"] =>
            {
                json::remove(object, &["spec", "replicas"]);
            }
            (Self::RepeatsStaleReplicas, Action::Apply(object), "Deployment") => {
                drop(json::remove(object, &["metadata", "resourceVersion"]))
            }
            (Self::DoublesWhatItPrescales, Action::Status { status, .. }, "Stack")
                if live["status"]["prescalingStatus"].is_null() =>
            {
                if let Some(replicas) = status.pointer_mut("/prescalingStatus/replicas") {
                    *replicas = (count(replicas) * 2).into();
                }
            }
            (Self::RebuildsWithTheNewestConfig, Action::Create(object), "ConfigMap")
                if world.written.contains(&write.key) =>
            {
                object["data"] = json!({"number": world.repository.commits.len().to_string()});
            }
            (Self::StampsPods, Action::Apply(object), "Deployment") => {
                json::set(
                    object,
                    &["spec", "template", "metadata", "annotations", "at"],
                    world.cluster.now.to_string(),
                );
            }
            (Self::KeepsEndpointsWithoutWeight, Action::Delete { .. }, "EndpointSlice") => {
                return tip.traffic.len() > 1;
            }
            (Self::GivesEndpointsNoOwner, Action::Create(slice), "EndpointSlice") => {
                json::remove(slice, &["metadata", "ownerReferences"]);
            }
            (Self::KeepsEndpointsOfUnreadyPods, Action::Delete { .. }, "EndpointSlice") => {
                return world.stuck.is_empty();
            }
            (Self::LogsWhatItApplies, Action::Create(object), _) => {
                write.notice = Some(Notice::new("Created", object.to_string()))
            }
            _ => {}
        }
        true
    }
}
