//! What has left Git, and is still needed by pods or by other objects.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::manifest::Snapshot;
use crate::model::{Kind, ObjectKey, items, marks, members, text};
use crate::plan::base::{Ask, Live, Look, Observed, PlanBuilder, Rank, Verb, rank};
use crate::release::references;

const SERVICE_ACCOUNT: Kind = Kind::known("", "ServiceAccount");

pub struct Needs<'a> {
    /// The plain objects that have left Git.
    pub leftovers: &'a [ObjectKey],
    pub snapshot: &'a Snapshot,
    /// The objects of Git that the cluster does not yet have as committed.
    pub unapplied: &'a [&'a ObjectKey],
}

impl<'a> Needs<'a> {
    /// The leftovers that nothing needs. The plan observes them, and our StackSets, Stacks and
    /// Deployments in their namespaces.
    pub fn free(&self, plan: &mut PlanBuilder) -> Vec<&'a ObjectKey> {
        let mut used = in_use(plan.observed);
        let looks = add_owners_of_secrets(&mut used, self.leftovers, plan.observed);
        plan.asks.extend(looks.into_iter().map(Ask::Read));
        // A renamed NetworkPolicy that the server refuses must not cost the old one.
        let lacks_successor = |key: &ObjectKey| {
            (self.unapplied.iter())
                .any(|other| other.kind == key.kind && other.namespace == key.namespace)
        };
        let is_free = |key: &&ObjectKey| {
            !plan.awaits_read()
                && !used.contains(key)
                && !lacks_successor(key)
                && !is_still_needed(key, self.leftovers, self.snapshot, plan.observed)
        };
        self.leftovers.iter().filter(is_free).collect()
    }
}

/// Where pods may depend on it.
pub fn namespace_of(key: &ObjectKey) -> &str {
    if key.kind == Kind::NAMESPACE {
        &key.name
    } else {
        &key.namespace
    }
}

/// What the pods of awake stacks and of our other Deployments refer to.
fn in_use(observed: &Observed) -> BTreeSet<ObjectKey> {
    let stacks = observed
        .of_kind(Kind::STACK)
        .filter(|(_, live)| !live.is_asleep());
    let has_pods = |live: &Live| {
        !live.is_terminating() && live.replicas().max(live.count("/status/replicas")) > 0
    };
    let deployments = observed
        .of_kind(Kind::DEPLOYMENT)
        .filter(|(_, live)| has_pods(live));
    let templates = stacks
        .map(|(key, live)| (key, &live.spec()["podTemplate"]))
        .chain(deployments.map(|(key, live)| (key, &live.spec()["template"])));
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
    let carries_requests = crate::release::router::KINDS.contains(&key.kind)
        || [Kind::SERVICE, Kind::DEPLOYMENT, Kind::AUTOSCALER].contains(&key.kind);
    let has_yet_to_serve = |set: &ObjectKey| {
        observed.objects.get(set).is_none_or(|live| {
            live.annotation(marks::TAKING_OVER).is_some()
                || items(&live.status()["traffic"]).is_empty()
        })
    };
    carries_requests
        && snapshot.objects.keys().any(|set| {
            set.kind == Kind::STACK_SET && set.namespace == key.namespace && has_yet_to_serve(set)
        })
}
