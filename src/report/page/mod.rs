//! The status page. The server filters and pages, so its size does not grow with the cluster, and
//! it works without its script. Its own links are relative, for `kubectl proxy`.

mod sets;
mod summary;

use form_urlencoded::byte_serialize;
use maud::{DOCTYPE, Markup, html};

use super::age;
use crate::engine::Status;
use crate::model::{SetId, Timestamp};
use crate::plan::base::Report;

pub const STYLE: &str = include_str!("page.css");
pub const SCRIPT: &str = include_str!("page.js");

pub struct Page<'a> {
    pub agent: &'a str,
    /// What stands before a commit's id in its address, where the Git host is known.
    pub commit_url: Option<&'a str>,
    pub status: &'a Status,
    pub filter: &'a Filter,
    pub now: Timestamp,
}

#[derive(Default)]
pub struct Filter {
    /// Each word must be somewhere in a set's name, stacks, images, commit or reason.
    text: String,
    state: String,
    /// From 1.
    page: usize,
}

impl Filter {
    pub fn parse(query: &str) -> Self {
        let mut filter = Self::default();
        for (key, value) in form_urlencoded::parse(query.as_bytes()) {
            match &*key {
                "q" => filter.text = value.chars().take(200).collect(),
                "state" => filter.state = value.into(),
                "page" => filter.page = value.parse().unwrap_or(1),
                _ => {}
            }
        }
        filter
    }

    fn finds(&self, set: &SetId, report: &Report) -> bool {
        let stacks = Vec::from_iter(report.stacks.iter().map(|it| it.name.as_str())).join(" ");
        let (commit, reason) = (report.commit.as_deref().unwrap_or_default(), report.reason);
        let images = report
            .history
            .iter()
            .flat_map(|it| &it.images)
            .map(String::as_str);
        let more = Vec::from_iter(images.chain(report.conditions.keys().copied())).join(" ");
        let all =
            format!("{set} {stacks} {commit} {reason} {more} {}", report.message).to_lowercase();
        (self.text.to_lowercase().split_whitespace()).all(|word| all.contains(word))
    }

    fn link(&self, state: &str, page: usize) -> String {
        let encode = |text: &str| String::from_iter(byte_serialize(text.as_bytes()));
        format!(
            "?q={}&state={}&page={page}",
            encode(&self.text),
            encode(state)
        )
    }
}

impl Page<'_> {
    pub fn render(&self) -> String {
        let filter = self.filter;
        html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (self.agent) " · stackpull" }
                    link rel="icon" href="data:,";
                    link rel="stylesheet" href="page.css";
                    script src="page.js" defer {}
                }
                body {
                    p #offline role="alert" hidden {
                        "The agent does not answer, so this page is out of date. It is from "
                        span #heard { (self.now.strftime("%Y-%m-%d %H:%M:%S UTC")) } "."
                    }
                    noscript { p.muted { "Without JavaScript, this page does not refresh." } }
                    div #summary { (self.summary()) }
                    form role="search" {
                        input type="search" name="q" value=(filter.text) autocomplete="off"
                            aria-label="Filter" placeholder="Filter by name, image, commit or reason";
                        input type="hidden" name="state" value=(filter.state);
                    }
                    main #sets { (self.sets()) }
                }
            }
        }
        .into_string()
    }

    fn commit_id(&self, commit: &str) -> Markup {
        let id = html! { code title=(commit) { (commit.get(..8).unwrap_or(commit)) } };
        let url = self
            .commit_url
            .filter(|_| commit.bytes().all(|it| it.is_ascii_hexdigit()));
        html! {
            @match url {
                Some(url) => a href={ (url) (commit) } rel="noreferrer" { (id) },
                None => (id),
            }
        }
    }

    fn origin(&self, commit: &str, author: &str, title: &str) -> Markup {
        html! {
            (self.commit_id(commit)) " " span.title { (title) }
            @if !author.is_empty() { " " span.author.muted { "by " (author) } }
        }
    }

    fn ago(&self, time: Timestamp) -> Markup {
        html! { (self.age(time)) " ago" }
    }

    fn age(&self, time: Timestamp) -> Markup {
        html! { time datetime={ (format!("{time:.0}")) } title=(time.strftime("%Y-%m-%d %H:%M:%S UTC")) { (age(time, self.now)) } }
    }
}

fn command(command: &str) -> Markup {
    html! { p.command { code { (command) } button.copy type="button" { "Copy" } } }
}
