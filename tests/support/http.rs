//! Plain HTTP requests: single ones, and a constant stream through the Gateway.

use std::collections::BTreeSet;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use super::World;
use super::wait::poll;

/// The body of a 200, or what went wrong.
pub type Answer = Result<String, String>;

const PAUSE: Duration = Duration::from_millis(20);
/// At most ten minutes' worth.
const MOST_REQUESTS: usize = 30_000;
/// A stack with 10% is absent from this many answers once in a billion times.
const WINDOW: usize = 200;

pub fn get(address: &str, host: &str, path: &str) -> Answer {
    let exchange = || -> io::Result<String> {
        let mut stream = TcpStream::connect(address)?;
        stream.set_read_timeout(Some(Duration::from_secs(20)))?;
        // HTTP/1.0, so that the answer is never chunked.
        stream.write_all(format!("GET {path} HTTP/1.0\r\nHost: {host}\r\n\r\n").as_bytes())?;
        let mut response = String::new();
        stream.read_to_string(&mut response)?;
        Ok(response)
    };
    let response = exchange().map_err(|error| error.to_string())?;
    match response.split_once("\r\n\r\n") {
        Some((head, body)) if head.split(' ').nth(1) == Some("200") => Ok(body.into()),
        _ => Err(response.lines().next().unwrap_or("no answer").into()),
    }
}

/// One request after another, until it is finished or dropped.
pub struct Load {
    answers: Arc<Mutex<Vec<Answer>>>,
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl World {
    /// With one more header, such as `X-Stack: shop-v2`.
    pub fn request_with(&self, set: &str, header: &str) -> Answer {
        let address = &self.cluster.node.as_ref().unwrap().address;
        get(address, &format!("{}\r\n{header}", self.host(set)), "/")
    }

    pub fn request(&self, set: &str) -> Answer {
        get(
            &self.cluster.node.as_ref().unwrap().address,
            &self.host(set),
            "/",
        )
    }

    #[track_caller]
    pub fn constant_requests(&self, set: &str) -> Load {
        let address = self.cluster.node.as_ref().unwrap().address.clone();
        let host = self.host(set);
        Load::of(move || get(&address, &host, "/"))
    }
}

impl Load {
    /// Starts once there has been an answer: from then on, every request counts.
    #[track_caller]
    pub fn of(request: impl Fn() -> Answer + Send + 'static) -> Self {
        poll("it answers", &request);
        let (answers, stop) = (
            Arc::<Mutex<Vec<_>>>::default(),
            Arc::<AtomicBool>::default(),
        );
        let (record, stopped) = (answers.clone(), stop.clone());
        let thread = Some(std::thread::spawn(move || {
            for _ in (0..MOST_REQUESTS).take_while(|_| !stopped.load(Ordering::SeqCst)) {
                let (began, answer) = (jiff::Timestamp::now(), request());
                if let Err(why) = &answer {
                    eprintln!("the request of {began} failed: {why}");
                }
                record.lock().unwrap().push(answer);
                std::thread::sleep(PAUSE);
            }
        }));
        Load {
            answers,
            stop,
            thread,
        }
    }

    /// Waits for a run of new answers that has these bodies and no other. Returns the
    /// percentage of each in that run.
    #[track_caller]
    pub fn wait_for_answers<const N: usize>(&self, bodies: [&str; N]) -> [usize; N] {
        let start = self.answers.lock().unwrap().len();
        poll(&format!("the answers are {bodies:?}"), || {
            let answers = self.answers.lock().unwrap()[start..].to_vec();
            let run = &answers[answers.len().saturating_sub(WINDOW)..];
            let counts =
                bodies.map(|body| run.iter().filter(|got| got.as_deref() == Ok(body)).count());
            if counts.iter().sum::<usize>() == WINDOW && !counts.contains(&0) {
                return Ok(counts.map(|count| count * 100 / WINDOW));
            }
            Err(format!("they are {:?}", BTreeSet::from_iter(run)))
        })
    }

    /// Stops, and returns the different answers that it got, failures too.
    pub fn finish(mut self) -> BTreeSet<Answer> {
        self.stop.store(true, Ordering::SeqCst);
        self.thread.take().unwrap().join().unwrap();
        let answers = self.answers.lock().unwrap();
        assert!(
            answers.len() < MOST_REQUESTS,
            "the requests ended before the test did"
        );
        let failed = answers.iter().filter(|answer| answer.is_err()).count();
        eprintln!("{failed} of {} requests failed", answers.len());
        answers.iter().cloned().collect()
    }

    /// Stops. Each request must have got one of these bodies, and each body must have come.
    #[track_caller]
    pub fn assert_none_failed<const N: usize>(self, bodies: [&str; N]) {
        assert_eq!(self.finish(), bodies.map(|body| Ok(body.into())).into());
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::SeqCst);
    }
}
