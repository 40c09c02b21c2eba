//! `stackpull history`: what has served, when, and by whose commit.

use std::process::ExitCode;

use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ToSpan as _, Zoned};
use serde_json::json;

use super::releases;
use super::set_file::Target;
use super::workspace::{Refusal, print};
use crate::model::{SetId, plain};
use crate::release::history::{History as Releases, MOST_RELEASES, Release};

#[derive(clap::Args)]
pub struct History {
    #[command(flatten)]
    target: Target,
    /// Only what served then: 2027-01-02T03:00:00Z, "2027-01-02 03:00" or 03:00 in local time, or "90m ago"
    #[arg(long, value_name = "TIME", value_parser = |text: &str| time(text, &Zoned::now()))]
    at: Option<Timestamp>,
    /// The set's namespace in the cluster [default: search for it]
    #[arg(long, short, value_name = "NAMESPACE", value_parser = super::shape::namespace)]
    namespace: Option<String>,
    /// Ask Git alone, and not the cluster
    #[arg(long)]
    offline: bool,
    #[arg(long, short, value_enum, default_value = "text")]
    output: Format,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

struct Found {
    set: SetId,
    releases: Releases,
    /// Why it is only what Git can tell.
    from_git: Option<String>,
    /// No older release has been left out.
    is_whole: bool,
}

impl History {
    pub fn run(&self) -> Result<ExitCode, Refusal> {
        let Found {
            set,
            releases: Releases(mut all),
            from_git,
            is_whole,
        } = self.find()?;
        let mut notes = Vec::from_iter(from_git.iter().map(|why| {
            format!("This is what Git alone can tell, for {why}. Its times are those of commits, and it knows of no rejection.")
        }));
        if let Some(time) = self.at {
            let oldest = all.iter().filter_map(|it| it.from).min();
            all.retain(|it| it.serves_at(time));
            if let (Some(oldest), true) = (oldest, all.is_empty()) {
                notes.push(format!(
                    "Nothing is known to have served then. The oldest release here is from {}.",
                    local(oldest)
                ));
            }
        }
        if !is_whole {
            notes.push("Older releases may be left out; `git log` has them.".into());
        }
        if self.output == Format::Json {
            let source = if from_git.is_some() { "git" } else { "cluster" };
            let all = json!({"namespace": set.namespace, "name": set.name, "source": source, "notes": notes, "releases": all});
            notes
                .iter()
                .for_each(|note| eprintln!("note: {}", plain(note)));
            return print(&format!("{all:#}\n")).map(|()| ExitCode::SUCCESS);
        }
        let lines = table(&all).into_iter().chain(notes);
        print(&String::from_iter(
            lines.map(|line| plain(line.trim_end()) + "\n"),
        ))
        .map(|()| ExitCode::SUCCESS)
    }

    fn find(&self) -> Result<Found, Refusal> {
        let (namespace, name) = match self.target.set.split_once('/') {
            Some((namespace, name)) => (Some(namespace), name),
            None => (self.namespace.as_deref(), &*self.target.set),
        };
        if let Some(Err(why)) = namespace.map(super::shape::namespace) {
            return Err(Refusal(format!(
                "what stands before the `/` is no namespace; {why}"
            )));
        }
        // Outside a repository, the folder may be as large as a home.
        let mut in_git = crate::source::LocalHistory::around(&self.target.path)
            .ok_or_else(|| Refusal("this is no Git checkout; run this in the repository, or give its folder with --path".into()))
            .and_then(|_| self.target.find());
        let known = in_git.as_ref().ok().map(|(_, set)| set);
        let likely = namespace.or(known.map(|it| &*it.namespace));
        let found = match self.offline {
            true => Err(Refusal("the cluster was not asked".into())),
            false => releases::in_cluster(
                known.map_or(name, |it| &it.name),
                likely,
                namespace.is_some(),
            ),
        };
        let why = match found {
            Ok(Some(mut found)) if !found.history.0.is_empty() => {
                // The agent does not know who made a stack that is older than its first look at Git.
                if let (Ok((workspace, set)), true) = (
                    &mut in_git,
                    found.history.0.iter().any(|it| it.commit.is_none()),
                ) {
                    let from_git = releases::from_git(workspace, set).unwrap_or_default().0;
                    for release in found.history.0.iter_mut().filter(|it| it.commit.is_none()) {
                        if let Some(made) = from_git
                            .0
                            .iter()
                            .rfind(|it| it.stack == release.stack)
                            .cloned()
                        {
                            (release.commit, release.author, release.title) =
                                (made.commit, made.author, made.title);
                        }
                    }
                }
                return Ok(Found {
                    is_whole: found.history.0.len() < MOST_RELEASES,
                    set: found.set,
                    releases: found.history,
                    from_git: None,
                });
            }
            Ok(_) => "the cluster has no record of this StackSet".into(),
            Err(Refusal(why)) => why,
        };
        let (mut workspace, set) =
            in_git.map_err(|Refusal(more)| Refusal(format!("{why}, and {more}")))?;
        let (releases, is_whole) = releases::from_git(&mut workspace, &set)?;
        Ok(Found {
            set,
            releases,
            from_git: Some(why),
            is_whole,
        })
    }
}

fn local(time: Timestamp) -> String {
    time.to_zoned(TimeZone::system())
        .strftime("%Y-%m-%d %H:%M:%S %Z")
        .to_string()
}

fn table(releases: &[Release]) -> Vec<String> {
    let cells = |it: &Release| {
        let time = |time: Option<Timestamp>| time.map_or("-".into(), local);
        let origin = it.origin().unwrap_or("-".into());
        [
            it.stack.to_string(),
            format!("{:?}", it.outcome),
            time(it.from),
            time(it.until),
            it.images.join(","),
            origin,
        ]
    };
    let head = ["STACK", "OUTCOME", "FROM", "UNTIL", "IMAGES", "COMMIT"].map(String::from);
    let rows = Vec::from_iter(
        [head]
            .into_iter()
            .filter(|_| !releases.is_empty())
            .chain(releases.iter().map(cells)),
    );
    let width = |column: usize| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .max()
            .unwrap_or(0)
    };
    let line = |row: &[String; 6]| {
        String::from_iter(
            row.iter()
                .enumerate()
                .map(|(column, cell)| format!("{cell:0$}  ", width(column))),
        )
    };
    rows.iter().map(line).collect()
}

fn time(text: &str, now: &Zoned) -> Result<Timestamp, String> {
    let in_local_time = |time: DateTime| time.to_zoned(now.time_zone().clone()).ok();
    let last_at = |time: Time| {
        let today = in_local_time(now.date().to_datetime(time))?;
        today.checked_sub(i8::from(today > *now).days()).ok()
    };
    let zoned = || {
        (text.parse().ok().and_then(in_local_time))
            .or_else(|| {
                last_at(
                    Time::strptime("%H:%M:%S", text)
                        .or(Time::strptime("%H:%M", text))
                        .ok()?,
                )
            })
            .or_else(|| now.checked_sub(text.parse::<Span>().ok()?.abs()).ok())
            .or_else(|| (text == "now").then(|| now.clone()))
    };
    (text.parse().ok().or_else(|| Some(zoned()?.timestamp()))).ok_or(
        "write a time such as 2027-01-02T03:00:00Z, \"2027-01-02 03:00\", 03:00 or \"90m ago\""
            .into(),
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_time_is_local_and_in_the_past() {
        let now = "2027-01-02T03:00:00+01:00[+01:00]".parse().unwrap();
        for (text, time) in [
            ("2027-01-01T10:00:00Z", "2027-01-01T10:00:00Z"),
            ("2027-01-01 10:00", "2027-01-01T09:00:00Z"),
            ("02:15", "2027-01-02T01:15:00Z"),
            ("23:15", "2027-01-01T22:15:00Z"),
            ("90m ago", "2027-01-02T00:30:00Z"),
            ("1d", "2027-01-01T02:00:00Z"),
        ] {
            assert_eq!(super::time(text, &now).unwrap().to_string(), time);
        }
        assert!(super::time("teatime", &now).is_err());
    }
}
