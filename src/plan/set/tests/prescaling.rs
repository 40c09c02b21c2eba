use super::*;
use crate::simulation::commit::Rollout;

/// Versions 1, 2, … with these percentages and pods.
fn serving(stacks: &[(u32, u32)], most: u32) -> (World, Commit) {
    let mut w = after(&[]);
    let mut tip = autoscaled(1, 200);
    let traffic: Vec<(u32, u32)> = (1..).zip(stacks.iter().map(|(share, _)| *share)).collect();
    for (version, _) in &traffic {
        let is_last = *version as usize == stacks.len();
        let base = autoscaled(1, if is_last { most } else { 200 }).version(*version);
        tip = base.traffic(if is_last { &traffic } else { &[(1, 100)] });
        w.push(&tip);
    }
    for (version, (_, pods)) in (1..).zip(stacks) {
        w.load(version, *pods);
    }
    (w, tip.traffic(&[]))
}

#[test]
fn a_gaining_stack_gets_its_share_of_the_serving_pods_rounded_up() {
    let (mut w, tip) = serving(&[(50, 2), (40, 3), (10, 1)], 200);
    w.hold_pods(3);

    w.push(
        &tip.version(4)
            .traffic(&[(1, 25), (2, 25), (3, 40), (4, 10)]),
    );

    assert_eq!([1, 2, 3, 4].map(|version| w.pods(version)), [2, 3, 3, 1]);
    assert_eq!(w.split(), [(1, 50), (2, 40), (3, 10)]);
    w.set_available(3, 3);
    assert_eq!(w.split(), [(1, 25), (2, 25), (3, 40), (4, 10)]);
}

#[test]
fn a_cap_by_max_replicas_does_not_block_the_switch() {
    let (mut w, tip) = serving(&[(50, 20), (40, 30), (10, 1)], 4);

    w.push(&tip.traffic(&[(1, 25), (2, 25), (3, 50)]));

    assert_eq!(w.pods(3), 4);
    assert_eq!(w.split(), [(1, 25), (2, 25), (3, 50)]);
}

#[test]
fn two_stacks_of_75_going_back_from_90_10_ask_for_150_and_wait_for_75() {
    let (mut w, tip) = serving(&[(90, 75), (10, 75)], 200);
    w.hold_pods(1);

    w.push(&tip.traffic(&[(1, 100)]));

    assert_eq!(w.pods(1), 150);
    assert_eq!(w.split(), [(1, 100)]);
}

#[test]
fn a_size_is_never_grown_from_an_earlier_prescaling() {
    let (mut w, v1) = serving(&[(100, 10)], 200);
    for (share, pods) in [(20, 2), (50, 5), (90, 9), (100, 10)] {
        w.push(&v1.version(2).traffic(&[(1, 100 - share), (2, share)]));
        assert_eq!(w.pods(2), pods, "at {share}%");
    }
    w.push(&v1.version(3));
    assert_eq!(w.pods(3), 10);
}

#[test]
fn a_stack_never_gets_fewer_than_its_own_size() {
    let v1 = Commit {
        prescale: Some(true),
        ..fixed(3)
    };
    let w = after(&[&v1, &v1.version(2).traffic(&[(1, 90), (2, 10)])]);
    assert_eq!(w.pods(2), 3);
}

#[test]
fn prescaling_is_on_for_autoscaled_stacks_unless_an_annotation_decides() {
    for (new, prescale, pods) in [
        (autoscaled(2, 20), None, 10),
        (autoscaled(2, 20), Some(false), 2),
        (fixed(2), None, 2),
        (fixed(2), Some(true), 10),
    ] {
        let w = after(&[
            &fixed(10),
            &Commit {
                prescale,
                ..new.version(2)
            },
        ]);
        assert_eq!(w.pods(2), pods, "{new:?} with {prescale:?}");
    }
}

#[test]
fn the_raised_minimum_ends_ten_minutes_after_the_switch_and_never_while_waiting() {
    let (mut w, v1) = serving(&[(100, 10)], 200);
    let minimum =
        |w: &World| count(&w.object(Kind::AUTOSCALER, &w.stack(2))["spec"]["minReplicas"]);
    w.hold_pods(2);
    w.push(&v1.version(2));
    w.later(5000);
    assert_eq!(minimum(&w), 10);

    w.set_available(2, 10);
    w.later(590);
    assert_eq!(minimum(&w), 10);
    w.later(20);
    assert_eq!((minimum(&w), w.pods(2)), (1, 10));
}

#[test]
fn a_warm_stack_keeps_its_size_through_the_autoscalers_minimum() {
    let (mut w, v1) = serving(&[(100, 9)], 200);
    w.push(&v1.version(2));

    w.cluster.autoscale(&w.stack(1), Some(1));

    assert_eq!(w.pods(1), 9);
}

#[test]
fn a_canarys_minimum_is_no_load_however_long_a_step_lasts() {
    for hold in [61, 5000] {
        let rollout = Some(Rollout {
            steps: vec![5, 25],
            ..Rollout::default()
        });
        let v1 = Commit {
            rollout,
            ..autoscaled(2, 20)
        };
        let mut w = after(&[&v1]);
        for version in 2..=4 {
            w.push(&v1.version(version));
            (0..2).for_each(|_| w.later(hold));
            assert_eq!((w.split(), w.pods(version)), (vec![(version, 100)], 2));
        }
    }
}

#[test]
fn load_that_two_stacks_at_their_minimum_share_is_not_forgotten() {
    let v1 = autoscaled(5, 20);
    let mut w = after(&[&v1]);
    w.load(1, 10);
    w.push(&v1.version(2).traffic(&[(1, 50), (2, 50)]));
    w.load(1, 5);
    w.later(5000);

    w.push(&v1.version(2));

    assert_eq!(w.pods(2), 10);
}
