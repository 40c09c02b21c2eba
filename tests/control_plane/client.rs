//! `stackpull status` and `stackpull wait` as child processes.

use std::cell::RefCell;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use crate::support::*;

pub struct Client {
    child: RefCell<Child>,
    folder: tempfile::TempDir,
}

impl Client {
    /// For the world's agent, as an administrator, outside any checkout.
    pub fn start(w: &World, arguments: &str) -> Self {
        let arguments = format!("{arguments} --id {}", w.namespace);
        Self::start_in(w.folder(), &w.cluster.kubeconfig, &arguments)
    }

    pub fn start_in(directory: &Path, kubeconfig: &Path, arguments: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let child = Command::new(STACKPULL)
            .args(arguments.split(' '))
            .current_dir(directory)
            .env_clear()
            .env("KUBECONFIG", kubeconfig)
            .stdin(Stdio::null())
            .stdout(File::create(folder.path().join("out")).unwrap())
            .stderr(File::create(folder.path().join("err")).unwrap())
            .spawn();
        Self {
            child: child.unwrap().into(),
            folder,
        }
    }

    pub fn output(&self) -> String {
        std::fs::read_to_string(self.folder.path().join("out")).unwrap()
    }

    pub fn errors(&self) -> String {
        std::fs::read_to_string(self.folder.path().join("err")).unwrap()
    }

    /// Waits until it has said this, and is still running.
    #[track_caller]
    pub fn reports(&self, part: &str) {
        eventually(&format!("it says {part:?}"), || {
            assert_eq!(
                self.child.borrow_mut().try_wait().unwrap(),
                None,
                "{}",
                self.errors()
            );
            self.errors().contains(part)
        });
    }

    /// Returns all that it wrote.
    #[track_caller]
    pub fn ends_with(&self, code: i32) -> String {
        let status = eventually_some("it ends", || self.child.borrow_mut().try_wait().unwrap());
        let said = self.errors() + &self.output();
        assert_eq!(status.code(), Some(code), "{said}");
        eprintln!("{said}");
        said
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.child.get_mut().kill();
        let _ = self.child.get_mut().wait();
    }
}

pub fn wait(w: &World, commit: &str) -> Client {
    Client::start(w, &format!("wait --commit {commit}"))
}

/// Commits the files, starts an agent, and waits until that commit serves.
#[track_caller]
pub fn start_serving<'w>(w: &'w World, files: &[&Manifest]) -> Agent<'w> {
    let first = w.commit(files);
    let agent = w.start_agent();
    wait(w, &first).ends_with(0);
    agent
}

/// What the agent's state says of a commit: `Pending`, `Stalled` or `Serving`.
pub fn verdict(w: &World, commit: &str) -> String {
    let state = w.get(ConfigMap, &format!("{}-state", w.agent_name()));
    let outcomes = serde_json::from_str(text(&state.unwrap_or_default()["data"]["outcomes"]));
    let outcomes: Vec<Value> = outcomes.unwrap_or_default();
    let found = outcomes.iter().find(|outcome| outcome["commit"] == commit);
    found.map_or("none", |it| text(&it["state"])).into()
}

/// Unlike `wait`, it outlasts a stall.
#[track_caller]
pub fn comes_to_serve(w: &World, commit: &str) {
    eventually_eq("the verdict", "Serving", || verdict(w, commit));
}

/// The commit neither serves nor fails, though the agent has had its chance to say so.
#[track_caller]
pub fn assert_pending(w: &World, agent: &Agent, commit: &str) {
    agent.catch_up();
    (0..2).for_each(|_| agent.take_a_turn());
    assert_eq!(verdict(w, commit), "Pending");
}

/// The kubeconfig of an account with these rules, in the world's namespace alone.
pub fn account_with(w: &World, rules: Value) -> PathBuf {
    let rbac = format!(
        "/apis/rbac.authorization.k8s.io/v1/namespaces/{}",
        w.namespace
    );
    let metadata = json!({"name": "ci"});
    w.create(ServiceAccount, &json!({"metadata": metadata}));
    w.api.create(
        &format!("{rbac}/roles"),
        &json!({"metadata": metadata, "rules": rules}),
    );
    let subjects = json!([{"kind": "ServiceAccount", "name": "ci"}]);
    w.api.create(&format!("{rbac}/rolebindings"), &json!({"metadata": metadata, "subjects": subjects, "roleRef": {"kind": "Role", "name": "ci"}}));
    let token = w.api.create(
        &format!("{}/token", w.path(ServiceAccount, "ci")),
        &json!({"spec": {}}),
    );
    let path = w.folder().join("ci.kubeconfig");
    std::fs::write(
        &path,
        w.cluster.kubeconfig_with(text(&token["status"]["token"])),
    )
    .unwrap();
    path
}
