use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::atomic::Ordering;
use std::sync::mpsc;
use std::time::Duration;

use super::server::Server;
use super::*;
use crate::source::cache::MAX_PACKS;
use crate::source::url::Address;

#[test]
fn readers_on_other_threads_see_new_commits_and_force_pushes() {
    let repo = Repo::new();
    let server = Server::of(&repo);
    let mut remote = server.remote(None);
    let mut reader = remote.reader(layout(&[])).unwrap();
    assert_has(
        remote.fetch().unwrap_err(),
        "has no commit on its default branch",
    );
    let first = repo.write("a.yaml", config("a", "1")).commit();
    assert_eq!(remote.fetch().unwrap(), first);
    assert_eq!(names(&reader.snapshot(&first).unwrap()), ["a"]);

    let packs = server.state.packs.load(Ordering::SeqCst);
    assert_eq!(server.remote(None).fetch().unwrap(), first);
    assert_eq!(server.state.packs.load(Ordering::SeqCst), packs);

    let second = repo.write("b.yaml", config("b", "1")).commit();
    assert_eq!(remote.fetch().unwrap(), second);
    repo.git(&["reset", "-q", "--hard", "HEAD~1"]);
    assert_eq!(remote.fetch().unwrap(), first);
    let third = repo.write("c.yaml", config("c", "1")).commit();
    assert_eq!(remote.fetch().unwrap(), third);
    let snapshot = std::thread::spawn(move || reader.snapshot(&third).unwrap());
    assert_eq!(names(&snapshot.join().unwrap()), ["a", "c"]);
}

#[test]
fn a_ref_is_a_branch_a_tag_or_a_commit() {
    let repo = Repo::new();
    let first = repo.commit_saying("One");
    repo.git(&["tag", "-am", "One", "v1"]);
    let second = repo.commit_saying("Two");
    repo.git(&["branch", "release/2"]);
    repo.commit_saying("Three");
    // Neither may take the place of the commit that it is named after.
    repo.git(&["update-ref", &format!("refs/heads/{first}"), "HEAD"]);
    repo.git(&["update-ref", &format!("refs/tags/{first}"), "HEAD"]);
    let local = format!("file://{}", repo.path("").display());
    let server = Server::of(&repo);
    for url in [&server.url, &local] {
        let fetch = |name| open(url, Some(name), TempDir::new().unwrap().path()).fetch();
        for name in ["v1", "refs/tags/v1", first.as_str(), first.short()] {
            assert_eq!(fetch(name).unwrap(), first, "{url} {name}");
        }
        assert_eq!(fetch("release/2").unwrap(), second);
        assert_has(
            fetch("gone").unwrap_err(),
            "has no branch, tag or commit gone",
        );
    }
    let mut remote = server.remote(Some("release/2"));
    remote.fetch().unwrap();
    repo.git(&["branch", "-qD", "release/2"]);
    assert_has(remote.fetch().unwrap_err(), "has no branch");
}

#[test]
fn packs_do_not_pile_up() {
    let repo = Repo::new();
    let server = Server::of(&repo);
    let mut remote = server.remote(None);
    let mut commits = Vec::new();
    for round in 0..MAX_PACKS + 4 {
        repo.write(&format!("{round}.yaml"), config(&format!("c{round}"), "1"))
            .commit();
        commits.push(remote.fetch().unwrap());
        remote.tidy();
    }
    assert!(server.packs().len() < MAX_PACKS / 2);
    let mut reader = remote.reader(layout(&[])).unwrap();
    for (round, commit) in commits.iter().enumerate() {
        assert_eq!(
            reader.snapshot(commit).unwrap().objects.keys().len(),
            round + 1
        );
    }
}

#[test]
fn a_locked_or_damaged_cache_heals() {
    let repo = Repo::new();
    let server = Server::of(&repo);
    let mut remote = server.remote(None);
    repo.write("a.yaml", config("a", "1")).commit();
    remote.fetch().unwrap();
    let first_pack = server.packs().remove(0);
    fs::write(server.git_dir().join("refs/stackpull/tip.lock"), "").unwrap();
    let tip = repo.write("b.yaml", config("b", "1")).commit();
    assert_eq!(remote.fetch().unwrap(), tip);

    fs::remove_file(first_pack).unwrap();
    let mut reader = remote.reader(layout(&[])).unwrap();
    assert_has(
        reader.snapshot(&tip).unwrap_err(),
        "rebuilt at the next fetch",
    );
    assert_eq!(
        names(&reader.snapshot(&remote.fetch().unwrap()).unwrap()),
        ["a", "b"]
    );

    fs::remove_file(server.git_dir().join("HEAD")).unwrap();
    assert_eq!(server.remote(None).fetch().unwrap(), tip);
}

#[test]
fn a_silent_server_ends_at_the_deadline() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let cache = TempDir::new().unwrap();
    let mut remote = open(
        &format!("http://{}/r", listener.local_addr().unwrap()),
        None,
        cache.path(),
    );
    remote.access.deadline = Duration::from_millis(200);
    assert_has(remote.fetch().unwrap_err(), "did not finish within");
}

#[test]
fn credentials_are_in_no_error_and_not_in_the_cache() {
    let repo = Repo::new();
    repo.commit();
    let server = Server::of(&repo);
    let url = server.url.replace("http://", "http://TOKEN1:TOKEN2@");
    let error = open(&format!("{url}/gone"), None, server.cache.path())
        .fetch()
        .unwrap_err();
    assert_has(&error, &format!("cannot fetch {}/gone: ", server.url));
    assert!(!format!("{error:?}").contains("TOKEN"), "{error}");
    assert!(
        !fs::read_to_string(server.git_dir().join("config"))
            .unwrap()
            .contains("TOKEN")
    );
    for (url, shown) in [
        (
            "https://TOKEN@example.com/a.git",
            "https://example.com/a.git",
        ),
        (
            "https://u1:TOKEN%2FTOKEN@TOKEN@example.com/a",
            "https://example.com/a",
        ),
        ("https://example.com/a?token=TOKEN", "https://example.com/a"),
        ("git@example.com:a/b.git", "example.com:a/b.git"),
    ] {
        let Ok(Address::Network(parsed)) = Address::parse(url) else {
            panic!("{url} is a network address");
        };
        assert_eq!(parsed.to_string(), shown);
        assert_eq!(
            parsed.scrub(&format!("bad URL {url}")),
            format!("bad URL {shown}")
        );
    }
}

#[test]
fn a_url_whose_host_is_unclear_is_refused_and_not_repeated() {
    for url in [
        "https://git.example/scm/~TOKEN@example.com/deploy.git",
        "ssh://git@git.example/TOKEN@example.com/deploy.git",
        "https://me:TOKEN/TOKEN@example.com/a",
        "http://git.example?TOKEN@example.com",
        "https://me:TOKEN#@example.com/a",
    ] {
        let error = Address::parse(url).err().expect(url).to_string();
        assert_has(&error, "%40");
        assert!(!error.contains("TOKEN") && !error.contains("example"));
    }
    let escaped = Address::parse("https://me@git.example/scm/~alice%40example.com/deploy.git");
    assert!(matches!(escaped, Ok(Address::Network(url)) if url.host() == "git.example"));
    assert!(matches!(
        Address::parse("file:///home/a@b/deploy"),
        Ok(Address::Local(_))
    ));
}

#[test]
fn a_commit_wakes_the_watch_and_our_own_reads_do_not() {
    let repo = Repo::new();
    repo.write("a.yaml", config("a", "1")).commit();
    let mut remote = repo.remote();
    let (sender, wakes) = mpsc::channel();
    let _watch = remote
        .watch(move || sender.send(()).unwrap_or_default())
        .unwrap();
    let tip = remote.fetch().unwrap();
    remote.reader(layout(&[])).unwrap().snapshot(&tip).unwrap();
    // Events come in order, so one from our reads would come within this time.
    assert!(wakes.recv_timeout(Duration::from_millis(300)).is_err());
    let next = repo.commit();
    wakes.recv_timeout(Duration::from_secs(30)).unwrap();
    assert_eq!(remote.fetch().unwrap(), next);
}

#[test]
fn a_range_follows_the_highest_tag() {
    let repo = Repo::new();
    let server = Server::of(&repo);
    let mut remotes = [server.url.as_str(), repo.0.path().to_str().unwrap()]
        .map(|url| open(url, Some("semver:1.x"), server.cache.path()));
    let mut expect = |expected: &str| {
        for remote in &mut remotes {
            let found = remote
                .fetch()
                .map_or_else(|error| error.to_string(), |id| id.to_string());
            assert_has(found, expected);
        }
    };
    let first = repo.commit_saying("One");
    expect("has no tag that fits semver:1.x");
    repo.git(&["tag", "v1.9.0"]);
    expect(first.as_str());
    let second = repo.commit_saying("Two");
    repo.git(&["tag", "-am", "Two", "1.10.0"]);
    repo.commit_saying("Three");
    repo.git(&["tag", "v2.0.0"]);
    repo.git(&["tag", "v1.11.0-rc.1"]);
    expect(second.as_str());
    repo.git(&["tag", "-d", "1.10.0"]);
    expect(first.as_str());
    repo.git(&["tag", "-am", "A tree", "v1.12.0", "HEAD^{tree}"]);
    expect("has no tag that fits");
}

#[test]
fn a_branch_whose_name_is_not_utf_8_is_passed_over() {
    let repo = Repo::new();
    let tip = repo.commit();
    repo.write(
        ".git/packed-refs",
        [tip.as_str().as_bytes(), b" refs/heads/caf\xe9\n"].concat(),
    );
    assert_eq!(Server::of(&repo).remote(Some("main")).fetch().unwrap(), tip);
}

#[test]
fn a_corrupt_pack_is_replaced() {
    let repo = Repo::new();
    let server = Server::of(&repo);
    let tip = repo.write("a.yaml", config("a", "1")).commit();
    server.remote(None).fetch().unwrap();
    let pack = server.packs().remove(0);
    let mut bytes = fs::read(&pack).unwrap();
    let end = bytes.len() - 20;
    bytes[16..end].fill(7);
    fs::remove_file(&pack).unwrap();
    fs::write(pack, bytes).unwrap();
    let mut remote = server.remote(None);
    assert_eq!(remote.fetch().unwrap(), tip);
    let mut reader = remote.reader(layout(&[])).unwrap();
    assert_eq!(names(&reader.snapshot(&tip).unwrap()), ["a"]);
}

#[test]
fn a_fetch_that_was_left_behind_does_not_keep_the_next_one_out() {
    let repo = Repo::new();
    let tip = repo.commit();
    let server = Server::of(&repo);
    let (sender, stalled) = mpsc::channel();
    *server.state.stall.lock().unwrap() = Some(sender);
    let mut remote = server.remote(None);
    remote.access.deadline = Duration::from_millis(200);
    assert_has(remote.fetch().unwrap_err(), "did not finish within");
    let mut held = stalled.recv().unwrap();
    remote.access = Access::default();
    assert_eq!(remote.fetch().unwrap(), tip);
    // The first fetch is still there, and ends only now.
    held.write_all(b"HTTP/1.1 500 -\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")
        .unwrap();
    let mut request = String::new();
    held.read_to_string(&mut request).unwrap();
    assert_has(request, "GET /");
}

#[test]
fn a_poll_is_small_beside_many_pull_requests_and_an_old_server_still_works() {
    let repo = Repo::new();
    let first = repo.write("a.yaml", config("a", "1")).commit();
    let refs = (0..3000).map(|number| format!("{first} refs/pull/{number}/head\n"));
    repo.write(".git/packed-refs", String::from_iter(refs));
    let server = Server::of(&repo);
    let mut remote = server.remote(Some("main"));
    remote.fetch().unwrap();
    let mut cost_of = |tip: &CommitId| {
        let counters = [&server.state.requests, &server.state.bytes];
        counters.iter().for_each(|it| it.store(0, Ordering::SeqCst));
        assert_eq!(&remote.fetch().unwrap(), tip);
        counters.map(|it| it.load(Ordering::SeqCst))
    };

    assert!(matches!(cost_of(&first), [1, ..1000]));
    let second = repo.write("a.yaml", config("a", "2")).commit();
    assert!(matches!(cost_of(&second), [2, ..2000]));

    let is_old = &server.state.has_only_the_old_protocol;
    is_old.store(true, Ordering::SeqCst);
    let third = repo.write("a.yaml", config("a", "3")).commit();
    cost_of(&third);
    assert!(matches!(cost_of(&third), [1, (100_000..)]));
    is_old.store(false, Ordering::SeqCst);
    assert!(matches!(cost_of(&third), [2, ..2000]));
}

#[test]
fn an_answer_that_breaks_off_or_is_an_error_fails_the_fetch_and_harms_no_later_one() {
    let repo = Repo::new();
    let tip = repo.write("a.yaml", config("a", "1")).commit();
    let server = Server::of(&repo);
    let mut remote = server.remote(None);
    for (body, expected) in [
        ("0010ERR go away\n", "go away"),
        ("000dpackfile\n000d\x03no disk\n", "no disk"),
        ("000dpackfile\n0009\x01PACK", "cannot fetch"),
        ("000dpackfile\n0009\x01PACK0000", "cannot fetch"),
        ("0000", "cannot fetch"),
        ("<html>", "not in Git's protocol"),
    ] {
        server.intercept(move |request| {
            let wants = request.body.windows(5).any(|it| it == b"want ");
            let kind = "Content-Type: application/x-git-upload-pack-result\r\n";
            wants.then(|| super::server::response(200, kind, body))
        });
        assert_has(remote.fetch().unwrap_err(), expected);
    }
    server.intercept(|_| None);
    assert_eq!(remote.fetch().unwrap(), tip);
}

#[test]
fn a_local_repository_may_have_a_reftable() {
    let repo = Repo(TempDir::new().unwrap());
    repo.git(&["init", "-q", "--ref-format=reftable"]);
    let mut remote = repo.remote();
    assert_has(remote.fetch().unwrap_err(), "has no commit");
    let (sender, woken) = std::sync::mpsc::channel();
    let _watch = remote.watch(move || _ = sender.send(()));

    let first = repo.commit();
    repo.git(&["tag", "-am", "One", "v1.0.0"]);
    let second = repo.commit();

    woken
        .recv_timeout(std::time::Duration::from_secs(60))
        .unwrap();
    assert_eq!(remote.fetch().unwrap(), second);
    let path = repo.0.path().to_str().unwrap();
    assert_eq!(
        open(path, Some("semver:1.x"), Path::new("unused"))
            .fetch()
            .unwrap(),
        first
    );
}
