//! Labels and annotations: ours, and those of other tools that we honour. All are a contract.

/// Label: the `--id` of the agent that owns the object.
pub const AGENT: &str = "stackpull.dev/agent";
/// Label: the StackSet that an object belongs to. Half of a stack's selector.
pub const SET: &str = "stackset";
/// Label: `<version>-<hash>`. The other half of a stack's selector.
pub const STACK_VERSION: &str = "stack-version";
/// Label: the plain version.
pub const VERSION: &str = "stackpull.dev/version";
/// Label: `main`, on the Service that is named after the set. `other` or `metrics` on its companions.
pub const SERVICE: &str = "stackpull.dev/service";
/// Label: the StackSet that a Service or a monitor of Git's follows.
pub const FOLLOWS: &str = "stackpull.dev/follows";
/// Label: the version that a preview route shows.
pub const PREVIEW: &str = "stackpull.dev/preview";
/// Label: `true`, on an object that Git defines by itself, outside any StackSet.
pub const MANIFEST: &str = "stackpull.dev/manifest";

/// On all we apply: a digest of what was applied, which tells whether Git has changed since.
pub const APPLIED: &str = "stackpull.dev/applied";
/// On a Stack: the full digest that its name ends with.
pub const DIGEST: &str = "stackpull.dev/digest";
/// On a StackSet or Stack: a digest of its spec, which tells whether the spec can be trusted.
pub const SPEC_DIGEST: &str = "stackpull.dev/spec-digest";
/// On a StackSet during a takeover: `StackSet`, or `Deployment/<name>`.
pub const TAKING_OVER: &str = "stackpull.dev/taking-over";
/// On a Deployment that a takeover has scaled to zero: the `replicas` that it had.
pub const STOPPED_REPLICAS: &str = "stackpull.dev/stopped-replicas";
/// On a route: the split that we gave it. It changes in the same write as the weights.
pub const TRAFFIC: &str = "stackpull.dev/traffic";
/// On the ConfigMap that outlives a StackSet: a copy of its `status.rollout`.
pub const ROLLOUT: &str = "stackpull.dev/rollout";
/// On a route: the stack that each value of the preview header reaches. It changes with their rules.
pub const HEADER_RULES: &str = "stackpull.dev/header-rules";
/// On a copy: the name of the object in Git that it was made from.
pub const COPY_OF: &str = "stackpull.dev/copy-of";
/// On a Job that runs before a stack: why its pod does not start.
pub const STUCK: &str = "stackpull.dev/stuck";
/// On a pod template: changes when its pods are to restart for a live ConfigMap or Secret.
pub const CONFIG_STAMP: &str = "stackpull.dev/config-stamp";
/// On a workload: keyed digests of the live ConfigMaps and Secrets that its pods started with.
pub const LIVE_CONFIG: &str = "stackpull.dev/live-config";
/// On a Secret: which keys are generated, and the requests to regenerate that have been met.
pub const GENERATED: &str = "stackpull.dev/generated";

/// On an object with `after`: digests of its last contents, oldest first. They tell a way back.
pub const REVISIONS: &str = "stackpull.dev/revisions";
/// On what has left Git and stays: another agent may adopt it.
pub const RELEASED: &str = "stackpull.dev/released";
/// On a Deployment that was adopted from another agent: that agent's id, which its pods keep as a label.
pub const POD_AGENT: &str = "stackpull.dev/pod-agent";

/// In Git: `"false"` makes an object healthy once it is applied.
pub const HEALTH: &str = "stackpull.dev/health";
/// In Git, on a ConfigMap or Secret: whether stacks get a copy of it.
pub const COPY: &str = "stackpull.dev/copy";
/// In Git: `"false"` applies a companion as it is written.
pub const FOLLOW: &str = "stackpull.dev/follow";
/// In Git, on a StackSet: whether the Service of its name has the split too.
pub const SPLIT_SERVICE: &str = "stackpull.dev/split-service";
/// In Git: take over what is in the way.
pub const ADOPT: &str = "stackpull.dev/adopt";
/// On the live StackSet: give all traffic to this stack.
pub const OVERRIDE: &str = "stackpull.dev/override";
/// On the live StackSet: write nothing for it.
pub const SUSPEND: &str = "stackpull.dev/suspend";
/// In Git: `"false"` turns prescaling off.
pub const PRESCALE: &str = "stackpull.dev/prescale";
/// In Git, on a StackSet: a new value tries a rejected stack, or a failed Job, again.
pub const RETRY: &str = "stackpull.dev/retry";
/// In Git, on a Job: the StackSet whose new stacks it runs before.
pub const BEFORE: &str = "stackpull.dev/before";
/// In Git: the objects that must be healthy before this one changes, or a set's new pods start.
pub const AFTER: &str = "stackpull.dev/after";
/// In a commit message: `yes` skips the steps of the rollouts that the commit starts.
pub const URGENT_TRAILER: &str = "Stackpull-Urgent";
/// In Git: whether the object is deleted when it leaves Git.
pub const PRUNE: &str = "stackpull.dev/prune";
/// In a commit message: `yes` lets many workloads go at once.
pub const PRUNE_TRAILER: &str = "Stackpull-Prune";

pub const UPDATE_STRATEGY: &str = "kapp.k14s.io/update-strategy";
pub const CONTROLLER: &str = "stackset-controller.zalando.org/controller";
pub const PRESCALE_STACKS: &str = "alpha.stackset-controller.zalando.org/prescale-stacks";
pub const PRESCALE_DELAY: &str =
    "alpha.stackset-controller.zalando.org/reset-hpa-min-replicas-delay";
pub const FORWARD_BACKEND: &str = "zalando.org/forward-backend";
pub const BACKEND_WEIGHTS: &str = "zalando.org/backend-weights";

/// The name under which the API server records the fields that we own.
pub const FIELD_MANAGER: &str = "stackpull";
/// On a StackSet or a Namespace in Git: the windows in which no new stack gets pods.
pub const FREEZE: &str = "stackpull.dev/freeze";
/// On a StackSet in Git: the stack that takes no more steps, and that no freeze holds.
pub const PROMOTED: &str = "stackpull.dev/promoted";
/// In Git: JSON pointers to fields that are written at creation, and then left to others.
pub const IGNORE: &str = "stackpull.dev/ignore";
/// On a hook: a digest of the release that it has run for.
pub const RELEASE: &str = "stackpull.dev/release";
/// On an object that was created with its release's present content: a digest of that.
pub const INSTALLED_AS: &str = "stackpull.dev/installed-as";
/// On a chart's workload: a digest of its config, without the values that are generated.
pub const CONFIG_CHECKSUM: &str = "stackpull.dev/config-checksum";
