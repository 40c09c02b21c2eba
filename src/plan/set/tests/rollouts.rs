use super::*;
use crate::model::marks;
use crate::simulation::checker::backup;
use crate::simulation::commit::{BROKEN, FAULTY, Flaw, Rollout};

fn careful() -> Commit {
    with(Rollout {
        steps: vec![5, 25],
        has_query: true,
        has_deadline: true,
        ..Rollout::default()
    })
}

fn with(rollout: Rollout) -> Commit {
    Commit {
        rollout: Some(rollout),
        ..fixed(2)
    }
}

fn image(mut commit: Commit, image: u32) -> Commit {
    commit.release.image = image;
    commit
}

impl World {
    /// Each split that the route has from now on, until no timer is left.
    fn splits(&mut self) -> Vec<Vec<(u32, u32)>> {
        let mut splits = vec![self.split()];
        while self.status.report.reason == "RollingOut" {
            self.later(31);
            splits.push(self.split());
            assert!(splits.len() < 40, "{:?}", self.status.report);
        }
        splits.dedup();
        splits
    }

    fn says(&self, part: &str) {
        let message = &self.status.report.message;
        assert!(message.contains(part), "{part:?} is not in: {message}");
    }
}

#[test]
fn steps_are_ceilings_and_the_others_keep_the_rest_in_proportion() {
    type Split = &'static [(u32, u32)];
    let table: [(Split, Split, &[Split]); 5] = [
        (
            &[(1, 100)],
            &[(3, 100)],
            &[&[(1, 95), (3, 5)], &[(1, 75), (3, 25)], &[(3, 100)]],
        ),
        (
            &[(1, 80), (2, 20)],
            &[(3, 100)],
            &[
                &[(1, 76), (2, 19), (3, 5)],
                &[(1, 60), (2, 15), (3, 25)],
                &[(3, 100)],
            ],
        ),
        (
            &[(1, 100)],
            &[(1, 90), (3, 10)],
            &[&[(1, 95), (3, 5)], &[(1, 90), (3, 10)]],
        ),
        (
            &[(1, 90), (2, 10)],
            &[(2, 100)],
            &[&[(1, 75), (2, 25)], &[(2, 100)]],
        ),
        (
            &[(1, 100)],
            &[(2, 50), (3, 50)],
            &[
                &[(1, 90), (2, 5), (3, 5)],
                &[(1, 50), (2, 25), (3, 25)],
                &[(2, 50), (3, 50)],
            ],
        ),
    ];
    for (from, to, expected) in table {
        let mut w = after(&[]);
        w.commit(fixed(2));
        w.push(&fixed(2).version(2).traffic(from));
        w.push(&careful().version(3).traffic(to));
        assert_eq!(w.splits(), expected, "{from:?} to {to:?}");
        assert_eq!(w.reason(), "Converged");
    }
}

#[test]
fn a_change_of_config_alone_is_a_canary() {
    let mut changed = careful();
    changed.release.config = 2;
    let w = after(&[&careful(), &changed]);
    assert_eq!(w.split().iter().map(|(_, share)| share).min(), Some(&5));
}

#[test]
fn an_empty_cluster_and_an_urgent_commit_skip_the_steps() {
    let mut w = after(&[&careful()]);
    assert_eq!((w.split(), w.reason()), (vec![(1, 100)], "Converged"));
    w.push(&Commit {
        is_urgent: true,
        ..careful().version(2)
    });
    assert_eq!((w.split(), w.reason()), (vec![(2, 100)], "Converged"));
}

#[test]
fn a_way_back_is_one_write_after_a_promotion_and_in_the_middle_of_a_rollout() {
    for holds in 0..=2 {
        let mut w = after(&[&careful(), &careful().version(2)]);
        (0..holds).for_each(|_| w.later(61));
        let writes = w.writes_during(|w| w.push(&careful()));
        assert_eq!((w.split(), w.reason()), (vec![(1, 100)], "Converged"));
        assert_eq!(writes.iter().filter(|kind| *kind == "HTTPRoute").count(), 1);
    }
}

#[test]
fn a_way_back_does_not_wait_for_a_canary_of_the_same_commit() {
    let mut w = after(&[&careful(), &careful().version(2)]);
    w.splits();
    w.push(&image(careful().version(3), BROKEN).traffic(&[(1, 90), (3, 10)]));
    assert_eq!(w.split(), [(1, 100)]);
}

#[test]
fn weight_that_was_only_tried_is_no_way_back() {
    let mut w = after(&[&careful(), &careful().version(2)]);
    w.later(61);
    w.push(&careful());
    w.push(&careful().version(2).traffic(&[(1, 75), (2, 25)]));
    assert_eq!(w.split(), [(1, 95), (2, 5)]);
}

#[test]
fn a_restart_neither_repeats_nor_skips_a_step() {
    let mut w = after(&[&careful(), &careful().version(2)]);
    w.later(50);
    w.restart();
    w.later(5);
    assert_eq!(w.split(), [(1, 95), (2, 5)]);
    w.wait(Duration::from_secs(86_400));
    w.restart();
    w.later(0);
    assert_eq!(w.split(), [(1, 75), (2, 25)]);
}

#[test]
fn a_failed_check_rolls_back_until_retry_has_a_new_value() {
    let bad = image(careful().version(2), FAULTY);
    let mut w = after(&[&careful(), &bad]);
    assert_eq!(w.splits(), [vec![(1, 95), (2, 5)], vec![(1, 100)]]);
    w.says("failed at step 1 of 2 (5%): check errors measured 0.9, above its max of 0.01");
    w.says("with commit 000000020000");

    for (retry, is_tried) in [
        (None, false),
        (Some(1), true),
        (Some(1), false),
        (None, false),
        (Some(2), true),
        (Some(1), false),
    ] {
        w.push(&careful());
        w.restart();
        w.push(&Commit {
            retry,
            ..bad.clone()
        });
        assert_eq!(w.splits().len(), 1 + usize::from(is_tried), "{retry:?}");
        assert_eq!((w.split(), w.reason()), (vec![(1, 100)], "RolloutFailed"));
    }
    w.push(&careful().version(3));
    assert_eq!(w.split(), [(1, 95), (3, 5)]);
}

#[test]
fn failures_up_to_the_limit_are_tolerated_but_do_not_pass_a_step() {
    let v1 = with(Rollout {
        steps: vec![5],
        has_query: true,
        failure_limit: 2,
        ..Rollout::default()
    });
    let mut w = after(&[&v1, &image(v1.version(2), FAULTY)]);
    w.later(31);
    w.later(31);
    assert_eq!(w.split(), [(1, 95), (2, 5)]);
    w.later(31);
    assert_eq!(w.split(), [(1, 100)]);
}

#[test]
fn on_failure_hold_freezes_the_weights() {
    let v1 = with(Rollout {
        steps: vec![5, 25],
        has_query: true,
        freezes: true,
        ..Rollout::default()
    });
    let mut w = after(&[&v1, &image(v1.version(2), FAULTY)]);
    w.finish().unwrap();
    assert_eq!(
        (w.split(), w.reason()),
        (vec![(1, 95), (2, 5)], "RolloutFailed")
    );
    w.push(&v1);
    assert_eq!(w.split(), [(1, 100)]);
}

#[test]
fn no_data_holds_the_step_and_says_so_until_the_deadline() {
    let mut w = after(&[&careful(), &careful().version(2)]);
    w.is_blind = true;
    w.later(650);
    assert_eq!(
        (w.split(), w.reason()),
        (vec![(1, 95), (2, 5)], "RollingOut")
    );
    w.says("has no data: the query returned no series");
    w.later(20);
    assert_eq!((w.split(), w.reason()), (vec![(1, 100)], "RolloutFailed"));
    w.says("the progressDeadline passed");
}

#[test]
fn pods_that_miss_the_deadline_are_rejected_with_their_trouble() {
    let mut w = after(&[&careful(), &image(careful().version(2), BROKEN)]);
    w.later(601);
    assert_eq!(w.reason(), "RolloutFailed");
    w.says("0 of 2 pods available: ImagePullBackOff");
}

#[test]
fn a_request_check_fails_before_any_traffic() {
    let v1 = with(Rollout {
        has_request: true,
        ..Rollout::default()
    });
    let mut w = after(&[&v1]);
    let writes = w.writes_during(|w| w.push(&image(v1.version(2), FAULTY)));
    w.says("check smoke measured status 500, not 200");
    assert!(!writes.contains(&"HTTPRoute".into()));
    w.push(&v1.version(3));
    assert_eq!(w.split(), [(3, 100)]);
}

#[test]
fn time_in_which_nothing_may_move_does_not_count() {
    let v2 = careful().version(2);
    let mut w = after(&[
        &careful(),
        &v2,
        &Commit {
            flaw: Some(Flaw::SetDoesNotParse),
            ..v2.clone()
        },
    ]);
    w.later(3600);
    w.push(&v2);
    w.annotate(marks::SUSPEND, "true");
    w.later(0);
    w.later(3600);
    w.annotate(marks::SUSPEND, Value::Null);
    w.later(0);
    assert_eq!(
        (w.split(), w.reason()),
        (vec![(1, 95), (2, 5)], "RollingOut")
    );
}

#[test]
fn each_step_is_prescaled_and_the_old_stack_stands_by_until_the_end() {
    let rollout = Some(Rollout {
        steps: vec![25, 100],
        ..Rollout::default()
    });
    let v1 = Commit {
        rollout,
        ttl: Some(0),
        ..autoscaled(1, 40)
    };
    let mut w = after(&[&v1]);
    w.load(1, 20);
    w.push(&v1.version(2));
    assert_eq!(w.pods(2), 5);
    w.later(61);
    w.later(50);
    assert_eq!((w.split(), w.pods(1), w.pods(2)), (vec![(2, 100)], 20, 20));
    w.later(11);
    assert_eq!(w.pods(1), 0);
}

#[test]
fn without_prometheus_no_step_is_taken() {
    let mut w = after(&[&careful()]);
    w.config.has_prometheus = false;
    w.restart();
    w.push(&careful().version(2));
    assert_eq!(
        (w.split(), w.reason()),
        (vec![(1, 100)], "PrometheusMissing")
    );
}

#[test]
fn a_way_back_does_not_wait_for_a_canary_that_is_already_serving() {
    let mut w = after(&[&fixed(2), &fixed(2).version(2)]);
    w.push(&careful().version(3).traffic(&[(2, 90), (3, 10)]));
    while w.split() != [(2, 90), (3, 10)] {
        w.says("step 1");
        w.later(31);
    }
    w.set_available(3, 1);

    w.push(&careful().version(3).traffic(&[(1, 50), (3, 50)]));

    assert_eq!(w.split(), [(1, 90), (3, 10)]);
}

#[test]
fn a_revert_that_uncovers_an_earlier_failure_names_that_ones_commit() {
    let advice =
        |w: &World| w.status.report.message.split("with commit").nth(1).unwrap()[..14].to_owned();
    let mut w = after(&[&careful()]);
    w.push(&image(careful().version(2), FAULTY));
    w.splits();
    let first = advice(&w);
    w.push(&image(careful().version(3), FAULTY));
    w.splits();
    assert_ne!(advice(&w), first);

    w.push(&image(careful().version(2), FAULTY));

    assert_eq!(advice(&w), first);
}

#[test]
fn a_canary_that_loses_all_its_pods_fails_its_request_check() {
    let checked = with(Rollout {
        steps: vec![5],
        has_request: true,
        ..Rollout::default()
    });
    let mut w = after(&[&checked, &checked.clone().version(2)]);
    assert_eq!(w.split(), [(1, 95), (2, 5)]);
    w.is_blind = true;
    w.later(31);
    assert_eq!(w.reason(), "RollingOut");

    w.set_available(2, 0);
    w.later(31);

    assert_eq!((w.split(), w.reason()), (vec![(1, 100)], "RolloutFailed"));
}

/// v1 serves, and v2 has been rejected: for its check, or for want of pods.
fn rejected(bad: u32) -> (World, Commit) {
    let bad = image(careful().version(2), bad);
    let mut w = after(&[&careful(), &bad]);
    w.finish().unwrap();
    assert_eq!((w.split(), w.reason()), (vec![(1, 100)], "RolloutFailed"));
    (w, bad)
}

#[test]
fn a_set_that_is_lost_is_rebuilt_at_its_last_good_split_and_keeps_its_rejection() {
    let lose: [fn(&mut World); 2] = [
        |w| w.delete("StackSet").unwrap(),
        |w| {
            _ = w
                .cluster
                .change(&w.set.key(), |set| set["status"] = Value::Null)
        },
    ];
    for (bad, lose) in [FAULTY, BROKEN]
        .into_iter()
        .flat_map(|bad| lose.map(|lose| (bad, lose)))
    {
        let (mut w, _) = rejected(bad);
        lose(&mut w);
        w.finish().unwrap();
        assert_eq!((w.split(), w.pods(1)), (vec![(1, 100)], 2));
        w.says("with commit 000000020000");
        assert!(
            w.events
                .iter()
                .filter(|it| **it == "RolloutStarted")
                .eq([&"RolloutStarted"])
        );
    }
}

#[test]
fn a_set_that_is_lost_in_a_rollout_starts_its_steps_again() {
    let mut w = after(&[&careful(), &careful().version(2)]);
    w.later(61);
    w.delete("StackSet").unwrap();
    w.later(0);
    assert_eq!(w.split(), [(1, 95), (2, 5)]);
    w.finish().unwrap();
    assert_eq!(w.split(), [(2, 100)]);
    assert!(
        w.object(Kind::CONFIG_MAP, "stackpull-rollout-shop")
            .is_null()
    );
}

#[test]
fn a_record_that_cannot_be_read_is_kept_and_moves_traffic_only_back() {
    let (mut w, bad) = rejected(FAULTY);
    w.take(&Step::GarbleRecord).unwrap();
    let record = |w: &World| w.object(Kind::STACK_SET, "shop")["status"]["rollout"].clone();
    let garbled = record(&w);
    for commit in [&bad, &careful().version(3)] {
        w.push(commit);
        w.finish().unwrap();
        assert_eq!(
            (w.split(), w.reason()),
            (vec![(1, 100)], "RecordUnreadable")
        );
        w.says("current.checks[0].result");
        assert_eq!(record(&w), garbled);
    }

    let mut w = after(&[&careful(), &careful().version(2)]);
    w.take(&Step::GarbleRecord).unwrap();
    w.later(5000);
    assert_eq!(w.split(), [(1, 95), (2, 5)]);
    w.push(&careful());
    assert_eq!((w.split(), w.reason()), (vec![(1, 100)], "Converged"));
}

#[test]
fn a_rejected_stack_does_not_keep_weight_that_git_once_took_from_it() {
    let bad = image(fixed(2).version(2), FAULTY);
    let mut w = after(&[
        &fixed(2),
        &bad.traffic(&[(1, 95), (2, 5)]),
        &bad.traffic(&[(1, 100)]),
    ]);
    w.push(&image(careful().version(2), FAULTY));
    w.finish().unwrap();
    assert_eq!((w.split(), w.reason()), (vec![(1, 100)], "RolloutFailed"));
}

#[test]
fn a_record_that_is_removed_with_no_backup_leaves_every_step_to_take() {
    let v1 = with(Rollout {
        steps: vec![100],
        has_query: true,
        ..Rollout::default()
    });
    let mut w = after(&[&v1, &image(v1.version(2), FAULTY)]);
    w.finish().unwrap();
    w.checker.deleted_by_hand(&w.set.key());
    w.checker.deleted_by_hand(&backup());
    w.cluster.delete(&backup());
    w.take(&Step::GarbleRecord).unwrap();
    w.later(0);
    w.says("it has no backup");

    w.cluster.change(&w.set.key(), |set| {
        drop(crate::model::json::remove(set, &["status", "rollout"]))
    });
    w.finish().unwrap();

    assert_eq!((w.split(), w.reason()), (vec![(1, 100)], "RolloutFailed"));
}

#[test]
fn a_backup_that_cannot_be_read_gives_a_lost_set_no_route() {
    for name in [marks::ROLLOUT, marks::TRAFFIC] {
        let (mut w, _) = rejected(FAULTY);
        (w.cluster).edit(
            &backup(),
            "kubectl-edit",
            &["metadata", "annotations", name],
            "{",
        );
        w.delete("StackSet").unwrap();
        w.finish().unwrap();
        assert_eq!((w.split(), w.reason()), (vec![], "RecordUnreadable"));
        w.says(name);
    }
}

#[test]
fn an_older_status_takes_no_rejection_away() {
    let mut w = after(&[&careful()]);
    let older = w.object(Kind::STACK_SET, "shop")["status"].clone();
    w.push(&image(careful().version(2), FAULTY));
    w.finish().unwrap();

    w.cluster.change(&w.set.key(), |set| set["status"] = older);

    assert!(
        !w.writes_during(|w| w.finish().unwrap())
            .contains(&"HTTPRoute".into())
    );
    assert_eq!(w.reason(), "RolloutFailed");
}
