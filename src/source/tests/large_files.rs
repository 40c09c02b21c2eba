//! Files that are too large to be held in memory.

use super::server::Server;
use super::*;
use crate::source::cache::MAX_PACKS;

#[test]
fn a_huge_file_is_fetched_unread_and_a_delta_of_it_is_refused_by_its_size() {
    let repo = Repo::new();
    let server = Server::of(&repo);
    let mut remote = server.remote(None);
    let mut huge = "# A line of text.\n".repeat((129 << 20) / 18);
    repo.write("a.yaml", config("a", "1"));
    let first = repo.write("huge.yaml", &huge).commit();
    assert_eq!(remote.fetch().unwrap(), first);

    huge += "# More.\n";
    let second = repo.write("huge.yaml", &huge).commit();
    assert_has(remote.fetch().unwrap_err(), "an object of 129 MiB");
    let snapshot = remote.reader(layout(&[])).unwrap().snapshot(&first);
    let snapshot = snapshot.unwrap();
    assert_eq!(names(&snapshot), ["a"]);
    assert_has(faults(&snapshot), "huge.yaml: the file is larger than");

    // The remedy.
    repo.git(&["config", "core.bigFileThreshold", "100m"]);
    assert_eq!(remote.fetch().unwrap(), second);
}

#[test]
fn a_pack_with_a_large_file_is_not_packed_again() {
    let repo = Repo::new();
    let server = Server::of(&repo);
    let mut remote = server.remote(None);
    repo.write("zeros", vec![0; 17 << 20]).commit();
    remote.fetch().unwrap();
    let first = server.packs().remove(0);
    // Noise does not shrink, so the first pack is the smallest.
    let mut noise = vec![0; 100_000];
    for _ in 0..MAX_PACKS {
        getrandom::fill(&mut noise).unwrap();
        repo.write("noise", &noise).commit();
        remote.fetch().unwrap();
    }
    remote.tidy();
    assert!(first.exists() && server.packs().len() < MAX_PACKS / 2);
}
