//! Removes the plain objects that have left Git, except those that pods still use.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Hold, is_kept};
use crate::manifest::Snapshot;
use crate::model::json::{items, members, text};
use crate::model::marks;
use crate::model::names::{Kind, ObjectKey};
use crate::plan::manifests::{Rank, rank};
use crate::plan::write::{Dependents, WriteState, Writes};
use crate::plan::{Live, Look, Notice, Observed, Plan, Report, State, Verb, Wait, drift, routes};
use crate::release::references;

const SERVICE_ACCOUNT: Kind = Kind::known("", "ServiceAccount");

/// For an object with our labels that Git does not have. Controllers copy labels to objects of
/// their own, such as a Service's Endpoints, so only what we applied counts.
pub fn is_leftover(key: &ObjectKey, live: &Live) -> bool {
    live.label(marks::MANIFEST).is_some()
        && drift::our_fields(&live.value).is_some()
        && !live.is_terminating()
        && !is_kept(key, live)
}

/// Where pods may depend on it.
pub fn namespace_of(key: &ObjectKey) -> &str {
    if key.kind == Kind::NAMESPACE {
        &key.name
    } else {
        &key.namespace
    }
}

pub fn held(leftovers: &[ObjectKey], hold: &Hold) -> Plan {
    let named = match leftovers {
        [] => return Plan::default(),
        [only] => only.to_string(),
        [first, others @ ..] => format!("{first} and {} more", others.len()),
    };
    let waits = vec![Wait::Refused(format!(
        "keeping {named}: {}",
        hold.explain()
    ))];
    Plan {
        report: Report::of_waits(&waits),
        waits,
        ..Plan::default()
    }
}

/// `observed` holds the leftovers, and our StackSets, Stacks and Deployments in their namespaces.
/// `unapplied` are the objects of Git that the cluster does not yet have as committed.
pub fn leftovers(
    leftovers: &[ObjectKey],
    snapshot: &Snapshot,
    unapplied: &[ObjectKey],
    observed: &Observed,
) -> Plan {
    // A renamed NetworkPolicy that the server refuses must not cost the old one.
    let lacks_successor = |key: &ObjectKey| {
        unapplied
            .iter()
            .any(|other| other.kind == key.kind && other.namespace == key.namespace)
    };
    let mut used = in_use(observed);
    let looks = add_owners_of_secrets(&mut used, leftovers, observed);
    let mut writes = Writes::new(observed);
    let mut free: Vec<&ObjectKey> = leftovers
        .iter()
        .filter(|key| {
            looks.is_empty()
                && !used.contains(key)
                && !lacks_successor(key)
                && !is_still_needed(key, leftovers, snapshot, observed)
        })
        .collect();
    free.sort_by_key(|key| std::cmp::Reverse(rank(&key.kind)));
    let mut last = None;
    for (key, live) in free
        .into_iter()
        .filter_map(|key| observed.objects.get_key_value(key))
    {
        // One rank at a time: a workload that goes now frees its config for the next plan.
        if last.is_some_and(|last| last != rank(&key.kind)) {
            break;
        }
        let notice = Notice::new("Pruned", format!("deleted {key}, which has left Git"));
        if writes.delete(key, live, Dependents::Background, Some(notice)) == WriteState::Writing {
            last = Some(rank(&key.kind));
        }
    }
    let report = if writes.waits.is_empty() {
        Report {
            state: State::Ready,
            ..Report::default()
        }
    } else {
        Report::of_waits(&writes.waits)
    };
    Plan {
        writes: writes.list,
        waits: writes.waits,
        looks,
        report,
        ..Plan::default()
    }
}

/// What the pods of awake stacks and of our other Deployments refer to.
fn in_use(observed: &Observed) -> BTreeSet<ObjectKey> {
    let stacks = observed
        .of_kind(Kind::STACK)
        .filter(|(_, live)| live.value["status"]["phase"] != "Asleep");
    let has_pods = |live: &Live| {
        !live.is_terminating()
            && live
                .count("/spec/replicas")
                .max(live.count("/status/replicas"))
                > 0
    };
    let deployments = observed
        .of_kind(Kind::DEPLOYMENT)
        .filter(|(_, live)| has_pods(live));
    let templates = stacks
        .map(|(key, live)| (key, &live.value["spec"]["podTemplate"]))
        .chain(deployments.map(|(key, live)| (key, &live.value["spec"]["template"])));
    templates
        .flat_map(|(key, template)| {
            needs(template)
                .into_iter()
                .map(|(kind, name)| ObjectKey::new(kind, &key.namespace, &name))
        })
        .collect()
}

fn needs(template: &Value) -> Vec<(Kind, String)> {
    let spec = &template["spec"];
    let mut names: Vec<(Kind, &Value)> = vec![
        (SERVICE_ACCOUNT, &spec["serviceAccountName"]),
        (SERVICE_ACCOUNT, &spec["serviceAccount"]),
    ];
    names.extend(
        items(&spec["imagePullSecrets"])
            .iter()
            .map(|secret| (Kind::SECRET, &secret["name"])),
    );
    names.extend(items(&spec["resourceClaims"]).iter().flat_map(|claim| {
        [
            (
                Kind::known("resource.k8s.io", "ResourceClaim"),
                &claim["resourceClaimName"],
            ),
            (
                Kind::known("resource.k8s.io", "ResourceClaimTemplate"),
                &claim["resourceClaimTemplateName"],
            ),
        ]
    }));
    for (_, source) in items(&spec["volumes"]).iter().flat_map(members) {
        names.extend(
            [
                &source["secretRef"]["name"],
                &source["nodePublishSecretRef"]["name"],
                &source["secretName"],
            ]
            .map(|name| (Kind::SECRET, name)),
        );
        names.push((Kind::CLAIM, &source["claimName"]));
        names.push((
            Kind::known("secrets-store.csi.x-k8s.io", "SecretProviderClass"),
            &source["volumeAttributes"]["secretProviderClass"],
        ));
    }
    let named = names
        .into_iter()
        .filter_map(|(kind, name)| Some((kind, name.as_str()?.to_owned())));
    named
        .chain(
            references::find(template)
                .into_iter()
                .map(|reference| (reference.kind, reference.name)),
        )
        .collect()
}

/// Deleting an ExternalSecret or a SealedSecret deletes its Secret. Returns the reads that are
/// needed to tell.
fn add_owners_of_secrets(
    used: &mut BTreeSet<ObjectKey>,
    leftovers: &[ObjectKey],
    observed: &Observed,
) -> Vec<Look> {
    let may_own = |secret: &ObjectKey| {
        leftovers
            .iter()
            .any(|key| key.namespace == secret.namespace && rank(&key.kind) == Rank::Other)
    };
    let secrets: Vec<ObjectKey> = used
        .iter()
        .filter(|key| key.kind == Kind::SECRET && may_own(key))
        .cloned()
        .collect();
    let mut looks = Vec::new();
    for secret in secrets {
        if observed.refused.contains_key(&(secret.clone(), Verb::Read)) {
            used.extend(
                leftovers
                    .iter()
                    .filter(|key| key.namespace == secret.namespace)
                    .cloned(),
            );
        } else if !observed.looked.contains(&Look::One(secret.clone())) {
            looks.push(Look::One(secret));
        } else if let Some(live) = observed.foreign.get(&secret) {
            let owners = items(&live.value["metadata"]["ownerReferences"]).iter();
            used.extend(owners.map(|owner| {
                ObjectKey::new(
                    Kind::new(text(&owner["apiVersion"]), text(&owner["kind"])),
                    &secret.namespace,
                    text(&owner["name"]),
                )
            }));
        }
    }
    looks
}

fn is_still_needed(
    key: &ObjectKey,
    leftovers: &[ObjectKey],
    snapshot: &Snapshot,
    observed: &Observed,
) -> bool {
    let mut all = snapshot
        .objects
        .keys()
        .chain(leftovers)
        .chain(observed.of_kind(Kind::STACK_SET).map(|(key, _)| key));
    if key.kind == Kind::NAMESPACE {
        return all.any(|other| other.namespace == key.name);
    }
    if key.kind == Kind::CRD {
        return all.any(|other| {
            key.name
                .split_once('.')
                .is_some_and(|(_, group)| other.kind.group == group)
        });
    }
    // A plain Deployment that a commit turns into a StackSet serves until the set does.
    let carries_requests = routes::KINDS.contains(&key.kind)
        || [Kind::SERVICE, Kind::DEPLOYMENT, Kind::AUTOSCALER].contains(&key.kind);
    let has_yet_to_serve = |set: &ObjectKey| {
        observed.objects.get(set).is_none_or(|live| {
            live.annotation(marks::TAKING_OVER).is_some()
                || items(&live.value["status"]["traffic"]).is_empty()
        })
    };
    carries_requests
        && snapshot.objects.keys().any(|set| {
            set.kind == Kind::STACK_SET && set.namespace == key.namespace && has_yet_to_serve(set)
        })
}
