//! Other people's programs that look at the agent: Prometheus and Chromium.

use std::fs::File;
use std::io::Write as _;
use std::net::TcpListener;
use std::os::unix::fs::MetadataExt as _;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use crate::support::*;

/// Where there is none, the test is to end; this says so.
pub fn find(program: &str, package: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap();
    let found = std::env::split_paths(&path)
        .map(|folder| folder.join(program))
        .find(|path| path.is_file());
    if found.is_none() {
        let reason = format!("it needs {program} (Debian: {package})");
        assert!(std::env::var("CI").as_deref() != Ok("true"), "{reason}");
        let test = std::thread::current().name().unwrap_or("a test").to_owned();
        let _ = writeln!(std::io::stderr(), "SKIPPED {test}: {reason}");
    }
    found
}

/// A program that listens on a loopback port of its own choice.
pub struct Server {
    child: Child,
    pub address: String,
}

impl Server {
    /// Its log has the port after `phrase`.
    pub fn start(command: &mut Command, log: &Path, phrase: &str) -> Self {
        let file = File::create(log).unwrap();
        let child = command
            .stdin(Stdio::null())
            .stdout(file.try_clone().unwrap())
            .stderr(file)
            .spawn();
        let mut server = Self {
            child: child.unwrap(),
            address: String::new(),
        };
        let port = eventually_some("it listens", || {
            let log = std::fs::read_to_string(log).unwrap();
            assert_eq!(server.child.try_wait().unwrap(), None, "{log}");
            let mut rests = log.split(phrase).skip(1);
            rests.find_map(|rest| {
                rest.split_once(|c: char| !c.is_ascii_digit())?
                    .0
                    .parse::<u16>()
                    .ok()
                    .filter(|port| *port > 0)
            })
        });
        server.address = format!("127.0.0.1:{port}");
        server
    }

    /// None unless it answers with JSON.
    pub fn call(&self, method: &str, path: &str, body: Option<Value>) -> Option<Value> {
        #[expect(deprecated, reason = "it is the provider that the agent is built with")]
        drop(rustls::crypto::ring::default_provider().install_default());
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .ok()?;
        runtime.block_on(async {
            let client = reqwest::Client::builder()
                .no_proxy()
                .tls_certs_only([])
                .timeout(std::time::Duration::from_secs(120));
            let request = client.build().ok()?.request(
                method.parse().ok()?,
                format!("http://{}{path}", self.address),
            );
            let request = body
                .iter()
                .fold(request, |request, body| request.json(body));
            request.send().await.ok()?.json().await.ok()
        })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Headless Chromium, driven over WebDriver.
pub struct Browser {
    driver: Server,
    session: String,
}

impl Browser {
    pub fn start(folder: &Path) -> Option<Self> {
        let mut command = Command::new(find("chromedriver", "chromium-driver")?);
        // Given port 0, it takes one that is free for IPv6, and quits if that is taken for IPv4. So it
        // gets one from below the range that the kernel hands out.
        let random =
            std::iter::repeat_with(|| 20_000 + (getrandom::u32().unwrap() % 10_000) as u16);
        let port = (random.take(100)).find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok());
        let driver = Server::start(
            command.arg(format!("--port={}", port.unwrap())),
            &folder.join("chromedriver.log"),
            "successfully on port ",
        );
        let mut flags = vec![
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--disable-dev-shm-usage",
            "--window-size=1040,900",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            // With a pipe, Chromium ends when its driver does.
            "--remote-debugging-pipe",
        ];
        if folder.metadata().unwrap().uid() == 0 {
            flags.push("--no-sandbox");
        }
        let wishes =
            json!({"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "ALL"}});
        let answer = driver
            .call(
                "POST",
                "/session",
                Some(json!({"capabilities": {"alwaysMatch": wishes}})),
            )
            .unwrap();
        let id = answer["value"]["sessionId"]
            .as_str()
            .unwrap_or_else(|| panic!("{answer}"));
        Some(Self {
            session: format!("/session/{id}"),
            driver,
        })
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: Value) -> Value {
        let mut answer = self
            .driver
            .call("POST", &format!("{}{path}", self.session), Some(body))
            .unwrap();
        assert!(answer["value"]["error"].is_null(), "{answer}");
        answer["value"].take()
    }

    pub fn open(&self, url: &str) {
        self.post("/url", json!({"url": url}));
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        self.post(
            "/execute/sync",
            json!({"script": format!("return {expression}"), "args": []}),
        )
    }

    /// What can be seen of each element that matches.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let all = format!(
            "[...document.querySelectorAll({selector:?})].filter(e => e.checkVisibility()).map(e => e.innerText)"
        );
        serde_json::from_value(self.evaluate(&all)).unwrap()
    }

    pub fn type_into(&self, selector: &str, keys: &str) {
        let found = self.post(
            "/element",
            json!({"using": "css selector", "value": selector}),
        );
        let id = text(found.as_object().unwrap().values().next().unwrap());
        self.post(&format!("/element/{id}/value"), json!({"text": keys}));
    }

    /// Into the folder SCREENSHOTS, if that is set.
    pub fn screenshot(&self, name: &str) {
        if let Some(folder) = std::env::var_os("SCREENSHOTS") {
            let height = self.evaluate("Math.min(document.body.offsetHeight, 1200)");
            let clip = json!({"x": 0, "y": 0, "width": self.evaluate("document.documentElement.clientWidth"), "height": height, "scale": 1});
            let shot = self.post("/goog/cdp/execute", json!({"cmd": "Page.captureScreenshot", "params": {"clip": clip, "captureBeyondViewport": true}}));
            let png = data_encoding::BASE64
                .decode(text(&shot["data"]).as_bytes())
                .unwrap();
            std::fs::write(Path::new(&folder).join(name), png).unwrap();
        }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        self.driver.call("DELETE", &self.session, None);
    }
}
