use super::*;
use crate::simulation::cluster::Gateway;
use crate::simulation::commit::{BROKEN, Release, Rollout};

fn careful(has_deadline: bool) -> Commit {
    let rollout = Rollout {
        steps: vec![20],
        has_deadline,
        ..Rollout::default()
    };
    Commit {
        rollout: Some(rollout),
        ttl: Some(0),
        ..fixed(2)
    }
}

#[test]
fn a_route_that_nobody_answers_stalls_after_two_minutes_and_the_drain_starts_with_its_status() {
    let v1 = Commit {
        ttl: Some(0),
        ..fixed(2)
    };
    let mut w = after(&[&v1]);
    w.cluster.gateway = Gateway::IsSilent;
    w.push(&v1.version(2));
    assert_eq!(w.split(), [(2, 100)]);

    w.later(115);
    assert_eq!(w.reason(), "WaitingForRoute");
    w.later(5);
    assert_eq!((w.reason(), w.pods(1)), ("RouteUnanswered", 2));

    w.cluster.gateway = Gateway::Accepts;
    w.later(0);
    w.later(14);
    assert_eq!((w.reason(), w.pods(1)), ("Converged", 2));
    w.later(2);
    assert_eq!(w.pods(1), 0);
}

#[test]
fn a_new_stack_without_weight_counts_until_it_has_been_ready_and_never_sleeps_before() {
    let v1 = fixed(2);
    let mut w = after(&[&v1]);
    w.hold_pods(2);
    w.push(&v1.version(2).traffic(&[(1, 100)]));
    w.later(7200);
    assert_eq!((w.reason(), w.pods(2)), ("WaitingForPods", 2));

    w.set_available(2, 2);
    w.set_available(2, 0);
    assert_eq!(w.reason(), "Converged");
}

#[test]
fn a_broken_stack_that_git_declares_again_is_tried_again() {
    let v1 = fixed(2);
    let mut v2 = v1.version(2).traffic(&[(1, 100)]);
    v2.release.image = BROKEN;
    let mut w = after(&[&v1, &v2, &v1]);
    w.later(7200);
    assert_eq!((w.reason(), w.pods(2)), ("Converged", 0));
    w.push(&v2);
    assert_eq!(w.reason(), "PodsFailing");
}

#[test]
fn a_hold_begins_again_when_its_canary_has_lacked_pods_and_fails_at_the_deadline() {
    let v1 = careful(true);
    let mut w = after(&[&v1, &v1.version(2)]);
    w.later(50);
    w.set_available(2, 1);
    w.set_available(2, 2);
    w.later(50);
    assert_eq!(w.split(), [(1, 80), (2, 20)]);

    w.set_available(2, 0);
    w.later(545);
    assert_eq!(w.reason(), "RollingOut");
    w.later(10);
    assert_eq!((w.reason(), w.split()), ("RolloutFailed", vec![(1, 100)]));
}

#[test]
fn pods_that_an_autoscaler_adds_do_not_interrupt_a_hold() {
    let v1 = Commit {
        autoscaler: Some((2, 9)),
        ..careful(false)
    };
    let mut w = after(&[&v1, &v1.version(2)]);
    w.hold_pods(2);
    w.later(30);
    w.load(2, 6);
    w.later(31);
    assert_eq!(w.status.report.rollout.as_ref().unwrap().step, None);
}

#[test]
fn a_fix_takes_over_from_a_canary_although_the_stable_stack_has_no_pods() {
    let v1 = careful(false);
    let mut w = after(&[&v1, &v1.version(2)]);
    w.set_available(1, 0);
    w.push(&v1.version(3));
    assert_eq!(w.split(), [(1, 80), (3, 20)]);
    w.later(61);
    assert_eq!((w.reason(), w.split()), ("Converged", vec![(3, 100)]));
}

#[test]
fn a_woken_stack_stalls_at_the_deadline_and_is_still_taken() {
    for v1 in [
        careful(true),
        Commit {
            ttl: Some(0),
            ..fixed(2)
        },
    ] {
        let mut w = after(&[&v1, &v1.version(2)]);
        w.finish().unwrap();
        w.hold_pods(1);
        w.push(&v1);
        w.later(595);
        assert_eq!(w.reason(), "WaitingForPods");
        w.later(10);
        assert_eq!(w.reason(), "PodsFailing");
        w.set_available(1, 2);
        assert_eq!((w.reason(), w.split()), ("Converged", vec![(1, 100)]));
    }
}

#[test]
fn a_new_version_of_the_pods_that_serve_takes_its_steps() {
    let v1 = careful(false);
    let again = |version| Commit {
        release: Release {
            version,
            ..v1.release
        },
        ..v1.clone()
    };
    let mut w = after(&[&v1, &again(2)]);
    w.finish().unwrap();
    w.push(&again(3));
    assert_eq!(w.split(), [(2, 80), (3, 20)]);
}
