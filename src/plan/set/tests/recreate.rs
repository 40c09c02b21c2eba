use super::*;
use crate::model::marks;
use crate::simulation::commit::{BROKEN, Flaw, Rollout};

fn alone() -> Commit {
    Commit {
        recreates: true,
        ..fixed(1)
    }
}

#[test]
fn the_new_pod_starts_once_the_old_one_is_gone_and_none_stays_warm() {
    let mut w = after(&[&alone(), &alone().version(2)]);
    assert_eq!((w.pods(1), w.pods(2)), (0, 0));
    assert_eq!(w.reason(), "WaitingForOldPods");
    w.later(5);
    assert_eq!((w.pods(1), w.pods(2), w.split()), (0, 1, vec![(2, 100)]));

    w.push(&alone());
    assert_eq!((w.pods(1), w.pods(2)), (0, 0));
    w.later(5);
    assert_eq!((w.pods(1), w.pods(2), w.split()), (1, 0, vec![(1, 100)]));
    assert_eq!(w.reason(), "Converged");
}

#[test]
fn the_old_pod_serves_while_a_job_runs_or_the_new_deployment_is_refused() {
    let v1 = Commit {
        migrates: true,
        ..alone()
    };
    let mut w = after(&[&v1]);
    w.stuck.insert("migrate".into());
    w.push(&v1.version(2));
    assert_eq!((w.pods(1), w.reason()), (1, "WaitingInLine"));
    w.stuck.clear();
    w.cluster.refusing = Some(Kind::DEPLOYMENT);
    w.later(60);
    assert_eq!((w.pods(1), w.reason()), (1, "WriteRefused"));
}

#[test]
fn a_declared_stack_with_no_weight_gets_no_pod() {
    let w = after(&[&alone(), &alone().version(2).traffic(&[(1, 100)])]);
    assert_eq!((w.pods(1), w.pods(2), w.reason()), (1, 0, "Converged"));
}

#[test]
fn adding_the_strategy_frees_a_release_that_cannot_be_scheduled() {
    let mut w = after(&[&fixed(1)]);
    w.hold_pods(2);
    w.push(&fixed(1).version(2));
    w.push(&alone().version(2));
    assert_eq!((w.pods(1), w.pods(2)), (0, 1));
}

#[test]
fn a_release_that_never_starts_gives_way_at_its_deadline() {
    let v1 = Commit {
        rollout: Some(Rollout {
            has_deadline: true,
            ..Rollout::default()
        }),
        ..alone()
    };
    let mut bad = v1.version(2);
    bad.release.image = BROKEN;
    let mut w = after(&[&v1, &bad]);
    w.later(5);
    assert_eq!((w.pods(1), w.pods(2)), (0, 1));
    w.finish().unwrap();
    assert_eq!((w.pods(1), w.pods(2), w.reason()), (1, 0, "RolloutFailed"));
}

#[test]
fn an_override_takes_turns_too_while_git_is_at_fault() {
    let mut w = after(&[&alone(), &alone().version(2)]);
    w.finish().unwrap();
    w.push(&Commit {
        flaw: Some(Flaw::SetDoesNotParse),
        ..alone().version(2)
    });
    w.annotate(marks::OVERRIDE, w.stack(1));
    w.finish().unwrap();
    assert_eq!((w.pods(1), w.pods(2), w.split()), (1, 0, vec![(1, 100)]));
}
