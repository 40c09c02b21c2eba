//! A chart repository and an OCI registry on loopback, by Helm's and the OCI's distribution specs.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::json;
use sha2::Digest as _;

const TOKEN: &str = "registry-token";

#[derive(Default)]
struct State {
    files: BTreeMap<String, Vec<u8>>,
    redirects: BTreeMap<String, String>,
    versions: BTreeMap<String, Vec<serde_json::Value>>,
    login: Option<String>,
    is_down: bool,
    is_silent: bool,
    /// Each path, with its Authorization header.
    requests: Vec<(String, String)>,
}

pub struct Registry {
    /// As `--allow-remote` takes it.
    pub host: String,
    shared: Arc<(Mutex<State>, Condvar)>,
}

pub fn archive(name: &str, files: &[(&str, &str)]) -> Vec<u8> {
    let mut tar = tar::Builder::new(flate2::write::GzEncoder::new(
        Vec::new(),
        Default::default(),
    ));
    for (path, text) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        header.set_mode(0o644);
        tar.append_data(&mut header, format!("{name}/{path}"), text.as_bytes())
            .unwrap();
    }
    tar.into_inner().unwrap().finish().unwrap()
}

pub fn chart_file(name: &str, version: &str) -> String {
    format!("apiVersion: v2\nname: {name}\nversion: {version}\n")
}

impl Registry {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let host = listener.local_addr().unwrap().to_string();
        let shared = Arc::<(Mutex<State>, Condvar)>::default();
        let state = shared.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let state = state.clone();
                std::thread::spawn(move || serve(stream, &state));
            }
        });
        Self { host, shared }
    }

    fn with<T>(&self, work: impl FnOnce(&mut State) -> T) -> T {
        let result = work(&mut self.shared.0.lock().unwrap());
        self.shared.1.notify_all();
        result
    }

    pub fn repository(&self) -> String {
        format!("http://{}/charts", self.host)
    }

    pub fn oci(&self) -> String {
        format!("oci://{}/team", self.host)
    }

    /// Under both addresses. It adds a Chart.yaml.
    pub fn publish(&self, name: &str, version: &str, files: &[(&str, &str)]) {
        let chart = chart_file(name, version);
        let bytes = archive(name, &[&[("Chart.yaml", &*chart)], files].concat());
        let digest = format!(
            "sha256:{}",
            data_encoding::HEXLOWER.encode(&sha2::Sha256::digest(&bytes))
        );
        let layer = json!({"mediaType": "application/vnd.cncf.helm.chart.content.v1.tar+gzip", "digest": digest});
        let file = format!("{name}-{version}.tgz");
        let index = self.with(|it| {
            it.versions
                .entry(name.into())
                .or_default()
                .insert(0, json!({"version": version, "urls": [file]}));
            json!({"apiVersion": "v1", "entries": it.versions})
        });
        self.put("/charts/index.yaml", index.to_string());
        self.put(&format!("/charts/{file}"), &bytes);
        self.put(&format!("/v2/team/{name}/blobs/{digest}"), &bytes);
        let tag = version.replace('+', "_");
        self.put(
            &format!("/v2/team/{name}/manifests/{tag}"),
            json!({"schemaVersion": 2, "layers": [layer]}).to_string(),
        );
    }

    pub fn put(&self, path: &str, bytes: impl AsRef<[u8]>) {
        self.with(|it| it.files.insert(path.into(), bytes.as_ref().into()));
    }

    /// Of all paths that start so. The rest of the path is kept.
    pub fn redirect(&self, start: &str, to: &str) {
        self.with(|it| it.redirects.insert(start.into(), to.into()));
    }

    /// Returns a file of Docker's format that has it.
    pub fn require_login(&self, user_and_password: &str) -> String {
        let login = BASE64_STANDARD.encode(user_and_password);
        self.with(|it| it.login = Some(format!("Basic {login}")));
        json!({"auths": {&self.host: {"auth": login}}}).to_string()
    }

    pub fn set_down(&self, is_down: bool) {
        self.with(|it| it.is_down = is_down);
    }

    /// Requests wait until it is no longer silent.
    pub fn set_silent(&self, is_silent: bool) {
        self.with(|it| it.is_silent = is_silent);
    }

    pub fn requests(&self) -> Vec<(String, String)> {
        self.with(|it| it.requests.clone())
    }
}

fn serve(mut stream: TcpStream, (state, changed): &(Mutex<State>, Condvar)) -> io::Result<()> {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let head = Vec::from_iter(lines.take_while(|it| !it.is_empty()));
    let target = head
        .first()
        .and_then(|it| it.split(' ').nth(1))
        .unwrap_or_default();
    let path = target.split('?').next().unwrap();
    let given = head
        .iter()
        .find_map(|it| it.strip_prefix("authorization: "))
        .unwrap_or_default();
    let mut state = state.lock().unwrap();
    state.requests.push((path.into(), given.into()));
    let state = changed.wait_while(state, |it| it.is_silent).unwrap();
    let is_known = state.login.as_ref().is_none_or(|it| it == given);
    let moved = state
        .redirects
        .iter()
        .find_map(|(start, to)| Some(format!("{to}{}", target.strip_prefix(start)?)));
    let (status, header, body) = match (moved, state.files.get(path)) {
        _ if state.is_down => (503, String::new(), Vec::new()),
        _ if path.starts_with("/v2/") && given != format!("Bearer {TOKEN}") => {
            let realm = format!("http://{}/token", stream.local_addr()?);
            let challenge =
                format!(r#"Bearer realm="{realm}",service="test",scope="repository:team:pull""#);
            (
                401,
                format!("WWW-Authenticate: {challenge}\r\n"),
                Vec::new(),
            )
        }
        _ if !path.starts_with("/v2/") && !is_known => (401, String::new(), Vec::new()),
        (Some(to), _) => (307, format!("Location: {to}\r\n"), Vec::new()),
        _ if target == "/token?service=test&scope=repository%3Ateam%3Apull" => (
            200,
            String::new(),
            json!({"token": TOKEN}).to_string().into(),
        ),
        (_, Some(bytes)) => (200, String::new(), bytes.clone()),
        (_, None) => (404, String::new(), Vec::new()),
    };
    drop(state);
    write!(
        stream,
        "HTTP/1.1 {status} -\r\n{header}Content-Length: {}\r\nConnection: close\r\n\r\n",
        body.len()
    )?;
    stream.write_all(&body)
}
