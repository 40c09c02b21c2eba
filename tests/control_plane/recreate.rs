//! `strategy: Recreate` between stacks. `tests/e2e` does it with real pods.

use crate::support::*;

fn alone(w: &World) -> Manifest {
    let claim = json!({"name": "data", "persistentVolumeClaim": {"claimName": "data"}});
    w.stackset("shop")
        .recreating()
        .pod(json!({"volumes": [claim]}))
}

#[test]
fn the_new_pod_waits_for_one_that_is_terminating_also_on_the_way_back_and_after_a_kill() {
    let w = control_plane!();
    let shop = alone(&w);
    w.commit(&[&shop]);
    let mut agent = w.start_agent();
    let [mut old] = w.serves("shop", [("shop-v1", 100)]);

    for version in ["v2", "v1"] {
        let pod = w.slow_to_stop(&old);
        w.commit(&[&shop.version(version)]);
        w.wait_for_condition(
            "shop",
            "Reconciling",
            true,
            &format!("the pod {pod} to be gone"),
        );
        agent.kill();
        agent = w.start_agent();
        w.wait_until_only_terminating(&agent, &pod);

        w.let_stop(&pod);

        let [new] = w.serves("shop", [(&format!("shop-{version}"), 100)]);
        agent.wait_for_silence();
        assert_eq!((w.replicas(&old), w.replicas(&new)), (0, 1));
        old = new;
    }
}

#[test]
fn a_revert_of_a_release_that_never_starts_brings_the_old_pod_back() {
    let w = control_plane!();
    let shop = alone(&w);
    w.commit(&[&shop]);
    let agent = w.start_agent();
    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    let release = w.commit(&[&shop.version("v2").broken()]);
    w.wait_for_condition("shop", "Stalled", true, "ImagePullBackOff");
    assert_eq!(w.pods(&v1).len(), 0);

    w.repo.revert(&release);

    w.wait_for_condition("shop", "Ready", true, "");
    agent.wait_for_silence();
    assert_eq!(w.names(Pod), Vec::from_iter(w.pods(&v1)));
    w.wait_for_pods(&v1, 1, 1);
}
