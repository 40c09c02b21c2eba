//! Where the Lease and the state are, and the repair of a state that is lost or old.

use crate::client::{start_serving, wait};
use crate::support::*;

/// The world's namespace and another, in alphabetical order.
fn namespaces<'a>(w: &'a World, other: &'a World) -> [&'a str; 2] {
    w.commit(&[&config_map("settings", "one")]);
    let mut both = [&*w.namespace, &*other.namespace];
    both.sort_unstable();
    both
}

fn replica<'w>(w: &'w World, name: &str, namespaces: [&str; 2]) -> AgentBuilder<'w> {
    let cache = w.folder().join(name);
    (w.agent().flags("--namespace", &namespaces)).flag("--cache-dir", cache.to_str().unwrap())
}

fn has_lease(w: &World, namespace: &str) -> bool {
    let leases = format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases");
    w.api.get(&format!("{leases}/{}", w.agent_name())).is_some()
}

/// Once it has read Git and is ready.
fn leads(agent: &Agent) -> bool {
    eventually("it is ready", || agent.page("/readyz").is_ok());
    agent.wait_for_status("it has a commit", |status| status["commit"].is_string())["leader"]
        == true
}

#[test]
fn replicas_with_their_namespaces_in_another_order_share_one_lease() {
    let w = control_plane!();
    let other = w.another();
    let [a, z] = namespaces(&w, &other);

    let leader = replica(&w, "one", [z, a]).start();
    leader.catch_up();
    let standby = replica(&w, "two", [a, z]).start();

    assert!(!leads(&standby));
    assert_eq!(
        [a, z].map(|namespace| has_lease(&w, namespace)),
        [true, false]
    );
}

#[test]
fn a_replica_goes_where_the_lease_is_and_refuses_to_choose_between_two() {
    let w = control_plane!();
    let other = w.another();
    let [a, z] = namespaces(&w, &other);
    let leading_in = |namespace| {
        let agent = replica(&w, namespace, [a, z])
            .flag("--state-namespace", namespace)
            .start();
        agent.catch_up();
        agent
    };
    let leader = leading_in(z);

    let standby = replica(&w, "standby", [a, z]).start();
    assert!(!leads(&standby) && !has_lease(&w, a));

    drop((standby, leader));
    let _leader = leading_in(a);
    let undecided = replica(&w, "undecided", [a, z]).start();
    assert!(matches!(undecided.exit_code(), Some(1 | 2)));
    assert_has(&undecided.log(), "--state-namespace");
}

/// After the damage, which gets the state's name and an older content, no commit prompts a repair.
fn is_repaired(damage: impl FnOnce(&World, &str, Value)) {
    let w = control_plane!();
    let (shop, state) = (w.stackset("shop"), format!("{}-state", w.agent_name()));
    let agent = start_serving(&w, &[&shop]);
    let data = || w.get(ConfigMap, &state).unwrap_or_default()["data"].take();
    let backup = data();
    let release = w.commit(&[&shop.version("v2")]);
    wait(&w, &release).ends_with(0);
    agent.catch_up();

    damage(&w, &state, backup);

    eventually_eq("the state's commit", &*release, || data()["commit"].take());
    wait(&w, &release).ends_with(0);
    agent.wait_for_silence();
}

#[test]
fn a_deleted_state_is_made_again() {
    is_repaired(|w, state, _| w.delete(ConfigMap, state));
}

#[test]
fn a_state_from_an_old_backup_is_brought_up_to_date() {
    is_repaired(|w, state, backup| {
        let restore = json!([{"op": "replace", "path": "/data", "value": backup}]);
        w.patch_as("restore", ConfigMap, state, restore);
    });
}
