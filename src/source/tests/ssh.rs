use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};

use super::*;

const SSHD: &str = "/usr/sbin/sshd";

/// OpenSSH's sshd on loopback, with host keys of three types, for the user who runs the tests.
struct Sshd {
    repo: Repo,
    files: Repo,
    user: String,
    port: u16,
    /// Every connection so far.
    connections: Arc<Mutex<Vec<TcpStream>>>,
}

impl Sshd {
    fn start() -> Option<Self> {
        Self::with("AcceptEnv GIT_PROTOCOL")
    }

    fn with(setting: &str) -> Option<Self> {
        if !have(&[SSHD, "ssh-keygen"]) {
            return None;
        }
        // Root's sshd wants this folder, which only its service makes. Others cannot, and need not.
        let _ = fs::create_dir("/run/sshd");
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let sshd = Self {
            repo: Repo::new(),
            files: Repo(TempDir::new().unwrap()),
            user: run(Path::new("/"), "id", &["-un"]).trim().into(),
            port: listener.local_addr().unwrap().port(),
            connections: Arc::default(),
        };
        sshd.repo.commit();
        let mut settings = format!(
            "AuthorizedKeysFile {}\nStrictModes no\nUsePAM no\nAuthenticationMethods publickey\n\
             PermitUserRC no\nDisableForwarding yes\n{setting}\nForceCommand sh {}\n",
            sshd.files.path("authorized").display(),
            sshd.files.path("serve").display(),
        );
        let [files, repo] = [&sshd.files, &sshd.repo].map(|it| it.path("").display().to_string());
        let serve = format!(
            "cd {files}; echo \"$SSH_ORIGINAL_COMMAND\" > command\n\
             if [ -e refusal ]; then cat refusal >&2; exit 1; fi\n\
             GIT_TRACE_PACKET={files}/packets git upload-pack {repo}\n"
        );
        sshd.files.write("serve", serve);
        for kind in ["ed25519", "ecdsa", "rsa"] {
            sshd.make_key(kind, &["-t", kind]);
            settings += &format!("HostKey {}\n", sshd.files.path(kind).display());
        }
        let settings = sshd.files.write("settings", settings).path("settings");
        sshd.authorize(&["-t", "ed25519"]);
        sshd.know(&sshd.line("ed25519"));
        // One sshd for each connection, as under inetd: no port to race for, and none to stop.
        let connections = sshd.connections.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                connections
                    .lock()
                    .unwrap()
                    .push(stream.try_clone().unwrap());
                let mut command = Command::new(SSHD);
                command.args(["-i", "-e", "-f"]).arg(&settings);
                command.stdin(OwnedFd::from(stream.try_clone().unwrap()));
                command.stdout(OwnedFd::from(stream));
                std::thread::spawn(move || {
                    println!(
                        "{}",
                        String::from_utf8_lossy(&command.output().unwrap().stderr)
                    );
                });
            }
        });
        Some(sshd)
    }

    fn make_key(&self, name: &str, options: &[&str]) {
        self.files.remove(name);
        let arguments = [&["-q", "-N", "", "-f", name], options].concat();
        run(&self.files.path(""), "ssh-keygen", &arguments);
    }

    /// Makes a new key for the client, and lets that one in.
    fn authorize(&self, options: &[&str]) {
        self.make_key("key", options);
        fs::copy(self.files.path("key.pub"), self.files.path("authorized")).unwrap();
    }

    fn line(&self, key: &str) -> String {
        let key = fs::read_to_string(self.files.path(&format!("{key}.pub"))).unwrap();
        format!("[127.0.0.1]:{} {key}", self.port)
    }

    fn know(&self, lines: &str) {
        self.files.write("known_hosts", lines);
    }

    fn remote(&self) -> Remote {
        self.remote_at("/deploy.git", None)
    }

    fn remote_at(&self, path: &str, reference: Option<&str>) -> Remote {
        let url = format!("ssh://{}@127.0.0.1:{}{path}", self.user, self.port);
        let mut remote = open(&url, reference, &self.files.path("cache"));
        remote.access.ssh_key_file = Some(self.files.path("key"));
        remote.access.known_hosts_file = Some(self.files.path("known_hosts"));
        remote
    }

    #[track_caller]
    fn assert_fetches(&self, remote: &mut Remote) {
        let tip = self.repo.commit();
        assert_eq!(remote.fetch().unwrap(), tip);
    }
}

#[test]
fn a_host_is_known_by_a_key_of_any_one_type_and_refused_otherwise() {
    let Some(sshd) = Sshd::start() else { return };
    let mut remote = sshd.remote();
    for kind in ["ed25519", "ecdsa", "rsa"] {
        sshd.know(&format!("# note\r\nno entry\r\n{}", sshd.line(kind)));
        sshd.assert_fetches(&mut remote);
    }
    sshd.know(&sshd.line("ed25519"));
    run(
        &sshd.files.path(""),
        "ssh-keygen",
        &["-H", "-f", "known_hosts"],
    );
    sshd.assert_fetches(&mut remote);

    let all = String::from_iter(["ed25519", "ecdsa", "rsa"].map(|kind| sshd.line(kind)));
    let revoked = all.lines().map(|line| format!("{line}\n@revoked {line}\n"));
    for (lines, expected) in [
        (String::new(), "that host is not in"),
        (
            all.replace(&format!(":{}", sshd.port), ":1"),
            "that host is not in",
        ),
        (sshd.line("key"), "differs from those in"),
        (revoked.collect(), "is revoked in"),
    ] {
        sshd.know(&lines);
        let error = remote.fetch().unwrap_err();
        assert_has(&error, expected);
        assert_has(&error, "SHA256:");
    }
}

#[test]
fn a_key_is_read_at_each_fetch_in_any_usual_form() {
    let Some(sshd) = Sshd::start() else { return };
    let mut remote = sshd.remote();
    for options in [
        &["-t", "rsa", "-b", "2048"][..],
        &["-t", "rsa", "-b", "2048", "-m", "PEM"],
        &["-t", "ecdsa"],
        &["-t", "ed25519"],
    ] {
        sshd.authorize(options);
        sshd.assert_fetches(&mut remote);
    }
    let key = fs::read_to_string(sshd.files.path("key")).unwrap();
    sshd.files.write("key", key.trim().replace('\n', "\r\n"));
    sshd.assert_fetches(&mut remote);

    sshd.make_key("key", &["-t", "ed25519"]);
    assert_has(remote.fetch().unwrap_err(), "the key was not accepted");
    sshd.files.write("key", "nonsense");
    assert_has(
        remote.fetch().unwrap_err(),
        "give --ssh-key-file a private key",
    );
    sshd.authorize(&["-t", "ed25519", "-a", "1", "-N", "open sesame"]);
    assert_has(remote.fetch().unwrap_err(), "passphrase");
    remote.access.password_file = Some(sshd.files.write("phrase", "open sesame\n").path("phrase"));
    sshd.assert_fetches(&mut remote);
    remote.access.ssh_key_file = None;
    assert_has(remote.fetch().unwrap_err(), "give --ssh-key-file");
}

#[test]
fn a_poll_lists_no_pull_request_unless_the_server_is_old() {
    for (setting, is_old) in [("AcceptEnv GIT_PROTOCOL", false), ("", true)] {
        let Some(sshd) = Sshd::with(setting) else {
            return;
        };
        let first = sshd.repo.write("a", "a").commit();
        sshd.repo.git(&["update-ref", "refs/pull/7/head", "HEAD"]);
        let mut remote = sshd.remote();
        sshd.assert_fetches(&mut remote);
        sshd.assert_fetches(&mut remote);

        let packets = fs::read_to_string(sshd.files.path("packets")).unwrap();
        assert_eq!(packets.contains("refs/pull/7"), is_old, "{packets}");
        assert_eq!(sshd.connections.lock().unwrap().len(), 1);

        // These two are libgit2's to fetch.
        sshd.files.remove("cache");
        let mut pinned = sshd.remote_at("/deploy.git", Some(first.as_str()));
        assert_eq!(pinned.fetch().unwrap(), first);
        sshd.files.remove("cache");
        let mut shallow = sshd.remote();
        shallow.access.is_shallow = true;
        sshd.assert_fetches(&mut shallow);
    }
}

#[test]
fn a_connection_that_the_host_has_closed_costs_one_new_one() {
    let Some(sshd) = Sshd::start() else { return };
    let mut remote = sshd.remote();
    sshd.assert_fetches(&mut remote);
    sshd.connections.lock().unwrap()[0]
        .shutdown(Shutdown::Both)
        .unwrap();

    sshd.assert_fetches(&mut remote);
    sshd.assert_fetches(&mut remote);

    assert_eq!(sshd.connections.lock().unwrap().len(), 2);
}

#[test]
fn fetches_that_follow_at_once_share_the_connection() {
    let Some(sshd) = Sshd::start() else { return };
    let mut remote = sshd.remote();
    for _ in 0..40 {
        remote.fetch().unwrap();
    }
    assert_eq!(sshd.connections.lock().unwrap().len(), 1);
}

#[test]
fn a_server_with_a_shallow_clone_is_told_from_a_damaged_cache() {
    let Some(sshd) = Sshd::start() else { return };
    let tip = sshd.repo.commit();
    sshd.repo.write(".git/shallow", format!("{tip}\n"));
    assert_has(sshd.remote().fetch().unwrap_err(), "only a shallow clone");
}

#[test]
fn a_path_reaches_the_server_as_git_sends_it() {
    let Some(sshd) = Sshd::start() else { return };
    for (path, sent) in [
        (
            "/v3/acme/My%20Project/deploy",
            "'/v3/acme/My Project/deploy'",
        ),
        ("/~me/deploy.git", "'~me/deploy.git'"),
        ("/it's;$(x)", r"'/it'\''s;$(x)'"),
    ] {
        sshd.assert_fetches(&mut sshd.remote_at(path, None));
        let command = fs::read_to_string(sshd.files.path("command")).unwrap();
        assert_eq!(command.trim(), format!("git-upload-pack {sent}"));
    }
}

#[test]
fn the_hosts_own_words_say_why_it_refuses() {
    let Some(sshd) = Sshd::start() else { return };
    let mut remote = sshd.remote();
    sshd.files
        .write("refusal", "ERROR: Repository not found.\n");
    assert_has(remote.fetch().unwrap_err(), "Repository not found");
    sshd.files.remove("refusal");
    sshd.assert_fetches(&mut remote);
}
