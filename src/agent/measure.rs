//! Takes one measurement: an instant query of Prometheus, or a request to a stack's Service.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use reqwest::header::HeaderMap;
use reqwest::{Client, ClientBuilder, Url, redirect};
use serde_json::Value;

use crate::model::{items, text};
use crate::plan::base::{Question, Reading};
use crate::source::{self, CaFile, KeptClient, Network, Proxy};

const DEADLINE: Duration = Duration::from_secs(10);
const MOST_BYTES: usize = 1 << 20;
/// Of a server's own words, which end up in a status.
const LONGEST_EXCUSE: usize = 200;

/// Not `Debug`: the URL may hold a password.
#[derive(Clone)]
pub struct Prometheus {
    pub url: Url,
    /// Read for each query, because tokens rotate.
    pub token_file: Option<PathBuf>,
    network: Network,
    pub headers: HeaderMap,
    secure: Arc<KeptClient<Client>>,
}

impl Prometheus {
    pub fn at(url: Url, ca_file: Option<&Path>) -> Self {
        Self {
            url,
            token_file: None,
            network: Network {
                ca_file: CaFile::of("--prometheus-ca-file", ca_file),
                proxy: Proxy::FromEnvironment,
                hosts: None,
            },
            headers: HeaderMap::new(),
            secure: Arc::default(),
        }
    }

    fn client(&self) -> Result<Client, String> {
        if self.url.scheme() != "https" {
            return plain();
        }
        let client = self.secure.get(&self.network, |it| limited(it).build());
        client.map_err(|it| it.to_string())
    }
}

/// A redirect would let a stack's pods send the agent, and its token, to any other address.
fn limited(builder: ClientBuilder) -> ClientBuilder {
    builder.redirect(redirect::Policy::none()).timeout(DEADLINE)
}

/// It trusts no certificate, so it works where the system has none. Each request gets a new
/// connection, and so perhaps another pod.
static PLAIN: LazyLock<reqwest::Result<Client>> = LazyLock::new(|| {
    limited(Client::builder())
        .user_agent(concat!("stackpull/", env!("CARGO_PKG_VERSION")))
        .tls_backend_rustls()
        .tls_certs_only([])
        .no_proxy()
        .pool_max_idle_per_host(0)
        .build()
});

fn plain() -> Result<Client, String> {
    (PLAIN.as_ref().cloned()).map_err(|error| format!("cannot make requests: {error}"))
}

pub async fn take(question: &Question, prometheus: Option<&Prometheus>) -> Reading {
    match question {
        Question::Prometheus(query) => {
            let prometheus = prometheus.ok_or("the agent has no --prometheus-url")?;
            ask(prometheus, query).await
        }
        Question::Http { address, path } => {
            let mut url =
                Url::parse(&format!("http://{address}")).map_err(|error| error.to_string())?;
            let (path, query) = path
                .split_once('?')
                .map_or((path.as_str(), None), |(path, query)| (path, Some(query)));
            url.set_path(path);
            url.set_query(query);
            let answer = plain()?.get(url).send().await;
            let answer = answer.map_err(|error| unreachable("its Service", error))?;
            Ok(vec![answer.status().as_u16().into()])
        }
    }
}

async fn ask(prometheus: &Prometheus, query: &str) -> Reading {
    let mut url = prometheus.url.clone();
    let root = prometheus.url.path().trim_end_matches('/');
    url.set_path(&format!("{root}/api/v1/query"));
    url.query_pairs_mut().append_pair("query", query);
    let mut request = prometheus
        .client()?
        .get(url)
        .headers(prometheus.headers.clone());
    if let Some(file) = &prometheus.token_file {
        let token = std::fs::read_to_string(file)
            .map_err(|error| format!("cannot read --prometheus-token-file: {error}"))?;
        request = request.bearer_auth(token.trim());
    }
    let failed = |error| match unreachable("Prometheus", error) {
        why if why.contains("certificate") => why + "; give its CA in --prometheus-ca-file",
        why => why,
    };
    let mut answer = request.send().await.map_err(failed)?;
    let mut body = Vec::new();
    while let Some(chunk) = answer.chunk().await.map_err(failed)? {
        body.extend_from_slice(&chunk);
        if body.len() > MOST_BYTES {
            return Err(
                "the query returned more than 1 MiB; aggregate it, as with sum or max".into(),
            );
        }
    }
    let body: Value = serde_json::from_slice(&body).unwrap_or_default();
    if body["status"] != "success" {
        let excuse: String = text(&body["error"]).chars().take(LONGEST_EXCUSE).collect();
        let status = answer.status().as_u16();
        let remedy = match status {
            401 | 403 => "; check the tenant in --prometheus-header, and --prometheus-token-file",
            _ => "",
        };
        return Err(format!("Prometheus answered {status} {excuse}")
            .trim_end()
            .to_owned()
            + remedy);
    }
    if let Some(why) = doubt(&body) {
        return Err(why);
    }
    values(&body["data"])
}

/// Why a successful answer may lack the very series that would fail the check. Thanos tells of a
/// store that is down with a warning, and VictoriaMetrics with `isPartial`.
fn doubt(body: &Value) -> Option<String> {
    // Servers from before the field `infos` list their hints on style as warnings.
    let is_warning = |warning: &&Value| !text(warning).starts_with("PromQL info:");
    if let Some(warning) = items(&body["warnings"]).iter().find(is_warning) {
        let excuse: String = text(warning).chars().take(LONGEST_EXCUSE).collect();
        return Some(format!("Prometheus warned: {excuse}"));
    }
    (body["isPartial"] == true)
        .then(|| "Prometheus answered from part of its data (isPartial)".into())
}

fn values(data: &Value) -> Reading {
    // A native histogram has no one value.
    let number = |sample: &Value| {
        text(&sample[1])
            .parse::<f64>()
            .map_err(|_| "the query returned something other than numbers".to_owned())
    };
    match text(&data["resultType"]) {
        "scalar" => Ok(vec![number(&data["result"])?]),
        "vector" => items(&data["result"])
            .iter()
            .map(|series| number(&series["value"]))
            .collect(),
        _ => Err("the query returned neither an instant vector nor a scalar".into()),
    }
}

/// Without the URL.
fn unreachable(whom: &str, error: reqwest::Error) -> String {
    if error.is_timeout() {
        return format!("{whom} did not answer within {} s", DEADLINE.as_secs());
    }
    format!(
        "cannot reach {whom}: {}",
        Proxy::FromEnvironment.scrub(source::describe(error))
    )
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::{SocketAddr, TcpListener};
    use std::thread::JoinHandle;

    use super::*;

    /// Answers one request, and returns its head.
    fn serve(head: &str, body: &str) -> (SocketAddr, JoinHandle<String>) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let answer = format!(
            "HTTP/1.1 {head}\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        );
        let address = listener.local_addr().unwrap();
        let server = std::thread::spawn(move || {
            let (mut stream, _) = listener.accept().unwrap();
            let lines = BufReader::new(&stream).lines().map(Result::unwrap);
            let head = Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n");
            stream.write_all(answer.as_bytes()).unwrap();
            head
        });
        (address, server)
    }

    fn now(question: Question, prometheus: Option<&Prometheus>) -> Reading {
        crate::cluster::runtime::choose_cryptography();
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build();
        runtime.unwrap().block_on(take(&question, prometheus))
    }

    #[test]
    fn neither_a_path_nor_a_redirect_leads_to_another_address() {
        let elsewhere = TcpListener::bind("127.0.0.1:0").unwrap();
        elsewhere.set_nonblocking(true).unwrap();
        let other = elsewhere.local_addr().unwrap();
        for path in [format!("//{other}/a?b=c"), format!("/@{other}/")] {
            let (address, server) = serve(&format!("302 Found\r\nLocation: http://{other}/"), "");
            assert_eq!(
                now(
                    Question::Http {
                        address,
                        path: path.clone()
                    },
                    None
                ),
                Ok(vec![302.0])
            );
            assert!(server.join().unwrap().starts_with(&format!("GET {path} ")));
        }
        assert!(elsewhere.accept().is_err());
    }

    #[test]
    fn a_query_stays_one_parameter_and_carries_the_token() {
        let token = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&token, "t0ken\n").unwrap();
        let (address, server) = serve(
            "200 OK",
            r#"{"status":"success","data":{"resultType":"vector","result":[{"value":[1,"0.5"]},{"value":[1,"+Inf"]}]}}"#,
        );
        let url = format!("http://{address}/prefix/").parse().unwrap();
        let prometheus = Prometheus {
            token_file: Some(token.path().into()),
            ..Prometheus::at(url, None)
        };

        let reading = now(
            Question::Prometheus("a+b&time=0#".into()),
            Some(&prometheus),
        );

        assert_eq!(reading, Ok(vec![0.5, f64::INFINITY]));
        let head = server.join().unwrap();
        assert!(
            head.starts_with("GET /prefix/api/v1/query?query=a%2Bb%26time%3D0%23 "),
            "{head}"
        );
        assert!(head.contains("Bearer t0ken"), "{head}");
    }

    /// As Mimir behind a private CA.
    #[test]
    fn a_query_carries_the_tenant_and_trusts_the_ca_file_as_it_is_now() {
        use crate::source::tests::server::{Server, response};
        use crate::source::tests::{Repo, have};
        if !have(&["openssl"]) {
            return;
        }
        let (repo, folder) = (Repo::new(), tempfile::tempdir().unwrap());
        let [ca_file, right] = ["ca.pem", "right.pem"].map(|it| folder.path().join(it));
        let server = Server::behind_tls(&repo, "IP:127.0.0.1", &right);
        server.intercept(|request| {
            let one = r#"{"status":"success","data":{"resultType":"scalar","result":[1,"1"]}}"#;
            Some(match request.header("x-scope-orgid") {
                Some("a|b") => response(200, "", one),
                _ => response(401, "", "no org id"),
            })
        });
        let mut prometheus = Prometheus::at(server.url.parse().unwrap(), Some(&ca_file));
        let ask = |it: &Prometheus| now(Question::Prometheus("1".into()), Some(it));

        assert!(
            ask(&prometheus)
                .unwrap_err()
                .contains("--prometheus-ca-file")
        );
        Server::behind_tls(&repo, "IP:127.0.0.1", &ca_file);
        let refusal = ask(&prometheus).unwrap_err();
        assert!(
            refusal.contains("its certificate is refused")
                && refusal.ends_with("--prometheus-ca-file")
        );
        std::fs::copy(right, ca_file).unwrap();
        assert!(
            ask(&prometheus)
                .unwrap_err()
                .starts_with("Prometheus answered 401; check the tenant in --prometheus-header")
        );
        (prometheus.headers).insert("X-Scope-OrgID", "a|b".parse().unwrap());
        assert_eq!(ask(&prometheus), Ok(vec![1.0]));
    }

    #[test]
    fn an_info_among_the_warnings_is_no_warning_and_hides_none() {
        let info = "PromQL info: metric might not be a counter";
        assert_eq!(doubt(&serde_json::json!({"warnings": [info]})), None);
        assert_eq!(
            doubt(&serde_json::json!({"warnings": [info, "no store"]})),
            Some("Prometheus warned: no store".into())
        );
    }

    #[test]
    fn what_is_no_number_is_explained_without_the_password() {
        for (head, body, why) in [
            (
                "400 Bad",
                r#"{"status":"error","error":"parse error"}"#,
                "Prometheus answered 400 parse error",
            ),
            ("502 Bad", "<html>", "Prometheus answered 502"),
            (
                "200 OK",
                r#"{"status":"success","data":{"resultType":"matrix"}}"#,
                "the query returned neither an instant vector nor a scalar",
            ),
            (
                "garbage",
                "",
                "cannot reach Prometheus: invalid HTTP status-code parsed",
            ),
        ] {
            let (address, _server) = serve(head, body);
            let url = format!("http://user:hunter2@{address}").parse().unwrap();
            let reading = now(
                Question::Prometheus("up".into()),
                Some(&Prometheus::at(url, None)),
            );
            assert_eq!(reading, Err(why.into()));
        }
    }
}
