//! Faults that users of similar tools have met.

use super::*;
use crate::model::marks;
use crate::simulation::commit::{BROKEN, Flaw, Release, Routers};

#[test]
fn a_new_leader_writes_nothing() {
    let v1 = autoscaled(2, 9);
    let mut w = after(&[&v1, &v1.version(2).traffic(&[(1, 90), (2, 10)])]);
    let writes = w.writes_during(|w| {
        w.restart();
        w.later(1);
    });
    assert_eq!(writes, [""; 0]);
}

#[test]
fn an_old_pod_is_replaced_with_its_old_config_while_the_new_stack_fails() {
    let v1 = fixed(2);
    let release = Release {
        version: 2,
        image: BROKEN,
        config: 2,
    };
    let mut w = after(&[
        &v1,
        &Commit {
            release,
            ..fixed(2)
        },
    ]);
    let stack = w.stack(1);
    let template = &w.object(Kind::DEPLOYMENT, &stack)["spec"]["template"];
    let copy = template["spec"]["containers"][0]["envFrom"][0]["configMapRef"]["name"]
        .as_str()
        .unwrap()
        .to_owned();

    w.cluster.delete(&key(Kind::CONFIG_MAP, &copy));
    w.cluster.fail_pods(&stack, 1);
    w.later(1);

    assert_eq!(w.object(Kind::CONFIG_MAP, &copy)["data"]["number"], "1");
    assert_eq!(
        w.object(Kind::DEPLOYMENT, &stack)["status"]["availableReplicas"],
        2
    );
    assert_eq!((w.split(), w.reason()), (vec![(1, 100)], "PodsFailing"));
}

#[test]
fn the_surplus_goes_when_its_time_is_up_without_another_commit() {
    let v1 = Commit {
        limit: Some(1),
        ..fixed(1)
    };
    let mut w = after(&[&v1, &v1.version(2), &v1.version(3)]);
    assert_eq!(w.versions(), [1, 2, 3]);
    w.finish().unwrap();
    assert_eq!(w.versions(), [2, 3]);
}

#[test]
fn weight_is_never_shared_out_among_the_ready_stacks() {
    let v2 = fixed(4).version(2);
    let mut w = after(&[&fixed(4), &v2.traffic(&[(1, 90), (2, 10)])]);
    w.set_available(2, 3);
    w.push(&v2.traffic(&[(1, 50), (2, 50)]));
    assert_eq!(w.split(), [(1, 90), (2, 10)]);
}

#[test]
fn a_revert_wakes_a_sleeping_stack_first() {
    let mut w = after(&[&fixed(2), &fixed(2).version(2)]);
    w.later(301);
    w.hold_pods(1);

    w.push(&fixed(2));

    assert_eq!((w.pods(1), w.split()), (2, vec![(2, 100)]));
    w.set_available(1, 2);
    assert_eq!(w.split(), [(1, 100)]);
}

#[test]
fn a_revert_to_a_warm_stack_writes_the_route_once() {
    let v1 = autoscaled(2, 9);
    let mut w = after(&[&v1, &v1.version(2)]);
    let writes = w.writes_during(|w| w.push(&v1));
    assert_eq!(w.split(), [(1, 100)]);
    assert_eq!(writes.iter().filter(|kind| *kind == "HTTPRoute").count(), 1);
    assert!(!writes.contains(&"Deployment".into()), "{writes:?}");
}

#[test]
fn a_canary_keeps_its_pods_while_the_route_that_would_drop_it_is_refused() {
    let v1 = Commit {
        ttl: Some(0),
        ..fixed(2)
    };
    let mut w = after(&[&v1, &v1.version(2).traffic(&[(1, 90), (2, 10)])]);
    w.cluster.refusing = Some(Kind::HTTP_ROUTE);

    w.push(&v1.version(3).traffic(&[(1, 90), (3, 10)]));
    w.later(3600);

    assert_eq!((w.pods(2), w.reason()), (2, "WriteRefused"));
    w.cluster.refusing = None;
    w.finish().unwrap();
    assert_eq!((w.pods(2), w.split()), (0, vec![(1, 90), (3, 10)]));
}

#[test]
fn an_old_stack_gets_its_whole_time_from_the_loss_of_traffic_across_a_restart() {
    let mut w = after(&[&fixed(2)]);
    w.later(30 * 86_400);
    w.push(&fixed(2).version(2));
    w.later(100);
    w.restart();
    w.later(190);
    assert_eq!(w.pods(1), 2);
    w.later(20);
    assert_eq!(w.pods(1), 0);
}

#[test]
fn the_autoscalers_size_survives_other_changes() {
    let v1 = autoscaled(2, 12);
    let mut w = after(&[&v1]);
    w.load(1, 9);

    w.push(&Commit {
        replicas: 1,
        limit: Some(3),
        ..v1
    });
    w.cluster.edit(
        &key(Kind::DEPLOYMENT, &w.stack(1)),
        "kubectl-edit",
        &["spec", "paused"],
        true,
    );
    let writes = w.writes_during(|w| w.later(1));

    assert!(writes.contains(&"Deployment".into()), "{writes:?}");
    assert_eq!(w.pods(1), 9);
}

#[test]
fn a_value_that_the_server_respells_is_no_drift() {
    let mut w = after(&[&fixed(2)]);
    w.cluster.change(&key(Kind::SERVICE, "shop"), |service| {
        service["spec"]["ports"][0]["targetPort"] = "80".into()
    });
    assert_eq!(w.writes_during(|w| w.later(1)), [""; 0]);
}

#[test]
fn a_file_that_does_not_parse_holds_traffic_and_every_stack() {
    for flaw in [
        Flaw::SetDoesNotParse,
        Flaw::ConfigDoesNotParse,
        Flaw::UnknownVersion,
    ] {
        let v2 = fixed(2).version(2);
        let mut w = after(&[
            &fixed(2),
            &v2,
            &Commit {
                flaw: Some(flaw),
                ..v2.clone()
            },
        ]);
        w.later(86_400);
        assert_eq!(
            (w.split(), w.pods(1), w.reason()),
            (vec![(2, 100)], 2, "InvalidManifest"),
            "{flaw:?}"
        );
    }
}

#[test]
fn a_missing_crd_is_named_and_the_set_recovers_when_it_arrives() {
    let routers = Routers {
        route_group: true,
        ..Routers::default()
    };
    let mut w = after(&[]);
    w.cluster.missing = Some(Kind::ROUTE_GROUP);
    w.push(&Commit {
        routers,
        ..fixed(1)
    });
    assert_eq!(w.reason(), "KindUnavailable");

    w.cluster.missing = None;
    w.restart();
    w.later(0);
    assert_eq!(w.reason(), "Converged");
}

#[test]
fn a_hand_edit_that_avoids_a_dead_stack_is_undone_only_once_that_stack_answers() {
    let mut w = after(&[&fixed(2), &fixed(2).version(2)]);
    w.set_available(2, 0);

    w.point_by_hand(0, &w.stack(1));
    w.later(1000);

    assert_eq!((w.split(), w.pods(1)), (vec![(1, 100)], 2));
    w.set_available(2, 1);
    assert_eq!(w.split(), [(2, 100)]);
}

#[test]
fn an_override_wakes_a_stack_even_while_git_is_at_fault() {
    let v2 = fixed(2).version(2);
    let mut w = after(&[&fixed(2), &v2]);
    w.later(301);
    w.push(&Commit {
        flaw: Some(Flaw::SetDoesNotParse),
        ..v2
    });

    w.annotate(marks::OVERRIDE, w.stack(1));
    w.later(0);

    assert_eq!(w.split(), [(1, 100)]);
}
