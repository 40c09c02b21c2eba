//! `git http-backend` on loopback, plain or behind TLS, and a cache to fetch into.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, mpsc};

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::*;

pub struct Server {
    pub url: String,
    pub state: Arc<State>,
    pub cache: TempDir,
}

type Handler = Box<dyn Fn(&Request) -> Option<String> + Send>;

#[derive(Default)]
pub struct State {
    /// A fetch that only compares the tip asks for none.
    pub packs: AtomicUsize,
    /// Of Git's answers.
    pub bytes: AtomicUsize,
    pub has_only_the_old_protocol: AtomicBool,
    pub requests: AtomicUsize,
    pub connections: AtomicUsize,
    /// Over plain HTTP, a connection stays open after an answer of Git's.
    pub keeps_alive: AtomicBool,
    /// The `user:password` that it wants.
    pub login: Mutex<Option<String>>,
    /// Each `user:password` that it was given.
    pub attempts: Mutex<Vec<String>>,
    /// May answer a request in place of Git.
    pub handler: Mutex<Option<Handler>>,
    /// Takes the next connection, unread.
    pub stall: Mutex<Option<mpsc::Sender<TcpStream>>>,
}

impl Server {
    pub fn of(repo: &Repo) -> Self {
        Self::start(repo, None)
    }

    /// With a certificate for `names` from a new CA, whose own is written to `ca_file`.
    pub fn behind_tls(repo: &Repo, names: &str, ca_file: &Path) -> Self {
        let folder = TempDir::new().unwrap();
        let request = |rest: String| {
            let common = "req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256";
            let arguments = Vec::from_iter(common.split(' ').chain(rest.split(' ')));
            run(folder.path(), "openssl", &arguments);
        };
        let name = folder.path().file_name().unwrap().display();
        request(format!("-subj /CN=ca{name} -keyout ca.key -out ca.pem"));
        request(format!(
            "-subj /CN=git -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key \
             -addext subjectAltName={names} -addext basicConstraints=CA:FALSE"
        ));
        Self::with_certificate(repo, folder.path(), "ca.pem", ca_file)
    }

    /// With the certificate that `openssl req -x509` makes by default, which is its own CA.
    pub fn self_signed(repo: &Repo, ca_file: &Path) -> Self {
        let folder = TempDir::new().unwrap();
        let request = "req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 \
            -subj /CN=localhost -keyout key.pem -out cert.pem";
        run(
            folder.path(),
            "openssl",
            &Vec::from_iter(request.split(' ')),
        );
        Self::with_certificate(repo, folder.path(), "cert.pem", ca_file)
    }

    fn with_certificate(repo: &Repo, folder: &Path, trusted: &str, ca_file: &Path) -> Self {
        let file = |name| folder.join(name);
        fs::copy(file(trusted), ca_file).unwrap();
        #[allow(
            deprecated,
            reason = "the other provider is a second large C library to build"
        )]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(
                vec![CertificateDer::from_pem_file(file("cert.pem")).unwrap()],
                PrivateKeyDer::from_pem_file(file("key.pem")).unwrap(),
            );
        Self::start(repo, Some(Arc::new(config.unwrap())))
    }

    fn start(repo: &Repo, tls: Option<Arc<ServerConfig>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}{PATH}", listener.local_addr().unwrap());
        let (root, state) = (repo.path(""), Arc::<State>::default());
        let shared = state.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                shared.connections.fetch_add(1, Ordering::SeqCst);
                let stall = shared.stall.lock().unwrap().take();
                if let Some(stall) = stall {
                    stall.send(stream).unwrap();
                } else if let Some(config) = &tls {
                    let session = ServerConnection::new(config.clone()).unwrap();
                    let mut stream = StreamOwned::new(session, stream);
                    serve(&root, &mut stream, &shared);
                    stream.conn.send_close_notify();
                    let _ = stream.flush();
                } else {
                    while serve(&root, &mut stream, &shared) == Some(true) {}
                }
            }
        });
        Self {
            url,
            state,
            cache: TempDir::new().unwrap(),
        }
    }

    pub fn remote(&self, reference: Option<&str>) -> Remote {
        open(&self.url, reference, self.cache.path())
    }

    pub fn wants(&self, login: &str) {
        *self.state.login.lock().unwrap() = Some(login.into());
    }

    pub fn intercept(&self, handler: impl Fn(&Request) -> Option<String> + Send + 'static) {
        *self.state.handler.lock().unwrap() = Some(Box::new(handler));
    }

    pub fn git_dir(&self) -> PathBuf {
        let entries = fs::read_dir(self.cache.path()).unwrap();
        let mut paths = entries.map(|entry| entry.unwrap().path());
        paths.find(|path| path.is_dir()).unwrap()
    }

    pub fn packs(&self) -> Vec<PathBuf> {
        let files = fs::read_dir(self.git_dir().join("objects/pack")).unwrap();
        let files = files.map(|entry| entry.unwrap().path());
        files
            .filter(|path| path.extension().is_some_and(|found| found == "pack"))
            .collect()
    }
}

const PATH: &str = "/acme/deploy.git";

pub struct Request {
    pub method: String,
    pub target: String,
    headers: Vec<String>,
    pub body: Vec<u8>,
}

impl Request {
    pub fn read(stream: impl Read) -> Option<Self> {
        let mut input = BufReader::new(stream);
        let lines = (&mut input).lines().map_while(Result::ok);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let (method, target) = head.first()?.strip_suffix(" HTTP/1.1")?.split_once(' ')?;
        let mut request = Self {
            method: method.into(),
            target: target.into(),
            headers: head[1..].to_vec(),
            body: Vec::new(),
        };
        let length = request.header("content-length");
        request.body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
        input.read_exact(&mut request.body).ok()?;
        Some(request)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let mut pairs = self.headers.iter().filter_map(|line| line.split_once(": "));
        Some(pairs.find(|(key, _)| key.eq_ignore_ascii_case(name))?.1)
    }

    pub fn login(&self, header: &str) -> Option<String> {
        let encoded = self.header(header)?.strip_prefix("Basic ")?;
        String::from_utf8(BASE64_STANDARD.decode(encoded.as_bytes()).ok()?).ok()
    }
}

/// Each of `headers` ends with CRLF.
pub fn response(status: u16, headers: &str, body: &str) -> String {
    let length = body.len();
    format!(
        "HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Length: {length}\r\n{headers}\r\n{body}"
    )
}

/// Returns whether the connection stays open.
fn serve(root: &Path, stream: &mut (impl Read + Write), state: &State) -> Option<bool> {
    let request = Request::read(&mut *stream)?;
    state.requests.fetch_add(1, Ordering::SeqCst);
    let mut stays_open = false;
    let (given, wanted) = (
        request.login("authorization"),
        state.login.lock().unwrap().clone(),
    );
    state.attempts.lock().unwrap().extend(given.clone());
    let answer = match state
        .handler
        .lock()
        .unwrap()
        .as_ref()
        .and_then(|handle| handle(&request))
    {
        Some(answer) => answer.into_bytes(),
        None if wanted.is_some() && given != wanted => {
            response(401, "WWW-Authenticate: Basic realm=\"git\"\r\n", "").into_bytes()
        }
        None => {
            let wants = request.body.windows(5).any(|it| it == b"want ");
            state.packs.fetch_add(wants.into(), Ordering::SeqCst);
            let is_old = state.has_only_the_old_protocol.load(Ordering::SeqCst);
            stays_open = state.keeps_alive.load(Ordering::SeqCst);
            let protocol = request.header("git-protocol").filter(|_| !is_old);
            let answer = backend(root, &request, protocol.unwrap_or_default(), stays_open)?;
            state.bytes.fetch_add(answer.len(), Ordering::SeqCst);
            answer
        }
    };
    stream.write_all(&answer).ok().map(|()| stays_open)
}

fn backend(root: &Path, request: &Request, protocol: &str, stays_open: bool) -> Option<Vec<u8>> {
    let target = request.target.replace(PATH, "/.git");
    let (path, query) = target.split_once('?').unwrap_or((&target, ""));
    let mut backend = git_in(root)
        .arg("http-backend")
        .env("GIT_PROJECT_ROOT", root)
        .envs([
            ("GIT_HTTP_EXPORT_ALL", "1"),
            ("REQUEST_METHOD", &request.method),
            ("GIT_PROTOCOL", protocol),
            ("PATH_INFO", path),
            ("QUERY_STRING", query),
            ("CONTENT_TYPE", "application/x-git-upload-pack-request"),
        ])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .ok()?;
    let _ = backend.stdin.take()?.write_all(&request.body);
    let answer = backend.wait_with_output().ok()?.stdout;
    let status = if answer.starts_with(b"Status: 404") {
        404
    } else {
        200
    };
    let length = answer.len() - answer.windows(4).position(|four| four == b"\r\n\r\n")? - 4;
    let connection = if stays_open { "keep-alive" } else { "close" };
    let head =
        format!("HTTP/1.1 {status} -\r\nConnection: {connection}\r\nContent-Length: {length}\r\n");
    Some([head.as_bytes(), &answer].concat())
}
