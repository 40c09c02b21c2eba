//! Stand-ins for Git hosts and webhooks, on loopback. Each refuses what the real one refuses.

use std::collections::{BTreeMap, VecDeque};
use std::io::{BufRead as _, BufReader, Read as _, Write as _};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use crate::support::{Value, World, text};

/// In the path of a webhook, and the token of a Git host.
pub const SECRET: &str = "s3cr3t";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Service {
    Github,
    Gitlab,
    Gitea,
    Slack,
    Webhook,
}

#[derive(Clone, Debug)]
pub struct Post {
    pub path: String,
    pub headers: BTreeMap<String, String>,
    pub raw: String,
    pub body: Value,
    pub at: Instant,
    pub code: u16,
}

#[derive(Default)]
pub struct Record {
    pub posts: Vec<Post>,
    /// Codes and headers for the next requests, whatever they are.
    pub script: VecDeque<(u16, &'static str)>,
    /// Takes requests, and answers none.
    pub hangs: bool,
    /// Takes the next request, and hangs up.
    pub loses_an_answer: bool,
    pub token: String,
    held: Vec<TcpStream>,
}

pub struct Mock {
    service: Service,
    address: String,
    record: Arc<Mutex<Record>>,
}

impl Mock {
    pub fn start(service: Service) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let record = Arc::new(Mutex::new(Record {
            token: SECRET.into(),
            ..Record::default()
        }));
        let shared = Arc::downgrade(&record);
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let Some(record) = shared.upgrade() else {
                    return;
                };
                let Some(mut post) = read(&stream) else {
                    continue;
                };
                let mut record = record.lock().unwrap();
                if record.hangs {
                    record.held.push(stream);
                } else {
                    let (code, header) = record
                        .script
                        .pop_front()
                        .unwrap_or_else(|| (judge(service, &post, &record), ""));
                    // Some servers echo the request in an error.
                    let body = match refused_change(&post, &record).filter(|_| code == 400) {
                        Some(event) => {
                            format!(r#"{{"message":"Cannot transition status via {event}"}}"#)
                        }
                        None => format!("{} {:?}", post.path, post.headers),
                    };
                    if std::mem::take(&mut record.loses_an_answer) {
                        record.posts.push(Post { code, ..post });
                        continue;
                    }
                    let length = body.len();
                    let _ = stream.write_all(format!("HTTP/1.1 {code} -\r\n{header}Connection: close\r\nContent-Length: {length}\r\n\r\n{body}").as_bytes());
                    post.code = code;
                }
                record.posts.push(post);
            }
        });
        Self {
            service,
            address,
            record,
        }
    }

    pub fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().unwrap()
    }

    pub fn url(&self) -> String {
        format!("http://{}{}", self.address, path(self.service))
    }

    pub fn url_file(&self, w: &World) -> String {
        secret_file(w, &format!("{:?}-url", self.service), &self.url())
    }

    pub fn accepted(&self) -> Vec<Post> {
        let posts = self.record().posts.clone();
        posts
            .into_iter()
            .filter(|post| (200..300).contains(&post.code))
            .collect()
    }

    /// The states that it has accepted for a commit.
    pub fn states(&self, commit: &str) -> Vec<String> {
        let posts = self.accepted().into_iter();
        let about =
            posts.filter(|post| post.path.ends_with(commit) || post.body["commit"] == commit);
        about.map(|post| text(&post.body["state"]).into()).collect()
    }
}

pub fn secret_file(w: &World, name: &str, line: &str) -> String {
    let (path, draft) = (w.folder().join(name), w.folder().join("draft"));
    std::fs::write(&draft, format!("{line}\n")).unwrap();
    std::fs::rename(draft, &path).unwrap();
    path.to_str().unwrap().into()
}

fn path(service: Service) -> String {
    match service {
        Service::Github => "/api/v3/repos/acme/deploy".into(),
        Service::Gitlab => "/api/v4/projects/acme%2Fdeploy".into(),
        Service::Gitea => "/api/v1/repos/acme/deploy".into(),
        Service::Slack | Service::Webhook => format!("/services/{SECRET}"),
    }
}

fn read(stream: &TcpStream) -> Option<Post> {
    let mut reader = BufReader::new(stream);
    let mut head = reader
        .by_ref()
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty());
    let path = head
        .next()?
        .strip_prefix("POST ")?
        .split(' ')
        .next()?
        .into();
    let header = |line: String| {
        line.split_once(": ")
            .map(|(name, value)| (name.to_lowercase(), value.into()))
    };
    let headers: BTreeMap<String, String> = head.filter_map(header).collect();
    let mut raw = String::new();
    reader
        .take(headers.get("content-length")?.parse().ok()?)
        .read_to_string(&mut raw)
        .ok()?;
    Some(Post {
        path,
        headers,
        body: serde_json::from_str(&raw).ok()?,
        raw,
        at: Instant::now(),
        code: 0,
    })
}

/// GitLab keeps a status as a job. A post changes the job of its commit, ref and name that is pending or
/// running, within the rules for jobs, and otherwise makes a new one.
fn refused_change(post: &Post, record: &Record) -> Option<&'static str> {
    let job = |it: &Post| {
        (
            it.path.clone(),
            it.body["ref"].clone(),
            it.body["name"].clone(),
        )
    };
    let mut taken = record.posts.iter().filter(|it| it.code == 201);
    let last = taken.rfind(|it| job(it) == job(post))?;
    match (text(&last.body["state"]), text(&post.body["state"])) {
        ("pending", "pending") => Some(":enqueue from :pending"),
        ("running", "pending") => Some(":enqueue from :running"),
        ("running", "running") => Some(":run from :running"),
        ("running", "skipped") => Some(":skip from :running"),
        _ => None,
    }
}

fn judge(service: Service, post: &Post, record: &Record) -> u16 {
    let header = |name: &str| post.headers.get(name).map_or("", String::as_str);
    let (state, description) = (text(&post.body["state"]), text(&post.body["description"]));
    let length = description.chars().count();
    let Some(rest) = post.path.strip_prefix(&path(service)) else {
        return 404;
    };
    let is_for_commit = rest
        .strip_prefix("/statuses/")
        .is_some_and(|id| id.len() == 40);
    let scheme = if service == Service::Gitea {
        "token"
    } else {
        "Bearer"
    };
    match service {
        _ if header("content-type") != "application/json" => 415,
        Service::Slack if text(&post.body["text"]).is_empty() => 400,
        Service::Slack => 200,
        Service::Webhook => 204,
        _ if !is_for_commit => 404,
        _ if header("authorization") != format!("{scheme} {}", record.token) => 401,
        Service::Github if header("user-agent").is_empty() => 403,
        Service::Github if length > 140 || description.chars().any(|c| c.len_utf8() == 4) => 422,
        Service::Gitlab
            if length > 255
                || text(&post.body["ref"]).chars().count() > 255
                || ![
                    "pending", "running", "success", "failed", "canceled", "skipped",
                ]
                .contains(&state)
                || refused_change(post, record).is_some() =>
        {
            400
        }
        Service::Github | Service::Gitea
            if !["pending", "success", "error", "failure"].contains(&state) =>
        {
            422
        }
        _ => 201,
    }
}
