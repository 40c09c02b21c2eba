//! Finds the API server, and keeps the credentials for it current.

use std::sync::Arc;

use http::header::{AUTHORIZATION, CONNECTION, USER_AGENT};
use http::{HeaderValue, Request, Response, StatusCode};
use jiff::Timestamp;
use kube::client::{AuthError, Body};
use kube::{Client, Config};
use tokio::sync::Mutex;
use tower::BoxError;

use super::{Api, kubeconfig};
use crate::source::{Url, root_cause};

/// Each watch is a connection, and each `--namespace` takes a dozen. The usual soft limit is 1,024.
const DESCRIPTORS: u64 = 65_536;

impl Api {
    /// From `KUBECONFIG`, or from the pod. Sends nothing yet.
    pub async fn connect() -> Result<Self, String> {
        drop(rlimit::increase_nofile_limit(DESCRIPTORS));
        let mut config = match kubeconfig::read() {
            Some((mut config, proxy_url)) => {
                let proxy = kubeconfig::proxy(&config.cluster_url, proxy_url, |name| std::env::var(name).ok());
                config.proxy_url = proxy.as_deref().map(http_proxy).transpose()?;
                config
            }
            None => Config::incluster().map_err(
                |_| "found no cluster; set KUBECONFIG to a file that kubectl accepts, or run in a pod",
            )?,
        };
        // Its retries can last minutes, by which time the plan is out of date.
        config.default_retry = false;
        let agent = concat!("stackpull/", env!("CARGO_PKG_VERSION"));
        (config.headers).push((USER_AGENT, HeaderValue::from_static(agent)));
        let namespace = config.default_namespace.clone();
        let login = Login::start(config).await;
        let login = Arc::new(login.map_err(|error| format!("cannot use the kubeconfig: {error}"))?);
        let service = tower::service_fn(move |request| login.clone().send(request));
        Ok(Self {
            client: Client::new(service, namespace),
        })
    }
}

fn http_proxy(text: &str) -> Result<http::Uri, String> {
    let url = Url::of_proxy(text);
    // `http::Uri` would take the user of `http://user:pass/word@host` for the host.
    let is_valid = url.is_http() && reqwest::Url::parse(url.with_credentials()).is_ok();
    (url.with_credentials().parse().ok().filter(|_| is_valid)).ok_or_else(|| {
        format!("cannot reach the API server through {url}; write the proxy as http://HOST:PORT, or name the API server in NO_PROXY")
    })
}

/// Does what client-go does and the library does not: it trims a token file, and after a 401 or
/// the end of a certificate it gets new credentials for the next request.
struct Login {
    config: Config,
    token_file: Option<TokenFile>,
    /// None once its credentials have been refused.
    client: Arc<Mutex<Option<Arc<Client>>>>,
}

impl Login {
    async fn start(mut config: Config) -> Result<Self, BoxError> {
        let user = &mut config.auth_info;
        let token_file = user.token_file.take().filter(|_| user.token.is_none());
        if token_file.is_some() {
            user.exec = None;
        }
        let login = Self {
            token_file: token_file.map(TokenFile::open).transpose()?,
            client: Arc::default(),
            config,
        };
        login.client().await?;
        Ok(login)
    }

    async fn client(&self) -> Result<Arc<Client>, BoxError> {
        let mut current = self.client.clone().lock_owned().await;
        let is_valid =
            |it: &&Arc<Client>| it.valid_until().is_none_or(|end| end > Timestamp::now());
        if let Some(client) = current.as_ref().filter(is_valid) {
            return Ok(client.clone());
        }
        let config = self.config.clone();
        // A plugin may take longer than the request waits. Its answer then serves the next one.
        let log_in = move || {
            let client = Client::try_from(config).map_err(discreet)?;
            Ok(current.insert(client.into()).clone())
        };
        tokio::task::spawn_blocking(log_in).await?
    }

    async fn send(self: Arc<Self>, mut request: Request<Body>) -> Result<Response<Body>, BoxError> {
        if let Some(file) = &self.token_file {
            let header = file.header().await;
            request.headers_mut().insert(AUTHORIZATION, header);
        }
        // A connection keeps the 400 kB of buffer that a list has grown, and would go on to serve a watch.
        if matches!(
            request.extensions().get(),
            Some(&("list" | "list_metadata"))
        ) {
            (request.headers_mut()).insert(CONNECTION, HeaderValue::from_static("close"));
        }
        let client = self.client().await?;
        let response = client
            .send(request)
            .await
            .map_err(|error| self.explain(error))?;
        if response.status() == StatusCode::UNAUTHORIZED {
            // All requests under way are refused together, and one new login is enough.
            let mut current = self.client.lock().await;
            current.take_if(|current| Arc::ptr_eq(current, &client));
        }
        Ok(response)
    }

    /// "Connection refused" alone would send the reader to the API server.
    fn explain(&self, error: kube::Error) -> BoxError {
        let error = discreet(error);
        let Some(proxy) = &self.config.proxy_url else {
            return error;
        };
        let proxy = Url::of_proxy(&proxy.to_string());
        format!("through the proxy {proxy}: {}", root_cause(&*error)).into()
    }
}

/// The library quotes what a plugin has printed, which may be a token.
fn discreet(error: kube::Error) -> BoxError {
    let cause = match &error {
        kube::Error::Auth(cause) => Some(cause),
        kube::Error::Service(cause) => cause.downcast_ref(),
        _ => None,
    };
    match cause {
        Some(AuthError::AuthExecRun { cmd, out }) => {
            let said = String::from_utf8_lossy(&out.stderr);
            format!("the plugin {cmd} failed ({}) {}", out.status, said.trim()).into()
        }
        Some(AuthError::AuthExecParse(_)) => {
            "the plugin printed no ExecCredential; run its command to see why".into()
        }
        _ => error.into(),
    }
}

struct TokenFile {
    path: String,
    /// It serves while the file is empty or gone, as in the middle of a rotation.
    last: Mutex<HeaderValue>,
}

impl TokenFile {
    fn open(path: String) -> Result<Self, String> {
        let last = Self::read(&path)?.into();
        Ok(Self { path, last })
    }

    async fn header(&self) -> HeaderValue {
        let mut last = self.last.lock().await;
        if let Ok(header) = Self::read(&self.path) {
            *last = header;
        }
        last.clone()
    }

    fn read(path: &str) -> Result<HeaderValue, String> {
        let text = std::fs::read_to_string(path)
            .map_err(|error| format!("cannot read the token file {path}: {error}"))?;
        let header = HeaderValue::try_from(format!("Bearer {}", text.trim())).ok();
        let mut header = (header.filter(|_| !text.trim().is_empty()))
            .ok_or_else(|| format!("{path} holds no token; write one there, on one line"))?;
        header.set_sensitive(true);
        Ok(header)
    }
}
