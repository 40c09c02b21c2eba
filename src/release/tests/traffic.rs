use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::{CONTAINER, STACK, assert_fault, desired, id, shop, snapshot, stack, with};
use crate::model::Fault;
use crate::release::{self, Goal, IngressRouter, Recalled, Settings, Stack, autoscaler};

fn version(version: &str) -> Value {
    with(shop(), STACK, json!({"version": version}))
}

fn split(set: Value, weights: &[(&str, f64)]) -> Value {
    let entries = weights
        .iter()
        .map(|(name, weight)| json!({"stackName": name, "weight": weight}));
    with(set, "/spec", json!({"traffic": Value::from_iter(entries)}))
}

#[derive(Default)]
struct World {
    /// The set at earlier commits, newest first.
    history: Vec<Value>,
    is_shallow: bool,
    cluster: Vec<Arc<Stack>>,
    settings: Settings,
}

impl World {
    fn after(history: &[Value]) -> Self {
        Self {
            history: history.to_vec(),
            ..Self::default()
        }
    }

    fn goal(&self, set: &Value) -> Result<Goal, Vec<Fault>> {
        let tip = snapshot(&[set]);
        let mut recalled = BTreeMap::new();
        for wanted in release::wanted(&id(&tip), &tip) {
            let found = self
                .history
                .iter()
                .find_map(|old| wanted.answer(&snapshot(&[old])));
            let lost = if self.is_shallow {
                Recalled::Shallow
            } else {
                Recalled::Unknown
            };
            recalled.insert(wanted, found.map_or(lost, Recalled::Found));
        }
        release::desired(&id(&tip), &tip, &recalled, &self.settings)?.goal(&self.cluster)
    }
}

fn parts(goal: &Goal, set: &Value) -> u32 {
    goal.split.get(&stack(&[set]).name).parts()
}

#[test]
fn without_a_list_the_current_template_has_everything() {
    assert_eq!(
        parts(&World::default().goal(&shop()).unwrap(), &shop()),
        10_000
    );
}

#[test]
fn a_version_means_its_newest_valid_revision_and_a_full_name_that_very_stack() {
    let newer = with(shop(), CONTAINER, json!({"image": "shop:1a"}));
    let invalid = with(shop(), "/spec/ingress", json!({"backendPort": 1}));
    let world = World::after(&[invalid, newer.clone(), shop()]);
    let full = stack(&[&shop()]).name.to_string();
    let set = split(
        version("v2"),
        &[("shop-v1", 2.0), (&full, 1.0), ("shop-v2", 1.0)],
    );
    let goal = world.goal(&set).unwrap();
    assert_eq!(
        [&newer, &shop(), &version("v2")].map(|set| parts(&goal, set)),
        [5000, 2500, 2500]
    );
}

#[test]
fn an_extra_stack_comes_before_history_and_entries_for_one_stack_add_up() {
    let fixed = with(shop(), CONTAINER, json!({"image": "shop:fixed"}));
    let set = with(
        version("v2"),
        "/spec",
        json!({"extraStacks": [fixed["spec"]["stackTemplate"]]}),
    );
    let full = stack(&[&fixed]).name.to_string();
    let set = split(set, &[("shop-v1", 30.0), (&full, 30.0), ("shop-v2", 40.0)]);
    assert_eq!(
        parts(&World::after(&[shop()]).goal(&set).unwrap(), &fixed),
        6000
    );
}

#[test]
fn a_dotted_version_has_two_spellings() {
    for name in ["shop-1.2", "shop-1-2"] {
        let goal = World::default()
            .goal(&split(version("1.2"), &[(name, 1.0)]))
            .unwrap();
        assert_eq!(parts(&goal, &version("1.2")), 10_000);
    }
}

#[test]
fn the_clusters_stack_serves_when_history_has_lost_it_but_not_for_a_pin() {
    let world = World {
        cluster: vec![stack(&[&shop()])],
        ..World::default()
    };
    let set = split(version("v2"), &[("shop-v1", 1.0)]);
    assert_eq!(parts(&world.goal(&set).unwrap(), &shop()), 10_000);
    let pinned = with(set, "/spec/traffic/0", json!({"commit": "abcdef0"}));
    assert_fault(world.goal(&pinned), "commit abcdef0 has no valid `shop-v1`");
}

#[test]
fn an_old_stack_keeps_its_own_port_and_takes_the_size_of_its_entry() {
    let scaled = with(
        shop(),
        STACK,
        json!({"autoscaler": {"minReplicas": 2, "maxReplicas": 4}}),
    );
    let set = with(
        version("v2"),
        CONTAINER,
        json!({"ports": [{"containerPort": 9090}]}),
    );
    let set = split(
        with(set, "/spec/ingress", json!({"backendPort": 9090})),
        &[("shop-v1", 1.0)],
    );
    let sized = |fields| with(set.clone(), "/spec/traffic/0", fields);
    let world = World::after(&[scaled]);

    let goal = world.goal(&sized(json!({"maxReplicas": 9}))).unwrap();
    let old = &goal.stacks[&stack(&[&shop()]).name];
    assert_eq!(
        autoscaler::bounds(&old.spec),
        Some(autoscaler::Bounds { min: 2, max: 9 })
    );
    assert_eq!(
        [old.backend_port, goal.stacks[&goal.current].backend_port],
        [Some(8080), Some(9090)]
    );
    assert_fault(
        world.goal(&sized(json!({"minReplicas": 5}))),
        "from 5 to 4 pods",
    );
    assert_fault(world.goal(&sized(json!({"replicas": 0}))), "`replicas: 0`");
    assert_fault(
        World::after(&[shop()]).goal(&sized(json!({"minReplicas": 5}))),
        "has no autoscaler",
    );
}

#[test]
fn a_list_that_cannot_be_followed_is_an_error() {
    let world = World::after(&[shop()]);
    let table: [(&[(&str, f64)], &str); 5] = [
        (
            &[("shop-v3", 1.0), ("shop-v2", 1.0)],
            "`shop-v3` is unknown",
        ),
        (&[("shop-v3", 0.0), ("shop-v2", 1.0)], "use `shop-v2`"),
        (&[("shop-v2", 1.0), ("shop-v2", 1.0)], "listed twice"),
        (&[("shop-v1", -1.0), ("shop-v2", 2.0)], "is negative"),
        (
            &[("shop-v1", 0.0), ("shop-v2", 0.0)],
            "all weights are zero",
        ),
    ];
    for (weights, wanted) in table {
        assert_fault(world.goal(&split(version("v2"), weights)), wanted);
    }
    let set = split(version("v2"), &[("shop-v1", 1.0)]);
    let by_branch = with(set.clone(), "/spec/traffic/0", json!({"commit": "main"}));
    assert_fault(world.goal(&by_branch), "not a commit id");
    let shallow = World {
        is_shallow: true,
        ..World::default()
    };
    assert_fault(shallow.goal(&set), "git fetch --unshallow");
}

#[test]
fn sixteen_stacks_may_have_weight_and_behind_a_plain_ingress_one() {
    let mut world = World::after(&Vec::from_iter((0..17).map(|n| version(&format!("v{n}")))));
    let names = Vec::from_iter((0..17).map(|n| format!("shop-v{n}")));
    let first = |count| {
        split(
            shop(),
            &Vec::from_iter(names.iter().take(count).map(|name| (&**name, 1.0))),
        )
    };
    assert_eq!(world.goal(&first(16)).unwrap().split.len(), 16);
    assert_fault(world.goal(&first(17)), "at most 16");
    world.settings.ingress_router = IngressRouter::Plain;
    assert_eq!(world.goal(&first(1)).unwrap().split.len(), 1);
    assert_fault(
        world.goal(&first(2)),
        "--gateway NAMESPACE/NAME or --router skipper",
    );
}

#[test]
fn a_gateway_would_ignore_what_guards_an_ingress() {
    let mut world = World::default();
    let annotated = |key: &str| {
        with(
            shop(),
            "/spec/ingress",
            json!({"metadata": {"annotations": {key: "x"}}}),
        )
    };
    for key in [
        "zalando.org/skipper-filter",
        "nginx.ingress.kubernetes.io/auth-url",
    ] {
        world.settings.ingress_router = IngressRouter::Skipper;
        world.goal(&annotated(key)).unwrap();
        world.settings.ingress_router = IngressRouter::Gateway("a/b".parse().unwrap());
        assert_fault(
            world.goal(&annotated(key)),
            "meant for an Ingress controller",
        );
    }
    world.goal(&annotated("example.org/owner")).unwrap();
}

#[test]
fn the_backend_port_is_found_by_number_by_name_or_alone() {
    let of = |ports: &Value, port: Value| {
        let set = with(shop(), CONTAINER, json!({"ports": ports}));
        let set = with(set, "/spec/ingress", json!({"backendPort": port}));
        desired(&snapshot(&[&set])).map(|desired| desired.current().backend_port)
    };
    let two = json!([{"containerPort": 80, "name": "web"}, {"containerPort": 81}]);
    assert_eq!(of(&two, json!(81)), Ok(Some(81)));
    assert_eq!(of(&two, json!("web")), Ok(Some(80)));
    assert_eq!(of(&two, json!("port-0-1")), Ok(Some(81)));
    assert_eq!(of(&json!([{"containerPort": 7}]), Value::Null), Ok(Some(7)));
    assert_fault(of(&two, Value::Null), "use one of: 80 (web), 81 (port-0-1)");
    assert_fault(of(&two, json!("80")), "quotes");
    assert_fault(of(&json!([]), json!(80)), "declare the port");
}

fn recreating(set: Value) -> Value {
    with(set, STACK, json!({"strategy": {"type": "Recreate"}}))
}

#[test]
fn a_stack_that_recreates_shares_traffic_with_no_other() {
    let (v1, v2) = (version("v1"), version("v2"));
    let halves = [("shop-v1", 50.0), ("shop-v2", 50.0)];
    for (old, new) in [
        (v1.clone(), recreating(v2.clone())),
        (recreating(v1.clone()), v2.clone()),
    ] {
        let world = World::after(&[old]);
        assert_fault(world.goal(&split(new.clone(), &halves)), "`Recreate`");
        for weights in [[100.0, 0.0], [0.0, 100.0]] {
            let one = [("shop-v1", weights[0]), ("shop-v2", weights[1])];
            world.goal(&split(new.clone(), &one)).unwrap();
        }
    }

    let world = World::after(&[v1, v2, recreating(version("v0"))]);
    let v3 = version("v3");
    assert_fault(
        world.goal(&split(recreating(v3.clone()), &halves)),
        "`Recreate`",
    );
    let beside_an_idle_one = [halves[0], halves[1], ("shop-v0", 0.0)];
    world.goal(&split(v3, &beside_an_idle_one)).unwrap();
}

#[test]
fn a_template_that_recreates_has_no_partial_step_and_no_mirror() {
    let of = |spec| desired(&snapshot(&[&with(recreating(shop()), "/spec", spec)]));
    let steps = |steps| json!({"rollout": {"steps": steps}});
    assert_fault(
        of(steps(json!([{"weight": 99.9}, {"weight": 100}]))),
        "`Recreate`",
    );
    assert_fault(
        of(json!({"mirror": {"stackName": "shop-v1"}})),
        "`Recreate`",
    );
    of(steps(json!([{"weight": 100, "hold": "5m"}]))).unwrap();
}
