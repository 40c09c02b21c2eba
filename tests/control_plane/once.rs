//! `run --once` and its exit codes.

use crate::support::*;

#[test]
fn it_ends_with_0_once_the_committed_weights_serve() {
    let w = control_plane!();
    let shop = w.stackset("shop");
    w.commit(&[&shop]);
    assert_eq!(w.agent().once().exit_code(), Some(0));
    let v1 = w.wait_for_stack("shop-v1");
    assert_eq!(w.route("shop"), [(v1.clone(), 100)].into());

    w.hold_pods("shop-v2");
    w.commit(&[&shop.version("v2")]);
    let agent = w.agent().once();
    let v2 = w.wait_for_stack("shop-v2");
    w.wait_for_pods(&v2, 1, 0);
    agent.catch_up();
    w.release_pods("shop-v2");

    assert_eq!(agent.exit_code(), Some(0));
    assert_eq!(w.route("shop"), [(v2.clone(), 100)].into());
    assert_eq!(w.reported_traffic("shop"), [(v2, 10_000)].into());
    assert_eq!(w.replicas(&v1), 1, "the old stack is left warm");
}

#[test]
fn it_ends_with_1_when_a_release_stalls() {
    let w = control_plane!();
    w.commit(&[&w.stackset("shop").broken()]);

    let agent = w.agent().once();

    assert_eq!(agent.exit_code(), Some(1));
    assert_has(&agent.log(), "ImagePullBackOff");
}

#[test]
fn it_ends_with_1_for_a_faulty_file_after_it_has_served_the_rest() {
    let w = control_plane!();
    w.repo.write("faulty.yaml", "kind: a: b\n");
    w.commit(&[&w.stackset("shop")]);

    let agent = w.agent().once();

    assert_eq!(agent.exit_code(), Some(1));
    assert_has(&agent.log(), "faulty.yaml:1:");
    assert_eq!(w.route("shop").len(), 1);
}

#[test]
fn it_ends_with_1_when_it_cannot_read_the_repository() {
    let w = control_plane!();
    w.commit(&[&w.stackset("shop")]);
    let server = GitServer::of(&w.repo);
    server.turn(Mood::Down);

    for (flag, value) in [
        ("--path", "no-such-folder"),
        ("--ref", "no-such-branch"),
        ("--repo", &server.url),
    ] {
        let agent = w.agent().flag(flag, value).once();
        assert_eq!(agent.exit_code(), Some(1), "{flag}");
        assert_has(&agent.log(), value);
    }
    assert_eq!(w.names(StackSet), [""; 0]);
}

#[test]
fn it_ends_with_2_for_a_flag_that_makes_no_sense() {
    let w = control_plane!();

    let agent = w.agent().flag("--drain", "soon").once();

    assert_eq!(agent.exit_code(), Some(2));
    assert_has(&agent.log(), "--drain");
}
