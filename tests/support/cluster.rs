//! The clusters that tests run on. The user's own kubeconfig is never read.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, OnceLock};

use serde_json::Value;

use super::{CHECKOUT, STACKPULL, output_of};

/// What scripts/control-plane ends with when its programs have not been fetched.
const UNAVAILABLE: i32 = 69;
/// The one reason that never counts as a skip.
const FAILED: &str = "the control plane did not start; its error is above";

pub struct Cluster {
    pub kubeconfig: PathBuf,
    pub audit_log: Option<PathBuf>,
    /// As NAMESPACE/NAME.
    pub gateway: String,
    pub node: Option<Node>,
    /// The control plane stops when this child's input closes, also if we are killed.
    control_plane: Option<Child>,
}

pub struct Node {
    /// Where the Gateway takes plain HTTP, as HOST:PORT.
    pub address: String,
    /// An image with busybox in it.
    pub image: String,
}

type Found = Result<Arc<Cluster>, &'static str>;

impl Cluster {
    pub fn shared_control_plane() -> Option<Arc<Self>> {
        static SHARED: OnceLock<Found> = OnceLock::new();
        or_skip(SHARED.get_or_init(|| Self::start(&["--stackpull", STACKPULL])))
    }

    /// A control plane for one test alone, without stackpull's CRDs.
    pub fn bare_control_plane() -> Option<Arc<Self>> {
        or_skip(&Self::start(&[]))
    }

    pub fn real_node() -> Option<Arc<Self>> {
        static SHARED: OnceLock<Found> = OnceLock::new();
        or_skip(SHARED.get_or_init(Self::named_by_environment))
    }

    fn start(arguments: &[&str]) -> Found {
        let mut child = Command::new(Path::new(CHECKOUT).join("scripts/control-plane"))
            .args(arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .map_err(|_| "scripts/control-plane did not start")?;
        let mut folder = String::new();
        let output = child.stdout.as_mut().unwrap();
        BufReader::new(output).read_line(&mut folder).unwrap();
        if folder.is_empty() {
            return match child.wait().unwrap().code() {
                Some(UNAVAILABLE) => Err("it needs a control plane: run `make test`"),
                Some(127) => Err("it needs python3"),
                _ => Err(FAILED),
            };
        }
        let folder = Path::new(folder.trim_end());
        Ok(Arc::new(Self {
            kubeconfig: folder.join("admin.kubeconfig"),
            audit_log: Some(folder.join("audit.log")),
            gateway: "gateways/public".into(),
            node: None,
            control_plane: Some(child),
        }))
    }

    fn named_by_environment() -> Found {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let required = |name| variable(name).ok_or("it needs a real node: run `make e2e`");
        let cluster = Self {
            kubeconfig: required("E2E_KUBECONFIG")?.into(),
            audit_log: variable("E2E_AUDIT_LOG").map(PathBuf::from),
            gateway: required("E2E_GATEWAY")?,
            node: Some(Node {
                address: required("E2E_ADDRESS")?,
                image: variable("E2E_IMAGE").unwrap_or("busybox:1.37".into()),
            }),
            control_plane: None,
        };
        cluster.install_crds();
        Ok(Arc::new(cluster))
    }

    /// Kills the API server and starts it again. Only for a control plane of the test's own.
    pub fn restart_api_server(&self) {
        let mut input = self.control_plane.as_ref().unwrap().stdin.as_ref().unwrap();
        input.write_all(b"restart\n").unwrap();
    }

    pub fn install_crds(&self) {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, output_of(Command::new(STACKPULL).arg("crds"))).unwrap();
        let file = file.path().to_str().unwrap();
        self.kubectl(&["apply", "--server-side", "-f", file]);
        super::eventually("the CRDs are established", || {
            let status = r#"jsonpath={..conditions[?(@.type=="Established")].status}"#;
            let found = self.kubectl(&["get", "-f", file, "-o", status]);
            found == "True True"
        });
    }

    #[track_caller]
    pub fn kubectl(&self, arguments: &[&str]) -> String {
        let pinned = Path::new(CHECKOUT).join(".tools/env/bin/kubectl");
        let program = pinned.exists().then_some(pinned);
        let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("kubecache");
        let cache = match self.control_plane {
            Some(_) => self.kubeconfig.with_file_name("kubecache"),
            None => cache,
        };
        output_of(
            Command::new(program.unwrap_or("kubectl".into()))
                .env("KUBECONFIG", &self.kubeconfig)
                .env("KUBECACHEDIR", cache)
                .env("KUBERC", "off")
                .args(arguments),
        )
    }

    /// A kubeconfig for this cluster alone, with another user's token.
    pub fn kubeconfig_with(&self, token: &str) -> String {
        let file = kube::config::Kubeconfig::read_from(&self.kubeconfig).unwrap();
        let current = |named: &&kube::config::NamedContext| {
            Some(&named.name) == file.current_context.as_ref()
        };
        let context = file.contexts.iter().find(current).unwrap();
        let wanted = &context.context.as_ref().unwrap().cluster;
        let cluster = file.clusters.iter().find(|named| &named.name == wanted);
        let config: Value = serde_json::json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": wanted, "user": "agent"}}],
            "clusters": [cluster.unwrap()],
            "users": [{"name": "agent", "user": {"token": token}}],
        });
        config.to_string()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if let Some(child) = &mut self.control_plane {
            let _ = child.wait(); // Which closes its input first.
        }
    }
}

fn or_skip(found: &Found) -> Option<Arc<Cluster>> {
    if let Err(reason) = found {
        assert!(*reason != FAILED, "this test cannot run: {reason}");
        super::skip(reason);
    }
    found.clone().ok()
}
