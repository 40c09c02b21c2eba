//! Git's smart HTTP protocol on loopback, from a server that can be told to fail.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Stdio;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use super::repo::{Repo, git};

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Mood {
    #[default]
    Serving,
    /// Closes each connection at once.
    Down,
    /// Reads the request and never answers.
    Silent,
    /// Sends the first half of a pack, and then nothing.
    StallingMidPack,
}

#[derive(Default)]
struct Shared {
    mood: Mutex<Mood>,
    stalled: AtomicUsize,
}

pub struct GitServer {
    pub url: String,
    shared: Arc<Shared>,
}

impl GitServer {
    /// It keeps its port until the test binary ends, so no other server can be taken for it.
    pub fn of(repo: &Repo) -> Self {
        Self::at("127.0.0.1", repo)
    }

    pub fn at(address: &str, repo: &Repo) -> Self {
        let listener = TcpListener::bind((address, 0)).unwrap();
        let url = format!("http://{}/deploy.git", listener.local_addr().unwrap());
        let shared = Arc::<Shared>::default();
        let (path, state) = (repo.path.clone(), shared.clone());
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (path, state) = (path.clone(), state.clone());
                std::thread::spawn(move || serve(stream, &path, &state));
            }
        });
        Self { url, shared }
    }

    pub fn turn(&self, mood: Mood) {
        *self.shared.mood.lock().unwrap() = mood;
    }

    /// How many requests it has left waiting.
    pub fn stalled(&self) -> usize {
        self.shared.stalled.load(Ordering::SeqCst)
    }
}

fn serve(mut stream: TcpStream, repo: &Path, shared: &Shared) -> io::Result<()> {
    let mood = *shared.mood.lock().unwrap();
    if mood == Mood::Down {
        return Ok(());
    }
    let (protocol, body) = read_request(&stream)?;
    let answer = upload_pack(repo, &protocol, &body)?;
    let has_pack = answer.windows(4).any(|bytes| bytes == b"PACK");
    let sent = match mood {
        Mood::Silent => 0,
        Mood::StallingMidPack if has_pack => answer.len() / 2,
        _ => return stream.write_all(&answer),
    };
    stream.write_all(&answer[..sent])?;
    shared.stalled.fetch_add(1, Ordering::SeqCst);
    io::copy(&mut stream, &mut io::sink()).map(drop) // Until the client hangs up.
}

/// Returns the protocol's version, and the body, which is empty in a greeting.
fn read_request(stream: &TcpStream) -> io::Result<(String, Vec<u8>)> {
    let mut reader = BufReader::new(stream);
    let (mut length, mut protocol) = (0, String::new());
    for line in reader.by_ref().lines() {
        let line = line?.to_ascii_lowercase();
        if line.is_empty() {
            break;
        }
        protocol.extend(line.strip_prefix("git-protocol: "));
        if let Some(number) = line.strip_prefix("content-length:") {
            length = number.trim().parse().unwrap();
        }
    }
    let mut body = vec![0; length];
    reader.read_exact(&mut body)?;
    Ok((protocol, body))
}

/// Returns the whole HTTP response.
fn upload_pack(repo: &Path, protocol: &str, request: &[u8]) -> io::Result<Vec<u8>> {
    let (option, content, preamble) = match request {
        [] => (
            Some("--advertise-refs"),
            "advertisement",
            "001e# service=git-upload-pack\n0000",
        ),
        _ => (None, "result", ""),
    };
    let mut child = git()
        .args(["upload-pack", "--stateless-rpc"])
        .env("GIT_PROTOCOL", protocol)
        .args(option)
        .arg(repo)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    child.stdin.take().unwrap().write_all(request)?;
    let output = child.wait_with_output()?.stdout;
    let head = format!(
        "HTTP/1.1 200 OK\r\nContent-Type: application/x-git-upload-pack-{content}\r\n\
         Content-Length: {}\r\nConnection: close\r\n\r\n{preamble}",
        preamble.len() + output.len()
    );
    Ok([head.into_bytes(), output].concat())
}
