//! Git's smart HTTP on our own client, in place of libgit2's. So fetches and calls of the host's API
//! trust the same certificates and use the same proxy, and polls share a connection.

use std::cell::RefCell;
use std::io::{self, Read, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use git2::transport::{Service, SmartSubtransport, SmartSubtransportStream, Transport};
use reqwest::blocking::{Client, ClientBuilder, Response};
use reqwest::header::{ACCEPT, CONTENT_TYPE, LOCATION};
use reqwest::{StatusCode, Url, redirect};

use super::Error;
use super::access::{KeptClient, Network, SILENCE, describe};
use super::download::lock;

const MOST_REDIRECTS: usize = 20;

thread_local! {
    /// libgit2 makes a transport from the URL's scheme alone, on the thread that fetches.
    static SESSION: RefCell<Option<Arc<Session>>> = const { RefCell::new(None) };
}

/// What one fetch leaves to the next.
#[derive(Default)]
pub struct Connection {
    client: KeptClient<Client>,
    /// The server has asked for credentials, so later requests save that round trip.
    wants_login: AtomicBool,
    has_version_2: AtomicBool,
}

/// Why a request has failed. libgit2 would keep only the words.
pub enum Failure {
    Request(String),
    Status(StatusCode),
    LoginElsewhere,
    BadRedirect,
    NoGitServer,
    NotAllowed(Error),
}

pub type Answer = Box<dyn Read + Send>;

pub struct Session {
    client: Client,
    connection: Arc<Connection>,
    /// Without credentials. Only its scheme, host and port are given the login.
    repository: Url,
    login: Option<(String, String)>,
    hosts: Option<Arc<super::Hosts>>,
    /// Where the first request was redirected to.
    moved: Mutex<Option<Url>>,
    /// The refs of an old server, as far as they have not been read.
    refs: Mutex<Option<Answer>>,
    pub failure: Mutex<Option<Failure>>,
}

impl Session {
    /// It serves libgit2's requests on this thread from now on.
    pub fn begin(
        repository: Url,
        login: Option<(String, String)>,
        network: &Network,
        connection: &Arc<Connection>,
    ) -> Result<Arc<Self>, Error> {
        let client = connection.client.get(network, |builder| {
            // Some hosts serve Git's protocol only to an agent that begins so.
            let agent = concat!("git/2.0 (stackpull/", env!("CARGO_PKG_VERSION"), ")");
            let builder = builder.user_agent(agent).redirect(redirect::Policy::none());
            ClientBuilder::from(builder).timeout(SILENCE).build()
        })?;
        let session = Arc::new(Self {
            client,
            connection: connection.clone(),
            repository,
            login,
            hosts: network.hosts.clone(),
            moved: Mutex::default(),
            refs: Mutex::default(),
            failure: Mutex::default(),
        });
        SESSION.set(Some(session.clone()));
        Ok(session)
    }

    /// Whether the last fetch could use it. After a failure, the server is greeted again.
    pub fn take_version_2(&self) -> bool {
        self.connection.has_version_2.swap(false, Relaxed)
    }

    /// A redirect may lead elsewhere the next time, and only a greeting follows it.
    pub fn note_version_2(&self) {
        self.connection
            .has_version_2
            .store(lock(&self.moved).is_none(), Relaxed);
    }

    /// False for a failure that a greeting would only repeat, such as a refused login.
    pub fn forget_failure_of_a_changed_server(&self) -> bool {
        let mut failure = lock(&self.failure);
        let may_have_changed = match *failure {
            Some(Failure::Status(status)) => !matches!(status.as_u16(), 401 | 403 | 429 | 502..),
            Some(Failure::NoGitServer) | None => true,
            Some(_) => false,
        };
        failure.take_if(|_| may_have_changed);
        may_have_changed
    }

    pub fn keep_refs(&self, answer: Answer) {
        *lock(&self.refs) = Some(answer);
    }

    pub fn request(
        self: &Arc<Self>,
        body: Option<Vec<u8>>,
        is_version_2: bool,
    ) -> io::Result<Answer> {
        if let Some(refs) = lock(&self.refs).take_if(|_| body.is_none()) {
            return Ok(refs);
        }
        let response = self.send(body, is_version_2).map_err(|it| self.fail(it))?;
        Ok(Box::new(Body(self.clone(), response)))
    }

    fn fail(&self, failure: Failure) -> io::Error {
        lock(&self.failure).get_or_insert(failure);
        io::Error::other("the request has failed")
    }

    /// Without a body it asks for the refs, and only that request may be redirected, as with git.
    fn send(&self, body: Option<Vec<u8>>, is_version_2: bool) -> Result<Response, Failure> {
        let mut moved = self.moved.lock().unwrap_or_else(PoisonError::into_inner);
        let (endpoint, answer) = match body {
            None => ("info/refs", "application/x-git-upload-pack-advertisement"),
            Some(_) => ("git-upload-pack", "application/x-git-upload-pack-result"),
        };
        let mut url = moved.as_ref().unwrap_or(&self.repository).clone();
        url.set_path(&format!("{}/{endpoint}", url.path().trim_end_matches('/')));
        if body.is_none() {
            url.query_pairs_mut()
                .append_pair("service", "git-upload-pack");
        }
        for attempt in 0..MOST_REDIRECTS {
            (self.hosts.iter())
                .try_for_each(|it| it.check_url(&url).map_err(Failure::NotAllowed))?;
            let is_ours = url.origin() == self.repository.origin();
            let login = self.login.as_ref().filter(|_| is_ours);
            let given = login.filter(|_| self.connection.wants_login.load(Relaxed));
            let mut request = match body.clone() {
                None => self.client.get(url.clone()),
                Some(body) => (self.client.post(url.clone()).body(body))
                    .header(CONTENT_TYPE, "application/x-git-upload-pack-request")
                    .header(ACCEPT, answer),
            };
            if is_version_2 {
                request = request.header("Git-Protocol", "version=2");
            }
            if let Some((user, password)) = given {
                request = request.basic_auth(user, Some(password));
            }
            let response = match request.send() {
                // The server may have closed the kept connection just now. A fetch changes nothing.
                Err(error) if attempt == 0 && !error.is_timeout() && !error.is_connect() => {
                    continue;
                }
                result => result.map_err(|error| Failure::Request(describe(error)))?,
            };
            let header = |name| str::from_utf8(response.headers().get(name)?.as_bytes()).ok();
            match response.status() {
                StatusCode::OK if header(CONTENT_TYPE).is_some_and(|it| it.starts_with(answer)) => {
                    return Ok(response);
                }
                StatusCode::OK => return Err(Failure::NoGitServer),
                StatusCode::UNAUTHORIZED if !is_ours => return Err(Failure::LoginElsewhere),
                // A login is tried once: a failed one at each poll can lock an account.
                StatusCode::UNAUTHORIZED if login.is_some() && given.is_none() => {
                    self.connection.wants_login.store(true, Relaxed);
                }
                status if status.is_redirection() && body.is_none() => {
                    let next = header(LOCATION).and_then(|place| url.join(place).ok());
                    let is_as_safe =
                        |next: &Url| next.scheme() == "https" || next.scheme() == url.scheme();
                    url = next.filter(is_as_safe).ok_or(Failure::BadRedirect)?;
                    let base = moved.insert(url.clone());
                    base.set_path(url.path().trim_end_matches("/info/refs"));
                    base.set_query(None);
                }
                status => return Err(Failure::Status(status)),
            }
        }
        Err(Failure::BadRedirect)
    }
}

pub fn transport(remote: &git2::Remote) -> Result<Transport, git2::Error> {
    let session = SESSION.with_borrow(Clone::clone);
    let session = session.ok_or_else(|| git2::Error::from_str("no fetch has begun"))?;
    Transport::smart(remote, true, Requests(session))
}

struct Requests(Arc<Session>);

impl SmartSubtransport for Requests {
    fn action(
        &self,
        _: &str,
        service: Service,
    ) -> Result<Box<dyn SmartSubtransportStream>, git2::Error> {
        Ok(Box::new(Request {
            session: self.0.clone(),
            body: (service == Service::UploadPack).then(Vec::new),
            response: None,
        }))
    }

    fn close(&self) -> Result<(), git2::Error> {
        Ok(())
    }
}

/// It is sent when libgit2 first reads from it.
struct Request {
    session: Arc<Session>,
    body: Option<Vec<u8>>,
    response: Option<Answer>,
}

impl Write for Request {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.body.get_or_insert_default().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Read for Request {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let response = match self.response.take() {
            Some(response) => response,
            None => self.session.request(self.body.take(), false)?,
        };
        self.response.insert(response).read(buffer)
    }
}

struct Body(Arc<Session>, Response);

impl Read for Body {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // libgit2 keeps only an error's own words, which for a timeout say "error decoding response body".
        self.1.read(buffer).map_err(|error| match error.downcast() {
            Ok(error) => self.0.fail(Failure::Request(describe(error))),
            Err(error) => error,
        })
    }
}
