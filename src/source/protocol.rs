//! Version 2 of Git's protocol. It lists refs by prefix, where libgit2's version 0 has
//! the server send those of every pull request at every poll.

use std::io::{self, Read, Write};
use std::sync::Arc;
use std::time::Instant;

use git2::{Oid, Repository};
use gix_packetline::PacketLineRef;
use gix_packetline::blocking_io::{StreamingPeekableIter, encode};

use super::http::Session;
use super::login::Login;
use super::ssh;

/// The first bytes of an advertisement are enough to tell its version.
const HEAD_BYTES: u64 = 512;
/// After a force-push, an earlier commit of ours may still spare the server most of history.
const MOST_HAVES: usize = 32;

type Result<T> = std::result::Result<T, git2::Error>;

type Refs = Vec<(String, Oid)>;

pub struct Server<'a> {
    way: Way<'a>,
    end: Instant,
}

enum Way<'a> {
    /// One request for each command.
    Http(&'a Arc<Session>),
    Ssh(&'a ssh::Session),
}

impl<'a> Server<'a> {
    /// None where the server has only the old protocol.
    pub fn list(
        login: &'a Login,
        prefixes: &[String],
        end: Instant,
    ) -> Result<Option<(Self, Refs)>> {
        let list = |way| {
            let server = Self { way, end };
            server.refs(prefixes).map(|refs| (server, refs))
        };
        if let Some(session) = &login.ssh {
            if !session.greet().map_err(broken)? {
                return Ok(None);
            }
            // Every server has the commands that we need, so its list of them says nothing.
            session
                .talk(|command| read(command, end, |_| Ok(())))
                .transpose()?;
            return list(Way::Ssh(session)).map(Some);
        }
        let Some(session) = &login.http else {
            return Ok(None);
        };
        // The protocol keeps no state, so a server that is known needs no greeting.
        if session.take_version_2() {
            match list(Way::Http(session)) {
                Err(_) if session.forget_failure_of_a_changed_server() => {}
                result => return result.map(Some).inspect(|_| session.note_version_2()),
            }
        }
        let listed = greet(session)?
            .then(|| list(Way::Http(session)))
            .transpose()?;
        Ok(listed.inspect(|_| session.note_version_2()))
    }

    fn refs(&self, prefixes: &[String]) -> Result<Refs> {
        let arguments = prefixes.iter().map(|it| format!("ref-prefix {it}"));
        let mut refs = Vec::new();
        self.ask("ls-refs", arguments, |line| {
            let line = str::from_utf8(line).unwrap_or_default().trim_end();
            let (id, name) = line.split_once(' ').unwrap_or_default();
            // A server is free to send more than was asked for.
            if prefixes.iter().any(|it| name.starts_with(it)) {
                refs.push((name.to_owned(), Oid::from_str(id)?));
            }
            Ok(())
        })?;
        Ok(refs)
    }

    /// Brings `want` into the repository, with all that it needs and `have` does not lead to.
    pub fn fetch(&self, repository: &Repository, want: Oid, have: Option<Oid>) -> Result<()> {
        let tip = have.and_then(|it| repository.find_commit(it).ok());
        let haves = std::iter::successors(tip, |it| it.parent(0).ok()).take(MOST_HAVES);
        let options = ["thin-pack", "ofs-delta", "no-progress"]
            .map(String::from)
            .into_iter();
        let arguments = (options.chain([format!("want {want}")]))
            .chain(haves.map(|it| format!("have {}", it.id())))
            .chain(["done".into()]);
        let objects = repository.odb()?;
        let (mut pack, mut has_begun) = (objects.packwriter()?, false);
        self.ask("fetch", arguments, |line| {
            match line {
                _ if !has_begun && line.starts_with(b"shallow ") => {
                    return Err(broken(
                        "the server has only a shallow clone, and old stacks come from history",
                    ));
                }
                _ if !has_begun => has_begun = line.trim_ascii_end() == b"packfile",
                [1, bytes @ ..] => pack
                    .write_all(bytes)
                    .map_err(|_| git2::Error::last_error(-1))?,
                [3, why @ ..] => return Err(git2::Error::from_str(&String::from_utf8_lossy(why))),
                _ => {}
            }
            Ok(())
        })?;
        pack.commit().map(drop)
    }

    fn ask(
        &self,
        command: &str,
        mut arguments: impl Iterator<Item = String>,
        take: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut body = Vec::new();
        let mut write = || {
            encode::text_to_write(format!("command={command}").as_bytes(), &mut body)?;
            encode::delim_to_write(&mut body)?;
            arguments
                .try_for_each(|it| encode::text_to_write(it.as_bytes(), &mut body).map(drop))?;
            encode::flush_to_write(&mut body)
        };
        write().map_err(broken)?;
        match &self.way {
            Way::Http(session) => {
                let mut answer = session.request(Some(body), true).map_err(broken)?;
                read(&mut answer, self.end, take)?;
                // Only a connection whose answer was read to its end serves the next request.
                drop(io::copy(&mut answer.take(HEAD_BYTES), &mut io::sink()));
                Ok(())
            }
            Way::Ssh(session) => {
                let answer = session.talk(|command| {
                    command.write_all(&body).map_err(broken)?;
                    read(command, self.end, take)
                });
                answer.unwrap_or_else(|| Err(broken("no command is running")))
            }
        }
    }
}

/// An old server answers with its refs, which libgit2 then need not ask for again.
fn greet(session: &Arc<Session>) -> Result<bool> {
    let (mut answer, mut head) = (session.request(None, true).map_err(broken)?, Vec::new());
    (&mut answer)
        .take(HEAD_BYTES)
        .read_to_end(&mut head)
        .map_err(broken)?;
    let has = |text: &str| head.windows(text.len()).any(|it| it == text.as_bytes());
    // A ref's name cannot have a space, and the old protocol's first one is followed by a NUL.
    if has("version 2") && !has("\0") {
        return Ok(true);
    }
    session.keep_refs(Box::new(io::Cursor::new(head).chain(answer)));
    Ok(false)
}

/// The lines of one answer.
fn read(answer: impl Read, end: Instant, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
    let mut lines =
        StreamingPeekableIter::new(io::BufReader::new(answer), &[PacketLineRef::Flush], false);
    lines.fail_on_err_lines(true);
    while let Some(line) = lines.read_line() {
        let line = line
            .map_err(broken)?
            .map_err(|_| broken("the answer is not in Git's protocol"))?;
        line.as_slice().map_or(Ok(()), &mut take)?;
        if Instant::now() > end {
            return Err(broken("it took too long"));
        }
    }
    Ok(())
}

fn broken(why: impl ToString) -> git2::Error {
    git2::Error::from_str(&why.to_string())
}
