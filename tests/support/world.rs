//! One test's own corner of a cluster: a namespace, a Git repository and a folder.

use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Value, json};

use super::api::{Api, Kind, items, name};
use super::repo::Repo;
use super::{Cluster, Manifest, eventually, eventually_some};

pub struct World {
    /// Also the `--id` of its agents.
    pub namespace: String,
    pub repo: Repo,
    pub api: Api,
    pub cluster: Arc<Cluster>,
    pub(super) agents_started: Cell<usize>,
    /// API paths of the cluster-wide objects that go when the test ends.
    leftovers: RefCell<Vec<String>>,
    folder: tempfile::TempDir,
}

impl World {
    pub fn new(cluster: Arc<Cluster>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let world = Self {
            namespace: format!("test-{:08x}", getrandom::u32().unwrap()),
            repo: Repo::new(folder.path().join("repo")),
            api: Api::new(&cluster.kubeconfig),
            cluster,
            agents_started: Cell::new(0),
            leftovers: RefCell::default(),
            folder,
        };
        let namespace = json!({"metadata": {"name": world.namespace}});
        world.create_cluster_wide("/api/v1/namespaces", &namespace);
        // Until it is there, pods are refused.
        world.wait_for(Kind::ServiceAccount, "default");
        world
    }

    /// Another namespace and repository, which an agent cannot tell from another cluster.
    pub fn another(&self) -> Self {
        Self::new(self.cluster.clone())
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Writes the files, commits all that has changed, and returns the commit's id.
    pub fn commit(&self, files: &[&Manifest]) -> String {
        for file in files {
            self.repo.write(&file.path, &file.yaml());
        }
        self.repo.commit()
    }

    /// Deletes the files. The next commit has that.
    pub fn remove(&self, files: &[&Manifest]) {
        for file in files {
            self.repo.git(&["rm", "--quiet", &file.path]);
        }
    }

    /// As `commit`, with the trailer that gets a removal past the guard.
    pub fn commit_with_consent(&self, files: &[&Manifest]) -> String {
        for file in files {
            self.repo.write(&file.path, &file.yaml());
        }
        self.repo.git(&["add", "--all"]);
        let message = "Go\n\nStackpull-Prune: yes";
        self.repo.git(&["commit", "--message", message]);
        self.repo.head()
    }

    /// Whether it exists, and is not being deleted.
    #[track_caller]
    pub fn has(&self, kind: Kind, name: &str) -> bool {
        let found = self.get(kind, name);
        found.is_some_and(|object| object["metadata"]["deletionTimestamp"].is_null())
    }

    #[track_caller]
    pub fn wait_until_gone(&self, kind: Kind, name: &str) {
        let what = format!("{kind:?} {name} is gone");
        eventually(&what, || self.get(kind, name).is_none());
    }

    #[track_caller]
    pub fn get(&self, kind: Kind, name: &str) -> Option<Value> {
        self.api.get(&self.path(kind, name))
    }

    #[track_caller]
    pub fn wait_for(&self, kind: Kind, name: &str) -> Value {
        eventually_some(&format!("{kind:?} {name} exists"), || self.get(kind, name))
    }

    #[track_caller]
    pub fn list(&self, kind: Kind) -> Vec<Value> {
        let list = self.api.get(&kind.path(&self.namespace)).unwrap();
        items(&list["items"]).to_vec()
    }

    pub fn names(&self, kind: Kind) -> Vec<String> {
        let objects = self.list(kind);
        objects.iter().map(|object| name(object).into()).collect()
    }

    #[track_caller]
    pub fn create(&self, kind: Kind, object: &Value) -> Value {
        self.api.create(&kind.path(&self.namespace), object)
    }

    /// A merge patch, or a JSON patch if it is a list, under the name of a field manager.
    #[track_caller]
    pub fn patch_as(&self, manager: &str, kind: Kind, name: &str, patch: Value) -> Value {
        let path = format!("{}?fieldManager={manager}", self.path(kind, name));
        self.api.send("PATCH", &path, &patch).unwrap()
    }

    #[track_caller]
    pub fn delete(&self, kind: Kind, name: &str) {
        let path = self.path(kind, name);
        self.api.send("DELETE", &path, &Value::Null).unwrap();
    }

    /// Runs kubectl in the test's namespace. The arguments are split at spaces.
    #[track_caller]
    pub fn kubectl(&self, arguments: &str) -> String {
        let mut all = vec!["--namespace", &self.namespace];
        all.extend(arguments.split(' '));
        self.cluster.kubectl(&all)
    }

    /// Returns the new object's path. The object goes when the test ends.
    #[track_caller]
    pub fn create_cluster_wide(&self, collection: &str, object: &Value) -> String {
        let path = format!(
            "{collection}/{}",
            name(&self.api.create(collection, object))
        );
        self.delete_afterwards(&path);
        path
    }

    pub fn delete_afterwards(&self, path: &str) {
        self.leftovers.borrow_mut().push(path.into());
    }

    pub fn path(&self, kind: Kind, name: &str) -> String {
        format!("{}/{name}", kind.path(&self.namespace))
    }

    pub(super) fn agent_log(&self, number: usize) -> PathBuf {
        self.folder().join(format!("agent-{number}.log"))
    }

    /// It must not panic: that would abort a test that is already failing.
    fn print_evidence(&self) {
        for number in 1..=self.agents_started.get() {
            let log = std::fs::read_to_string(self.agent_log(number)).unwrap_or_default();
            let lines: Vec<_> = log.lines().collect();
            let tail = lines[lines.len().saturating_sub(80)..].join("\n");
            eprintln!("\n--- log of agent {number}\n{tail}");
        }
        eprintln!("\n--- objects in {}", self.namespace);
        use Kind::*;
        let routes = [HttpRoute, Ingress, RouteGroup];
        let workloads = [StackSet, Stack, Deployment, Autoscaler, Pod];
        for kind in [&workloads[..], &routes, &[Service, ConfigMap, Secret]].concat() {
            let path = kind.path(&self.namespace);
            let list = self
                .api
                .send("GET", &path, &Value::Null)
                .unwrap_or_default();
            for object in items(&list["items"]) {
                let detail = match kind {
                    StackSet | Stack | Deployment => object["status"].to_string(),
                    Pod => object["status"]["containerStatuses"][0]["state"].to_string(),
                    ConfigMap | Secret => String::new(),
                    _ => object["spec"].to_string(),
                };
                eprintln!("{kind:?} {} {detail}", name(object));
            }
        }
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.print_evidence();
        }
        for path in self.leftovers.borrow().iter().rev() {
            let _ = self.api.send("DELETE", path, &Value::Null);
        }
    }
}
