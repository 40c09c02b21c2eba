//! Git over SSH on our own session, in place of libgit2's, which can neither ask for version 2 of
//! the protocol nor keep a connection for the next poll.

use std::cell::RefCell;
use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use git2::transport::{Service, SmartSubtransport, SmartSubtransportStream, Transport};
use ssh2::{ErrorCode, MethodType};

use super::Error;
use super::access::SILENCE;
use super::download::lock;
use super::known_hosts::KnownHost;
use super::url::Url;
use crate::model::{Digest, clip};

/// A router may have forgotten a connection that was idle for longer, and tells nobody.
const LONGEST_IDLE: Duration = Duration::from_secs(90);
/// For what an open connection answers at once. After it, a new connection is tried.
const BRIEF: Duration = Duration::from_secs(3);
/// The server may only have been slow.
const VARIABLES_PAUSE: Duration = Duration::from_secs(3600);
/// libssh2's `LIBSSH2_ERROR_TIMEOUT` and `LIBSSH2_ERROR_AUTHENTICATION_FAILED`.
const TIMEOUT: ErrorCode = ErrorCode::Session(-9);
const NOT_ACCEPTED: ErrorCode = ErrorCode::Session(-18);

thread_local! {
    /// libgit2 makes a transport from the URL's scheme alone, on the thread that fetches.
    static SESSION: RefCell<Option<Arc<Session>>> = const { RefCell::new(None) };
}

/// What one fetch leaves to the next.
#[derive(Default)]
pub struct Connection {
    idle: Mutex<Option<Idle>>,
    /// When the server last left a variable unanswered. OpenSSH asks for no answer, so some give none.
    unanswered_at: Mutex<Option<Instant>>,
}

/// Whoever takes it has the session alone: the library frees a channel without its lock.
struct Idle {
    /// To end it takes a round trip, which no commit should wait for.
    command: Option<Command>,
    session: ssh2::Session,
    /// Of the keys that it was made with.
    digest: Digest,
    since: Instant,
}

impl Connection {
    /// Ends the last fetch's command.
    pub fn tidy(&self) {
        lock(&self.idle).iter_mut().for_each(|it| it.command = None);
    }

    fn may_send_variables(&self) -> bool {
        lock(&self.unanswered_at).is_none_or(|it| it.elapsed() > VARIABLES_PAUSE)
    }
}

pub struct Keys {
    pub user: String,
    pub private: String,
    pub passphrase: Option<String>,
    pub host: KnownHost,
}

pub struct Session {
    url: Url,
    keys: Keys,
    connection: Arc<Connection>,
    open: Mutex<Option<ssh2::Session>>,
    /// Where `greet` has found a new server.
    command: Mutex<Option<Command>>,
    /// Where `greet` has found an old server: the command, with what has been read of its refs.
    greeted: Mutex<Option<Command>>,
    /// Why a login has failed. libgit2 would keep only the words.
    pub failure: Mutex<Option<Error>>,
}

impl Session {
    /// It serves libgit2's requests on this thread from now on.
    pub fn begin(url: &Url, keys: Keys, connection: &Arc<Connection>) -> Arc<Self> {
        connection.tidy();
        let idle = lock(&connection.idle).take();
        let idle =
            idle.filter(|it| it.digest == keys.digest() && it.since.elapsed() < LONGEST_IDLE);
        let session = Arc::new(Self {
            url: url.clone(),
            keys,
            connection: connection.clone(),
            open: Mutex::new(idle.map(|it| it.session)),
            command: Mutex::default(),
            greeted: Mutex::default(),
            failure: Mutex::default(),
        });
        SESSION.set(Some(session.clone()));
        session
    }

    /// For after a fetch that went well.
    pub fn keep(&self) {
        *lock(&self.greeted) = None;
        let (open, command) = (lock(&self.open).take(), lock(&self.command).take());
        *lock(&self.connection.idle) = open.map(|session| {
            session.set_timeout(BRIEF.as_millis() as u32);
            Idle {
                command,
                session,
                digest: self.keys.digest(),
                since: Instant::now(),
            }
        });
    }

    /// Starts the command. False if the server has only the old protocol.
    pub fn greet(&self) -> io::Result<bool> {
        let command = self.start(true)?;
        // The length of `version 2`. No ref makes so short a line.
        let is_new = [b"000d", b"000e"].contains(&command.unread.get_ref());
        *lock(if is_new { &self.command } else { &self.greeted }) = Some(command);
        Ok(is_new)
    }

    /// With the command that `greet` has started.
    pub fn talk<T>(&self, talk: impl FnOnce(&mut Command) -> T) -> Option<T> {
        lock(&self.command).as_mut().map(talk)
    }

    fn start(&self, asks_for_version_2: bool) -> io::Result<Command> {
        let mut open = lock(&self.open);
        // The server may have closed a kept connection, or may take one command on each.
        let mut has_another_try = open.is_some();
        loop {
            let session = match open.take() {
                Some(session) => session,
                None => self.connect()?,
            };
            let (asks, began) = (
                asks_for_version_2 && self.connection.may_send_variables(),
                Instant::now(),
            );
            let error = match self.run(&session, asks, has_another_try) {
                Ok(command) => return Ok(command).inspect(|_| *open = Some(session)),
                Err(error) => error,
            };
            // To end it would wait for the server once more.
            session.set_timeout(1);
            let has_learnt = asks && !self.connection.may_send_variables();
            if !(std::mem::take(&mut has_another_try) || has_learnt) || began.elapsed() >= SILENCE {
                return Err(error);
            }
        }
    }

    fn run(&self, session: &ssh2::Session, asks: bool, was_kept: bool) -> io::Result<Command> {
        let patience = |time: Duration| session.set_timeout(time.as_millis() as u32);
        patience(if was_kept { BRIEF } else { SILENCE });
        let mut channel = session.channel_session()?;
        patience(BRIEF);
        // A server that refuses the variable speaks the old protocol.
        if asks
            && let Err(error) = channel.setenv("GIT_PROTOCOL", "version=2")
            && error.code() == TIMEOUT
        {
            // A kept connection may simply have died.
            *lock(&self.connection.unanswered_at) = (!was_kept).then(Instant::now);
            patience(Duration::from_millis(1));
            return Err(error.into());
        }
        patience(SILENCE);
        let path = self
            .url
            .path_on_ssh_server()
            .replace('\'', r"'\''")
            .replace('!', r"'\!'");
        channel.exec(&format!("git-upload-pack '{path}'"))?;
        let (mut command, mut length) = (
            Command {
                unread: io::Cursor::new([0; 4]),
                channel,
            },
            [0; 4],
        );
        command.unread.set_position(4);
        command.read_exact(&mut length)?;
        command.unread = io::Cursor::new(length);
        Ok(command)
    }

    fn connect(&self) -> io::Result<ssh2::Session> {
        let Self { url, keys, .. } = self;
        let refuse = |error| {
            *lock(&self.failure) = Some(error);
            io::Error::other("refused")
        };
        let failure = |why: &str, remedy| Error::new(format!("cannot fetch {url}: {why}"), remedy);
        if url.path_on_ssh_server().starts_with('-') {
            return Err(refuse(failure(
                "its path would be taken for an option",
                "write ./ before it",
            )));
        }
        let port = url
            .port()
            .parse::<u16>()
            .map_err(|_| io::Error::other("its port is no number up to 65535"))?;
        let mut stream = Err(io::Error::other("its host has no address"));
        for address in (url.host(), port).to_socket_addrs()? {
            stream = stream.or_else(|_| TcpStream::connect_timeout(&address, SILENCE));
        }
        let (stream, mut session) = (stream?, ssh2::Session::new()?);
        stream.set_nodelay(true)?;
        session.set_tcp_stream(stream);
        session.set_timeout(SILENCE.as_millis() as u32);
        // A server has host keys of several types, and shows the first that we name.
        let mut types = session.supported_algs(MethodType::HostKey)?;
        types.retain(|it| !it.contains("-cert-"));
        types.sort_by_key(|it| !keys.host.has_key_for(it));
        session.method_pref(MethodType::HostKey, &types.join(","))?;
        session.handshake()?;
        keys.host
            .check(session.host_key().map(|(key, _)| key))
            .map_err(refuse)?;
        let passphrase = keys.passphrase.as_deref();
        match session.userauth_pubkey_memory(&keys.user, None, &keys.private, passphrase) {
            Ok(()) => Ok(session),
            Err(error) if error.code() == TIMEOUT => Err(error.into()),
            Err(error) if error.code() == NOT_ACCEPTED => Err(refuse(failure(
                "the key was not accepted",
                "give its public half read access to the repository, and check the user: the URL's, or else --git-username, or else `git`",
            ))),
            Err(error) => Err(refuse(failure(
                &format!("cannot log in: {}", error.message()),
                "give --ssh-key-file a private key, and --git-password-file its passphrase",
            ))),
        }
    }
}

impl Keys {
    fn digest(&self) -> Digest {
        let all = (
            &self.user,
            &self.private,
            &self.passphrase,
            &self.host.trusted,
        );
        Digest::of(format!("{all:?}").as_bytes())
    }
}

/// `git-upload-pack`, running on the server.
pub struct Command {
    unread: io::Cursor<[u8; 4]>,
    channel: ssh2::Channel,
}

impl Read for Command {
    /// The protocol says where each answer ends, so an end of the stream is the command's failure.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match (&mut self.unread).chain(&mut self.channel).read(buffer)? {
            0 if !buffer.is_empty() => {
                let mut said = Vec::new();
                self.channel.stderr().take(1000).read_to_end(&mut said)?;
                Err(io::Error::other(
                    match String::from_utf8_lossy(&said).trim() {
                        "" => "the server has hung up".into(),
                        said => clip(said, 300),
                    },
                ))
            }
            count => Ok(count),
        }
    }
}

impl Write for Command {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.channel.write(bytes)
    }

    /// The channel's own would discard what has arrived.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn transport(remote: &git2::Remote) -> Result<Transport, git2::Error> {
    let session = SESSION.with_borrow(Clone::clone);
    let session = session.ok_or_else(|| git2::Error::from_str("no fetch has begun"))?;
    Transport::smart(remote, false, Commands(session))
}

struct Commands(Arc<Session>);

impl SmartSubtransport for Commands {
    fn action(&self, _: &str, _: Service) -> Result<Box<dyn SmartSubtransportStream>, git2::Error> {
        let greeted = lock(&self.0.greeted).take();
        let command = greeted.map_or_else(|| self.0.start(false), Ok);
        Ok(Box::new(
            command.map_err(|it| git2::Error::from_str(&it.to_string()))?,
        ))
    }

    fn close(&self) -> Result<(), git2::Error> {
        Ok(())
    }
}
