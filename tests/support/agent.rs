//! `stackpull run` as a child process, seen only from outside.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::File;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use serde_json::{Value, json};

use super::api::{Kind, items, text};
use super::audit::Audit;
use super::wait::poll;
use super::{STACKPULL, World, eventually, eventually_some, http, output_of};

pub struct AgentBuilder<'w> {
    world: &'w World,
    program: String,
    flags: BTreeMap<String, Vec<String>>,
    variables: BTreeMap<String, String>,
    has_rights: bool,
    /// A namespace and a name.
    account: Option<(String, String)>,
    api_server: Option<String>,
    proxy_url: Option<String>,
    login: Option<Value>,
    descriptors: Option<String>,
}

pub struct Agent<'w> {
    world: &'w World,
    child: RefCell<Child>,
    log: PathBuf,
    user: String,
    since_start: Option<Audit>,
}

impl World {
    /// An agent for this world's repository and namespace, routing with the Gateway API.
    pub fn agent(&self) -> AgentBuilder<'_> {
        AgentBuilder {
            world: self,
            program: STACKPULL.into(),
            flags: BTreeMap::new(),
            variables: BTreeMap::new(),
            has_rights: true,
            account: None,
            api_server: None,
            proxy_url: None,
            login: None,
            descriptors: None,
        }
        .flag("--repo", self.repo.path.to_str().unwrap())
        .flag("--id", &self.namespace)
        .flag("--namespace", &self.namespace)
        .flag("--default-namespace", &self.namespace)
        .flag("--gateway", &self.cluster.gateway)
        .flag("--cache-dir", self.folder().join("cache").to_str().unwrap())
        .flag("--listen", "127.0.0.1:0")
        .flag("--interval", "200ms")
        // A real proxy needs seconds to follow its routes.
        .flag(
            "--drain",
            if self.cluster.node.is_some() {
                "8s"
            } else {
                "1s"
            },
        )
    }

    pub fn start_agent(&self) -> Agent<'_> {
        self.agent().start()
    }
}

impl<'w> AgentBuilder<'w> {
    /// Runs another build of stackpull than this checkout's.
    pub fn program(mut self, path: &str) -> Self {
        self.program = path.into();
        self
    }

    /// Sets a flag, in place of any earlier value.
    pub fn flag(self, flag: &str, value: &str) -> Self {
        self.flags(flag, &[value])
    }

    pub fn flags(mut self, flag: &str, values: &[&str]) -> Self {
        let arguments = values.iter().map(|value| format!("{flag}={value}"));
        self.flags.insert(flag.into(), arguments.collect());
        self
    }

    pub fn variable(mut self, name: &str, value: &str) -> Self {
        self.variables.insert(name.into(), value.into());
        self
    }

    pub fn without(self, flag: &str) -> Self {
        self.flags(flag, &[])
    }

    /// Its service account gets no role.
    pub fn without_rights(mut self) -> Self {
        self.has_rights = false;
        self
    }

    /// It runs as this service account, with only the rights that it has already.
    pub fn with_account(mut self, namespace: &str, name: &str) -> Self {
        self.account = Some((namespace.into(), name.into()));
        self.without_rights()
    }

    pub fn through(mut self, proxy: &super::ApiProxy) -> Self {
        self.api_server = Some(proxy.url.clone());
        self
    }

    /// The `proxy-url` of its kubeconfig.
    pub fn with_proxy_url(mut self, url: &str) -> Self {
        self.proxy_url = Some(url.into());
        self
    }

    /// The `user` of its kubeconfig, in place of its service account's token.
    pub fn logging_in(mut self, user: Value) -> Self {
        self.login = Some(user);
        self
    }

    /// Limits its open files, as `SOFT:HARD`. An empty one stays as it is.
    pub fn with_descriptors(mut self, limits: &str) -> Self {
        self.descriptors = Some(format!("--nofile={limits}"));
        self
    }

    /// Starts it with `--once`.
    pub fn once(mut self) -> Agent<'w> {
        self.flags.insert("--once".into(), vec!["--once".into()]);
        self.start()
    }

    pub fn start(self) -> Agent<'w> {
        let world = self.world;
        let number = world.agents_started.get() + 1;
        world.agents_started.set(number);
        let (namespace, account) = self.account.clone().unwrap_or_else(|| {
            let name = format!("agent-{number}");
            world.create(Kind::ServiceAccount, &json!({"metadata": {"name": name}}));
            (world.namespace.clone(), name)
        });
        let user = format!("system:serviceaccount:{namespace}:{account}");
        let kubeconfig = world.folder().join(format!("agent-{number}.kubeconfig"));
        let mut config: Value = serde_json::from_str(
            &world
                .cluster
                .kubeconfig_with(&self.token(&namespace, &account)),
        )
        .unwrap();
        if let Some(url) = &self.api_server {
            config["clusters"][0]["cluster"] = json!({"server": url});
        }
        if let Some(url) = &self.proxy_url {
            config["clusters"][0]["cluster"]["proxy-url"] = url.as_str().into();
        }
        if let Some(user) = &self.login {
            config["users"][0]["user"] = user.clone();
        }
        std::fs::write(&kubeconfig, config.to_string()).unwrap();
        if self.has_rights {
            self.grant_everything(&account, &user);
        }

        let audit_log = world.cluster.audit_log.as_ref();
        let since_start = audit_log.map(|log| Audit::from_now(log, &user));
        let log = world.agent_log(number);
        let file = File::create(&log).unwrap();
        let mut command = tied_to_this_thread(match self.descriptors {
            Some(_) => "prlimit",
            None => &self.program,
        });
        if let Some(limits) = &self.descriptors {
            command.args([limits, &self.program]);
        }
        let child = command
            .arg("run")
            .args(self.flags.values().flatten())
            .env_clear()
            .env("PATH", super::path_with_tools())
            .env("HOME", world.folder())
            .env("KUBECONFIG", kubeconfig)
            .envs(&self.variables)
            .stdin(Stdio::null())
            .stdout(file.try_clone().unwrap())
            .stderr(file)
            .spawn()
            .unwrap();
        Agent {
            world,
            child: child.into(),
            log,
            user,
            since_start,
        }
    }

    fn token(&self, namespace: &str, account: &str) -> String {
        let path = format!("{}/{account}/token", Kind::ServiceAccount.path(namespace));
        text(&self.world.api.create(&path, &json!({"spec": {}}))["status"]["token"]).into()
    }

    fn grant_everything(&self, account: &str, user: &str) {
        let world = self.world;
        let binding = json!({
            "metadata": {"name": format!("{}-{account}", world.namespace)},
            "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "User", "name": user}],
        });
        world.create_cluster_wide(
            "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings",
            &binding,
        );
        let anything = json!({"verb": "*", "group": "*", "resource": "*"});
        let question = json!({"spec": {"user": user, "resourceAttributes": anything}});
        eventually("the agent has its rights", || {
            let reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
            world.api.create(reviews, &question)["status"]["allowed"] == true
        });
    }
}

/// Where setpriv can arrange it, the program dies with the test, even one that is killed.
fn tied_to_this_thread(program: &str) -> Command {
    let setpriv = |program| {
        let mut command = Command::new("setpriv");
        command.args(["--pdeathsig", "KILL", program]);
        command
    };
    match setpriv("true").output() {
        Ok(output) if output.status.success() => setpriv(program),
        _ => Command::new(program),
    }
}

impl Agent<'_> {
    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }

    #[track_caller]
    pub fn wait_for_log(&self, part: &str) {
        eventually(&format!("the log says {part:?}"), || {
            self.log().contains(part)
        });
    }

    /// The body at a path of its `--listen` address.
    #[track_caller]
    pub fn page(&self, path: &str) -> http::Answer {
        let address = self.address();
        http::get(&address, &address, path)
    }

    #[track_caller]
    pub fn address(&self) -> String {
        eventually_some("the agent listens", || {
            let ended = self.child.borrow_mut().try_wait().unwrap();
            assert_eq!(ended, None, "the agent has ended");
            let log = self.log();
            let starts = ["listening address=", r#""listening","address":""#];
            let (_, rest) = starts.iter().find_map(|start| log.split_once(start))?;
            Some(rest.split_once([' ', '\n', '"'])?.0.to_owned())
        })
    }

    /// Waits until /status.json passes a test, and returns it.
    #[track_caller]
    pub fn wait_for_status(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        poll(what, || {
            let page = self.page("/status.json")?;
            let status = serde_json::from_str(&page).unwrap();
            if holds(&status) {
                Ok(status)
            } else {
                Err(page)
            }
        })
    }

    /// Waits until it has done all that it can do at once about the repository's last commit.
    /// Returns the faults that it found there, one a line.
    #[track_caller]
    pub fn catch_up(&self) -> String {
        let commit = self.world.repo.head();
        let status = self.wait_for_status(&format!("the agent has handled {commit}"), |status| {
            status["commit"] == commit && status["settled"] == true
        });
        let invalid = items(&status["sets"])
            .iter()
            .filter(|set| set["reason"] == "InvalidManifest");
        let faults = items(&status["faults"])
            .iter()
            .chain(invalid.map(|set| &set["message"]));
        let faults: Vec<_> = faults.map(text).collect();
        faults.join("\n")
    }

    /// Waits until it cannot read the repository, and returns why.
    #[track_caller]
    pub fn wait_for_source_error(&self) -> String {
        let failing = |status: &Value| status["error"].is_string();
        text(&self.wait_for_status("the agent reports a source error", failing)["error"]).into()
    }

    /// Gives it the chance to do what it should not: makes an empty commit and waits until that
    /// is handled. A test does this before it asserts that something has not happened.
    #[track_caller]
    pub fn take_a_turn(&self) {
        self.world.repo.commit();
        self.catch_up();
    }

    /// Asserts that something stays true for this long, and through a turn before and after.
    /// Only for what a drain or a hold would end: all else needs no more than the turns.
    #[track_caller]
    pub fn keeps(&self, what: &str, seconds: u64, mut holds: impl FnMut() -> bool) {
        let start = Instant::now();
        self.take_a_turn();
        eventually("the time has passed", || {
            assert!(holds(), "not so after {:?}: {what}", start.elapsed());
            start.elapsed().as_secs() >= seconds
        });
        self.take_a_turn();
        assert!(holds(), "not so after {:?}: {what}", start.elapsed());
    }

    /// It fetches all the commits that `push` makes at once.
    pub fn in_one_fetch<T>(&self, push: impl FnOnce() -> T) -> T {
        self.signal("STOP");
        let pushed = push();
        self.signal("CONT");
        pushed
    }

    /// Waits until turns cost no more than recording their commits. An agent that is fighting
    /// over a field never gets there.
    #[track_caller]
    pub fn wait_for_silence(&self) {
        poll("the agent is silent", || {
            let audit = self.audit_from_now();
            (0..3).for_each(|_| self.take_a_turn());
            match audit.noise() {
                noise if noise.is_empty() => Ok(()),
                noise => Err(format!("it still sends {noise:?}")),
            }
        });
    }

    pub fn audit_from_start(&self) -> &Audit {
        self.since_start.as_ref().expect("set E2E_AUDIT_LOG")
    }

    pub fn audit_from_now(&self) -> Audit {
        let log = self.world.cluster.audit_log.as_ref();
        Audit::from_now(log.expect("set E2E_AUDIT_LOG"), &self.user)
    }

    /// Waits until it ends by itself. None means that a signal ended it.
    #[track_caller]
    pub fn exit_code(&self) -> Option<i32> {
        let ended = || self.child.borrow_mut().try_wait().unwrap();
        eventually_some("the agent ends", ended).code()
    }

    /// Sends SIGTERM, and returns the exit code.
    #[track_caller]
    pub fn stop(self) -> Option<i32> {
        self.signal("TERM");
        self.exit_code()
    }

    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.child.borrow().id());
        output_of(Command::new("sh").args(["-c", &kill]));
    }

    /// Sends SIGKILL, as dropping it does.
    pub fn kill(self) {}
}

impl Drop for Agent<'_> {
    fn drop(&mut self) {
        let child = self.child.get_mut();
        let _ = child.kill();
        let _ = child.wait();
    }
}
