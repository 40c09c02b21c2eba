use super::*;
use crate::model::SetId;
use crate::plan::base::{Behind, Permits};
use crate::simulation::commit::FAULTY;

fn migrating() -> Commit {
    Commit {
        migrates: true,
        ttl: Some(0),
        limit: Some(1),
        ..fixed(2)
    }
}

#[test]
fn a_job_runs_before_each_new_stack_and_not_on_a_way_back_to_a_deleted_one() {
    let mut w = after(&[&migrating()]);
    w.stuck.insert("migrate".into());
    w.push(&migrating().version(2));
    assert_eq!((w.pods(2), w.reason()), (0, "WaitingInLine"));
    w.stuck.clear();
    w.finish().unwrap();
    w.push(&migrating().version(3));
    w.finish().unwrap();
    assert_eq!(
        (w.versions(), w.cluster.keys(&Kind::JOB).len()),
        (vec![2, 3], 2)
    );

    let writes = w.writes_during(|w| w.push(&migrating()));

    assert_eq!(w.split(), [(1, 100)]);
    assert!(!writes.contains(&"Job".into()));
}

#[test]
fn a_failed_job_stalls_the_set_and_runs_again_for_a_retry() {
    let mut bad = migrating().version(2);
    bad.release.image = FAULTY;
    let mut w = after(&[&migrating(), &bad, &bad]);
    assert_eq!(
        (w.pods(2), w.reason(), w.cluster.keys(&Kind::JOB).len()),
        (0, "JobFailed", 2)
    );
    w.push(&Commit {
        retry: Some(1),
        ..bad
    });
    assert_eq!(w.cluster.keys(&Kind::JOB).len(), 3);
    w.push(&migrating().version(3).traffic(&[(2, 100)]));
    assert_eq!((w.pods(2), w.reason()), (0, "JobFailed"));
    w.push(&migrating());
    assert_eq!(w.reason(), "Converged");
}

fn crowded() -> Permits {
    Permits {
        overlap: Err(Behind::Rollout),
        ..Permits::ALL
    }
}

fn behind_api() -> Permits {
    Permits {
        change: Err(Behind::Set(SetId::new("default", "api"))),
        ..Permits::ALL
    }
}

#[test]
fn other_sets_hold_new_pods_but_no_way_back() {
    for permits in [crowded(), behind_api()] {
        let mut w = after(&[&fixed(2), &fixed(2).version(2)]);
        w.finish().unwrap();
        w.permits = Some(permits);

        w.push(&fixed(2).version(3));
        assert_eq!((w.pods(3), w.reason()), (0, "WaitingInLine"));
        assert_eq!(w.status.is_rolling_out, Some(false));

        w.push(&fixed(2));
        assert_eq!((w.split(), w.reason()), (vec![(1, 100)], "Converged"));
    }
}

#[test]
fn a_stack_that_never_had_a_job_waits_for_that_of_the_template() {
    let mut w = after(&[&migrating()]);
    w.stuck.insert("migrate".into());
    w.commit(migrating().version(2));
    w.push(&migrating().version(3).traffic(&[(2, 100)]));
    assert_eq!((w.pods(2), w.split()), (0, vec![(1, 100)]));
    w.stuck.clear();
    w.finish().unwrap();
    assert_eq!(w.split(), [(2, 100)]);
}

#[test]
fn the_limit_holds_no_way_back_to_a_deleted_stack() {
    let plain = Commit {
        migrates: false,
        ..migrating()
    };
    let mut w = after(&[]);
    w.config.most_rollouts = Some(1);
    w.restart();
    for version in 1..=3 {
        w.push(&plain.clone().version(version));
        w.finish().unwrap();
    }
    assert_eq!(w.versions(), [2, 3]);
    w.permits = Some(crowded());

    w.push(&plain.version(1));

    assert_eq!(w.split(), [(1, 100)]);
}

#[test]
fn a_set_that_waits_for_another_gives_up_its_place() {
    let mut w = after(&[&fixed(2)]);
    w.hold_pods(2);
    w.push(&fixed(2).version(2));
    assert_eq!(w.status.is_rolling_out, Some(true));
    w.permits = Some(behind_api());

    w.push(&fixed(2).version(3).traffic(&[(2, 50), (3, 50)]));

    assert_eq!(w.status.is_rolling_out, Some(false));
}

#[test]
fn a_stack_beyond_the_limit_stays_until_its_job_has_ended() {
    let mut w = after(&[&migrating()]);
    w.stuck.insert("migrate".into());
    for version in 2..=4 {
        w.push(&migrating().version(version));
        w.later(60);
    }
    assert!(w.versions().contains(&2));
    assert_eq!(w.cluster.keys(&Kind::JOB).len(), 2, "those of v1 and v2");

    w.stuck.clear();
    w.finish().unwrap();

    assert_eq!(w.split(), [(4, 100)]);
    assert!(!w.versions().contains(&2));
}
