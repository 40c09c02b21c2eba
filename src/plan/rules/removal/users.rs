//! Which pods, and which workloads that may start pods, need an object.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::model::{Kind, ObjectKey, items, known_kind, marks, members, text};
use crate::plan::base::{Live, Look, PlanBuilder, PodFilter, pods};
use crate::release::references;

const SERVICE_ACCOUNT: Kind = known_kind!("", "ServiceAccount");
/// Those of our own objects that can need others.
pub const USER_KINDS: [Kind; 6] = [
    Kind::STACK,
    Kind::DEPLOYMENT,
    Kind::STATEFUL_SET,
    Kind::DAEMON_SET,
    Kind::JOB,
    Kind::CRON_JOB,
];
/// Enough to tell why a workload's pods are not ready.
const MOST_UNREADY: usize = 20;

#[derive(Default)]
pub struct Users {
    /// For each object, its users, each with the keys without which its pods would not start.
    needs: BTreeMap<ObjectKey, BTreeMap<ObjectKey, BTreeSet<String>>>,
    /// The StackSet of each user that has one.
    sets: BTreeMap<ObjectKey, String>,
}

impl Users {
    /// Our own, as far as they have pods or may start some. They come one by one, because those of
    /// 1,000 sets would take 100 MiB at once.
    pub fn of_workloads(workloads: impl Iterator<Item = (ObjectKey, Live)>) -> Self {
        let mut users = Self::default();
        for (key, live) in workloads {
            let has_pods = || live.replicas().max(live.count("/status/replicas")) > 0;
            let is_active = match &key.kind {
                kind if *kind == Kind::STACK => !live.is_asleep(),
                kind if *kind == Kind::JOB => !live.is_complete() && live.failure().is_none(),
                // A plain workload at zero may be scaled up at any time.
                _ if live.label(marks::STACK_VERSION).is_some() => has_pods(),
                _ => true,
            };
            // A stack's Deployment has the stack's name, and outlasts its sleep by a moment.
            let user = match live.label(marks::STACK_VERSION) {
                Some(_) if key.kind == Kind::DEPLOYMENT => ObjectKey {
                    kind: Kind::STACK,
                    ..key.clone()
                },
                _ => key.clone(),
            };
            if is_active && !live.is_terminating() {
                users.add(&user, &live);
            }
        }
        users
    }

    fn add(&mut self, user: &ObjectKey, live: &Live) {
        (self.sets).extend(live.label(marks::SET).map(|set| (user.clone(), set.into())));
        for (key, keys) in needs_of(&user.namespace, pod_template(&live.value)) {
            self.needs
                .entry(key)
                .or_default()
                .entry(user.clone())
                .or_default()
                .extend(keys);
        }
    }

    /// Adds the pods of any owner that need one of the objects. None until they have been listed.
    pub fn add_pods(&mut self, keys: &BTreeSet<ObjectKey>, plan: &mut PlanBuilder) -> Option<()> {
        let mut by_namespace = BTreeMap::<_, BTreeSet<_>>::new();
        for key in keys.iter().filter(|key| can_be_needed(key)) {
            by_namespace
                .entry(&key.namespace)
                .or_default()
                .insert(key.clone());
        }
        plan.look(by_namespace.into_iter().map(|(namespace, keys)| {
            Look::Pods(
                ObjectKey::new(Kind::POD, namespace, ""),
                PodFilter::Using(keys),
            )
        }))?;
        for (key, pod) in plan.observed.foreign_of_kind(Kind::POD) {
            self.add(key, pod);
        }
        Some(())
    }

    /// Deleting an ExternalSecret or a SealedSecret deletes its Secret, so the Secret's users are its
    /// users too. None until the Secrets of these namespaces have been read.
    pub fn add_owners_of_secrets(
        &mut self,
        namespaces: &BTreeSet<&str>,
        plan: &mut PlanBuilder,
    ) -> Option<()> {
        let is_near =
            |key: &&ObjectKey| key.kind == Kind::SECRET && namespaces.contains(&*key.namespace);
        let secrets = Vec::from_iter(self.needs.keys().filter(is_near).cloned());
        plan.look(secrets.iter().cloned().map(Look::One))?;
        for (secret, live) in secrets
            .iter()
            .filter_map(|key| plan.observed.foreign.get_key_value(key))
        {
            let users = Vec::from_iter(
                self.of(secret)
                    .into_iter()
                    .map(|user| (user, BTreeSet::new())),
            );
            for owner in items(&live.value["metadata"]["ownerReferences"]) {
                let kind = Kind::new(text(&owner["apiVersion"]), text(&owner["kind"]));
                let owner = ObjectKey::new(kind, &secret.namespace, text(&owner["name"]));
                self.needs.entry(owner).or_default().extend(users.clone());
            }
        }
        Some(())
    }

    pub fn of(&self, key: &ObjectKey) -> Vec<ObjectKey> {
        Vec::from_iter(
            self.needs
                .get(key)
                .into_iter()
                .flat_map(BTreeMap::keys)
                .cloned(),
        )
    }

    pub fn set_of(&self, user: &ObjectKey) -> Option<&str> {
        self.sets.get(user).map(String::as_str)
    }

    /// Those that name this key of a ConfigMap or Secret. A pod that takes all keys starts without it.
    pub fn of_key(&self, key: &ObjectKey, name: &str) -> Vec<ObjectKey> {
        let users = self.needs.get(key).into_iter().flatten();
        Vec::from_iter(
            users
                .filter(|(_, keys)| keys.contains(name))
                .map(|(user, _)| user.clone()),
        )
    }
}

/// Of any kind of workload. A pod is its own.
pub fn pod_template(workload: &Value) -> &Value {
    let spec = &workload["spec"];
    let places = [
        &spec["template"],
        &spec["podTemplate"],
        &spec["jobTemplate"]["spec"]["template"],
        &spec["stackTemplate"]["spec"]["podTemplate"],
    ];
    places
        .into_iter()
        .find(|it| it.is_object())
        .unwrap_or(workload)
}

fn can_be_needed(key: &ObjectKey) -> bool {
    [Kind::CONFIG_MAP, Kind::SECRET, Kind::CLAIM, SERVICE_ACCOUNT].contains(&key.kind)
        || (!key.namespace.is_empty() && [DEVICES, SECRETS_STORE].contains(&&*key.kind.group))
}

const DEVICES: &str = "resource.k8s.io";
const SECRETS_STORE: &str = "secrets-store.csi.x-k8s.io";

/// Each object with the keys that are required of it.
fn needs_of(namespace: &str, template: &Value) -> Vec<(ObjectKey, Vec<String>)> {
    let others = others(template)
        .into_iter()
        .map(|(kind, name)| (kind, name, Vec::new()));
    let config = references::find(template).into_iter().map(|it| {
        let keys = it.keys.filter(|_| !it.optional).unwrap_or_default();
        (it.kind, it.name, keys)
    });
    Vec::from_iter(
        (others.chain(config))
            .map(|(kind, name, keys)| (ObjectKey::new(kind, namespace, &name), keys)),
    )
}

/// What the kubelet reads for a pod, beside the config of its containers.
fn others(template: &Value) -> Vec<(Kind, String)> {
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
                known_kind!(DEVICES, "ResourceClaim"),
                &claim["resourceClaimName"],
            ),
            (
                known_kind!(DEVICES, "ResourceClaimTemplate"),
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
            known_kind!(SECRETS_STORE, "SecretProviderClass"),
            &source["volumeAttributes"]["secretProviderClass"],
        ));
    }
    Vec::from_iter(
        (names.into_iter()).filter_map(|(kind, name)| Some((kind, name.as_str()?.to_owned()))),
    )
}

/// Answers a `Look::Pods` in memory that does not grow with the number of pods.
pub struct PodSieve<'a> {
    filter: &'a PodFilter,
    /// The needs, and keys of needs, for which a pod has been kept.
    shown: BTreeSet<(ObjectKey, Option<String>)>,
    pub kept: Vec<Value>,
}

impl<'a> PodSieve<'a> {
    pub fn new(filter: &'a PodFilter) -> Self {
        Self {
            filter,
            shown: BTreeSet::new(),
            kept: Vec::new(),
        }
    }

    pub fn is_full(&self) -> bool {
        *self.filter == PodFilter::Unready && self.kept.len() >= MOST_UNREADY
    }

    pub fn add(&mut self, pod: Value) {
        let wanted = match self.filter {
            PodFilter::Unready if self.is_full() => return,
            PodFilter::Unready => return self.kept.extend(pods::gist(&pod)),
            PodFilter::Ready => return self.kept.extend(pods::as_endpoint(&pod)),
            PodFilter::Using(wanted) => wanted,
        };
        let pod = Live::from(pod);
        let metadata = &pod.value["metadata"];
        let needs = needs_of(text(&metadata["namespace"]), &pod.value).into_iter();
        let before = self.shown.len();
        for (key, keys) in needs.filter(|(key, _)| wanted.contains(key) && pod.may_run()) {
            self.shown
                .extend((keys.into_iter().map(Some).chain([None])).map(|name| (key.clone(), name)));
        }
        if self.shown.len() > before {
            self.kept.push(json!({
                "metadata": {"name": metadata["name"], "namespace": metadata["namespace"], "labels": metadata["labels"]},
                "spec": pod.spec(),
            }));
        }
    }
}
