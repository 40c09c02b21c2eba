//! `--push`, with a second clone that pushes too.

use std::os::unix::fs::PermissionsExt as _;

use crate::folder::Folder;
use crate::rollback::{release, released_twice, running};

struct Team {
    server: Folder,
    mine: Folder,
    theirs: Folder,
}

fn team() -> Team {
    let (server, theirs) = (Folder::with(&[]), released_twice());
    let url = server.path().display().to_string();
    server.git("init -q --bare --initial-branch main");
    theirs.git("branch -M main");
    theirs.git(&format!("remote add origin {url}"));
    theirs.git("push -q -u origin main");
    let mine = Folder::with(&[]);
    mine.git(&format!("clone -q {url} ."));
    mine.git("config user.name Me");
    mine.git("config user.email me@example.org");
    Team {
        server,
        mine,
        theirs,
    }
}

fn hook(folder: &Folder, path: &str, script: &str) {
    folder.write(path, format!("#!/bin/sh\n{script}\n"));
    let mode = std::fs::Permissions::from_mode(0o755);
    std::fs::set_permissions(folder.path().join(path), mode).unwrap();
}

/// Their commits get to the server between my fetch and my push.
fn lose_the_race(Team { mine, theirs, .. }: &Team) {
    let push = format!(
        "unset GIT_DIR; git -C '{}' push -q",
        theirs.path().display()
    );
    hook(mine, ".git/hooks/pre-push", &push);
}

#[test]
fn it_makes_its_edit_again_after_a_lost_race_and_pushes_nothing_else() {
    let team = team();
    let Team {
        server,
        mine,
        theirs,
    } = &team;
    mine.write("notes.txt", "committed, and not pushed");
    mine.commit();
    mine.replace("shop.yaml", "# The shop.", "# Half a thought");
    theirs.write(
        "shop.yaml",
        theirs.read("shop.yaml") + "  minReadyPercent: 80\n",
    );
    theirs.commit();
    lose_the_race(&team);

    let run = mine.run("rollback shop --offline --push");

    assert!(run.err.contains("another push came first"), "{run:?}");
    assert!(run.exits(0).contains("stackpull wait --commit"));
    assert_eq!(server.git("log --format=%an"), "Me\nTest\nTest\nTest\n");
    assert_eq!(
        server.git("show --shortstat --format="),
        " 1 file changed, 3 insertions(+)\n"
    );
    theirs.git("pull -q");
    assert_eq!(running(theirs, "."), ["shop:1"]);
    assert_eq!(mine.git("status --porcelain"), " M shop.yaml\n");
    assert_eq!(mine.git("worktree list").lines().count(), 1);
}

#[test]
fn a_fix_that_wins_the_race_is_not_rolled_back() {
    let team = team();
    release(&team.theirs, 3);
    lose_the_race(&team);

    let run = team.mine.run("rollback shop --offline --push");

    assert!(run.err.contains("has ended already"), "{run:?}");
    team.theirs.git("pull -q");
    assert_eq!(running(&team.theirs, "."), ["shop:3"]);
}

#[test]
fn two_people_who_roll_back_go_back_once() {
    let Team {
        server,
        mine,
        theirs,
    } = team();
    release(&theirs, 3);
    theirs.git("push -q");
    theirs.run("rollback shop --offline --push").exits(0);

    let said = mine.run("rollback shop --offline --push").exits(0);

    assert!(said.contains("nothing to push"), "{said}");
    assert_eq!(server.git("rev-parse HEAD"), theirs.git("rev-parse HEAD"));
}

#[test]
fn every_command_that_edits_can_push_and_the_checkout_follows() {
    let Team { server, mine, .. } = team();
    for command in [
        "traffic shop v1=50 v2=50",
        "pin shop v1",
        "promote shop --now",
    ] {
        let before = server.git("rev-parse HEAD");
        mine.run(&format!("{command} --push")).exits(0);
        assert_eq!(server.git("rev-parse HEAD~1"), before);
        assert_eq!(mine.git("rev-parse HEAD"), server.git("rev-parse HEAD"));
    }
}

#[test]
fn a_refused_push_changes_nothing() {
    let Team { server, mine, .. } = team();
    let before = mine.git("rev-parse HEAD");
    hook(
        &server,
        "hooks/pre-receive",
        "echo 'open a pull request' >&2; exit 1",
    );

    mine.run("rollback shop --offline --push")
        .refuses("open a pull request");

    assert_eq!(
        [server.git("rev-parse HEAD"), mine.git("rev-parse HEAD")],
        [&*before; 2]
    );
    assert_eq!(mine.git("status --porcelain"), "");
}

#[test]
fn it_names_the_branch_and_warns_if_that_is_not_the_default_one() {
    let Team {
        mine,
        server: _server,
        ..
    } = team();
    mine.git("switch -q -c feature");
    mine.run("promote shop --now --push")
        .refuses("origin/feature");
    mine.git("push -q -u origin feature");
    let run = mine.run("promote shop --now --push");
    assert!(
        run.err
            .contains("origin/feature is not the default branch, main"),
        "{run:?}"
    );
}
