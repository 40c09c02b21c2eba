use super::*;

#[test]
fn a_stack_gains_weight_with_this_many_available_pods() {
    for (pods, percent, needed) in [
        (100, Some(85), 85),
        (3, Some(50), 2),
        (3, Some(85), 3),
        // Floats make it 56.
        (100, Some(55), 55),
        (1, Some(1), 1),
        (4, None, 4),
        (4, Some(-10), 4),
        (4, Some(0), 4),
        (4, Some(200), 4),
    ] {
        let v1 = Commit {
            min_ready_percent: percent,
            ..fixed(pods)
        };
        let mut w = after(&[&v1]);
        w.hold_pods(2);
        w.push(&v1.version(2));

        w.set_available(2, needed - 1);
        assert_eq!(w.split(), [(1, 100)], "{pods} pods at {percent:?}");
        w.set_available(2, needed);
        assert_eq!(w.split(), [(2, 100)], "{pods} pods at {percent:?}");
    }
}

#[test]
fn only_gaining_stacks_must_be_ready_and_all_of_them() {
    let v1 = Commit {
        min_ready_percent: Some(85),
        ..fixed(100)
    };
    let mut w = after(&[&v1, &v1.version(2).traffic(&[(1, 70), (2, 30)])]);
    w.set_available(1, 0);
    w.hold_pods(3);
    w.push(&v1.version(3).traffic(&[(1, 25), (2, 50), (3, 25)]));

    w.set_available(3, 84);
    assert_eq!(w.split(), [(1, 70), (2, 30)]);
    w.set_available(3, 85);
    assert_eq!(w.split(), [(1, 25), (2, 50), (3, 25)]);
}

#[test]
fn an_autoscaled_stack_needs_its_minimum_whatever_replicas_says() {
    let v1 = Commit {
        replicas: 1,
        ..autoscaled(3, 9)
    };
    let mut w = after(&[&v1]);
    w.hold_pods(2);
    w.push(&v1.version(2));

    w.set_available(2, 2);
    assert_eq!(w.split(), [(1, 100)]);
    w.set_available(2, 3);
    assert_eq!(w.split(), [(2, 100)]);
}

#[test]
fn a_way_back_needs_the_pods_it_had_or_those_it_relieves_and_at_least_one() {
    for (had, relieved, needed) in [(4, 6, 4), (6, 2, 2), (6, 0, 1)] {
        let v1 = fixed(had);
        let mut w = after(&[&v1, &fixed(6).version(2)]);
        w.set_available(2, relieved);
        w.set_available(1, needed - 1);

        w.push(&Commit { replicas: 8, ..v1 });
        assert_eq!(w.split(), [(2, 100)], "{had} then, {relieved} now");
        w.set_available(1, needed);
        assert_eq!(w.split(), [(1, 100)], "{had} then, {relieved} now");
    }
}
