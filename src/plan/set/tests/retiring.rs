use super::*;
use crate::simulation::commit::{BROKEN, Routers};

fn lifecycle(ttl: Option<u32>, limit: u32) -> Commit {
    Commit {
        ttl,
        limit: Some(limit),
        ..fixed(3)
    }
}

#[test]
fn these_versions_are_left_after_releases_in_turn() {
    // The limit, the seconds that pass after each release, and what is left.
    let table: [(u32, &[u64], &[u32]); 4] = [
        (1, &[0, 3600, 3600], &[2, 3]),
        (2, &[0, 3600, 3600], &[1, 2, 3]),
        // Idle for 250 s and 200 s: both are still warm.
        (1, &[0, 50, 200], &[1, 2, 3]),
        (3, &[400; 6], &[3, 4, 5, 6]),
    ];
    for (limit, pauses, left) in table {
        let mut w = after(&[]);
        for (version, pause) in (1..).zip(pauses) {
            w.push(&lifecycle(None, limit).version(version));
            w.later(*pause);
        }
        assert_eq!(w.versions(), left, "limit {limit}, {pauses:?}");
    }
}

#[test]
fn the_longest_idle_goes_even_if_it_was_created_later() {
    let v1 = lifecycle(None, 1);
    let mut w = after(&[&v1, &v1.version(2), &v1]);
    w.later(3600);
    w.push(&v1.version(3));
    w.later(3600);
    assert_eq!(w.versions(), [1, 3]);
}

#[test]
fn an_idle_stack_keeps_its_pods_for_this_long() {
    let worker = Commit {
        routers: Routers::default(),
        ..fixed(3)
    };
    for (v1, seconds) in [
        (fixed(3), 300),
        (autoscaled(3, 9), 300),
        (lifecycle(Some(60), 1), 60),
        (lifecycle(Some(0), 1), 15),
        (worker, 15),
    ] {
        let mut w = after(&[&v1, &v1.version(2)]);
        w.later(seconds - 1);
        assert_eq!(w.pods(1), 3, "{v1:?}");
        w.later(2);
        assert_eq!(w.pods(1), 0, "{v1:?}");
        assert!(w.object(Kind::AUTOSCALER, &w.stack(1)).is_null());
    }
}

#[test]
fn a_declared_stack_that_never_served_stays_awake_for_an_hour_and_is_never_deleted() {
    let v1 = lifecycle(Some(0), 1);
    let mut w = after(&[&v1, &v1.version(2), &v1.version(3).traffic(&[(2, 100)])]);
    w.later(3590);
    assert_eq!(w.pods(3), 3);
    w.later(20);
    assert_eq!((w.pods(3), w.versions()), (0, vec![2, 3]));
}

#[test]
fn an_idle_stack_that_is_deleted_stays_gone_and_a_serving_one_comes_back() {
    let mut w = after(&[&fixed(2), &fixed(2).version(2)]);
    for version in [1, 2] {
        w.cluster.delete(&key(Kind::STACK, &w.stack(version)));
    }
    w.finish().unwrap();
    assert_eq!((w.versions(), w.pods(2)), (vec![2], 2));
}

#[test]
fn a_refusal_to_put_a_stack_to_sleep_is_reported_and_not_tried_in_a_loop() {
    let mut w = after(&[&fixed(2), &fixed(2).version(2)]);
    w.cluster.refusing = Some(Kind::DEPLOYMENT);
    w.later(301);
    assert_eq!(w.reason(), "WriteRefused");
    let plans = w.plans;
    w.rest().unwrap();
    assert_eq!(w.plans, plans);
}

#[test]
fn only_the_newest_stacks_stay_warm_and_the_others_get_their_drain() {
    for (warm_limit, pods) in [
        (None, [0, 0, 3, 3, 3]),
        (Some(0), [0, 0, 0, 0, 3]),
        (Some(3), [0, 3, 3, 3, 3]),
    ] {
        let v1 = Commit {
            warm_limit,
            ..fixed(3)
        };
        let mut w = after(&[]);
        (1..=5).for_each(|version| w.push(&v1.version(version)));
        w.later(10);
        assert_eq!([1, 2, 3, 4, 5].map(|version| w.pods(version)), [3; 5]);
        w.later(6);
        assert_eq!([1, 2, 3, 4, 5].map(|version| w.pods(version)), pods);
    }
}

#[test]
fn a_stack_that_never_got_ready_sleeps_as_soon_as_git_drops_it() {
    let v1 = Commit {
        warm_limit: Some(1),
        ..fixed(3)
    };
    let mut bad = v1.version(2);
    bad.release.image = BROKEN;
    let mut w = after(&[&v1, &bad, &v1.version(3)]);
    assert_eq!((w.pods(2), w.split()), (0, vec![(3, 100)]));
    w.later(200);
    assert_eq!(w.pods(1), 3);
}
