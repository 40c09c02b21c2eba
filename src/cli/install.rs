//! `stackpull install` and `uninstall`: turn `run`'s flags into those of a pod. They are known by
//! their types, so a new flag of `run` needs no change here.

use std::any::TypeId;
use std::collections::{BTreeMap, BTreeSet};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};

use super::run::Run;
use super::workspace::{Refusal, print};
use crate::install::{self, CACHE, FILES, Grant, IMAGE, PORT};
use crate::model::agent_name;

/// Flags of `run` that make no sense in a Deployment, and why.
const NOT_FOR_PODS: [(&str, &str); 2] = [
    ("once", "a Deployment would start it again and again"),
    (
        "cache-dir",
        "each pod keeps its clone in a volume of its own",
    ),
];

#[derive(Args)]
#[command(next_help_heading = "Installation")]
struct Own {
    /// The agent's image
    #[arg(long, value_name = "REF", default_value = IMAGE, value_parser = image)]
    image: String,
    /// Let the agent apply one more kind, such as certificates.cert-manager.io; may be repeated
    #[arg(long, value_name = "RESOURCE[.GROUP]")]
    grant: Vec<Grant>,
    /// Give the agent all rights, as the charts of cluster add-ons need. This equals cluster-admin; with --namespace, it holds in those namespaces only
    #[arg(long)]
    add_ons: bool,
    /// Leave out the CRDs, which all agents of a cluster share
    #[arg(long)]
    no_crds: bool,
}

pub struct Install {
    own: Own,
    /// Each flag of `run` that was given, with its values as they were typed.
    given: Vec<(Arg, Vec<String>)>,
    id: String,
}

/// `uninstall` takes any command line of `install`, and needs only what names the objects.
pub fn for_removal(flag: Arg) -> Arg {
    let is_needed = matches!(
        long(&flag),
        "id" | "namespace" | "state-namespace" | "config"
    );
    flag.required(false).hide(!is_needed)
}

impl Args for Install {
    fn augment_args(command: Command) -> Command {
        let about = command.get_about().cloned().unwrap_or_default();
        let command = Run::augment_args(command).mut_args(|flag| match long(&flag) {
            "config" => flag.help("A YAML file whose keys are these flags; it is read now, not by the pods"),
            "listen" => flag.default_value(format!("0.0.0.0:{PORT}")),
            "state-namespace" => flag.help("Where the pods, the Lease and the state are kept [default: the first --namespace, or a new one named after the agent]"),
            name if NOT_FOR_PODS.iter().any(|(refused, _)| *refused == name) => flag.hide(true),
            _ => flag,
        });
        Own::augment_args(command).about(about)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Install {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut run = Run::augment_args(Command::new("run")).disable_help_flag(true);
        run.build();
        let mut given = Vec::new();
        for flag in run.get_arguments().filter(|flag| long(flag) != "config") {
            let id = flag.get_id().as_str();
            let values = Vec::from_iter(matches.get_raw(id).into_iter().flatten());
            // What --config sets arrives as a default.
            let is_set = matches.value_source(id) == Some(ValueSource::CommandLine)
                || flag.get_default_values() != values;
            if is_set {
                let texts = values.iter().map(|value| value.to_string_lossy().into());
                given.push((flag.clone(), texts.collect()));
            }
        }
        Ok(Self {
            own: Own::from_arg_matches(matches)?,
            given,
            id: matches.get_one::<String>("id").cloned().unwrap_or_default(),
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|new| *self = new)
    }
}

impl Install {
    pub fn run(self) -> Result<ExitCode, Refusal> {
        let mut pod = Pod::default();
        for (flag, values) in &self.given {
            for value in values {
                if let Err(why) = pod.pass(flag, value) {
                    eprintln!("error: --{} {why}", long(flag));
                    return Ok(ExitCode::from(2));
                }
            }
        }
        let home = self.home();
        for (flag, value) in [("state-namespace", home.as_str()), ("cache-dir", CACHE)] {
            pod.flags
                .insert(flag.into(), vec![format!("--{flag}={value}")]);
        }
        let install = install::Install {
            arguments: pod.flags.into_values().flatten().collect(),
            ports: pod.ports,
            ..self.without_flags()
        };
        print(&install.yaml())?;
        self.advise(&install, &pod.files);
        Ok(ExitCode::SUCCESS)
    }

    pub fn remove(self) -> Result<ExitCode, Refusal> {
        let install = self.without_flags();
        print(&install.removal())?;
        eprintln!(
            "note: the CRDs and the namespace {} stay, with the agent's state and any Secret {}",
            install.home,
            install.files_secret()
        );
        Ok(ExitCode::SUCCESS)
    }

    fn home(&self) -> String {
        let first = |flag| self.values(flag).first().cloned();
        (first("state-namespace").or_else(|| first("namespace")))
            .unwrap_or_else(|| agent_name(&self.id))
    }

    fn without_flags(&self) -> install::Install {
        install::Install {
            id: self.id.clone(),
            home: self.home(),
            namespaces: BTreeSet::from_iter(self.values("namespace").iter().cloned()),
            image: self.own.image.clone(),
            arguments: Vec::new(),
            ports: BTreeMap::new(),
            grants: self.own.grant.clone(),
            has_add_ons: self.own.add_ons,
            has_crds: !self.own.no_crds,
        }
    }

    fn values(&self, name: &str) -> &[String] {
        let found = self.given.iter().find(|(flag, _)| long(flag) == name);
        found.map_or(&[], |(_, values)| values)
    }

    /// What is left for the user to do.
    fn advise(&self, install: &install::Install, files: &BTreeMap<String, String>) {
        if install.image == IMAGE {
            eprintln!(
                "note: no registry has {IMAGE}; load it into your nodes, or push it and give --image"
            );
        }
        match (install.has_add_ons, install.namespaces.is_empty()) {
            (true, true) => eprintln!(
                "note: with --add-ons, whoever can commit is an administrator of the cluster"
            ),
            (true, false) => eprintln!(
                "note: with --namespace, --add-ons gives all rights in those namespaces, and none for CRDs, ClusterRoles or webhooks"
            ),
            (false, _) => {}
        }
        let is_local = |repo: &String| repo.starts_with("file:") || !repo.contains(':');
        if self.values("repo").iter().any(is_local) {
            eprintln!(
                "warning: --repo is a path, and the pods have no such folder unless you mount one"
            );
        }
        if !files.is_empty() {
            let sources = files
                .values()
                .map(|path| format!(" --from-file={}", quoted(path)));
            eprintln!(
                "note: the pods read their files from a Secret, which you make with\n  kubectl --namespace {} create secret generic {}{}",
                install.home,
                install.files_secret(),
                String::from_iter(sources)
            );
        }
    }
}

#[derive(Default)]
struct Pod {
    /// The arguments, by flag. The chart has them in the same order.
    flags: BTreeMap<String, Vec<String>>,
    ports: BTreeMap<String, u16>,
    /// The user's paths, by their key in the Secret.
    files: BTreeMap<String, String>,
}

impl Pod {
    /// An error goes on from the flag's name, and never quotes a value that may be secret.
    fn pass(&mut self, flag: &Arg, value: &str) -> Result<(), String> {
        let name = long(flag);
        if let Some((_, why)) = NOT_FOR_PODS.iter().find(|(refused, _)| *refused == name) {
            return Err(format!("cannot be installed: {why}; leave it out"));
        }
        let kind = flag.get_value_parser().type_id();
        if kind == TypeId::of::<PathBuf>() && (value.contains("://") || value.contains('\n')) {
            return Err(
                "takes a path, not what the file holds; put that in a file, and name it".into(),
            );
        }
        let is_url =
            value.contains("://") || flag.get_value_names().is_some_and(|names| names == ["URL"]);
        if is_url && may_hold_a_secret(value) {
            return Err(refuse_secret(name));
        }
        let argument = if !flag.get_action().takes_values() {
            format!("--{name}")
        } else if kind == TypeId::of::<PathBuf>() {
            format!("--{name}={FILES}/{}", self.file(value)?)
        } else if kind == TypeId::of::<SocketAddr>() {
            format!("--{name}={}", self.port(name, value)?)
        } else {
            format!("--{name}={value}")
        };
        self.flags.entry(name.into()).or_default().push(argument);
        Ok(())
    }

    /// The file is not read: the Secret may come from elsewhere.
    fn file<'a>(&mut self, path: &'a str) -> Result<&'a str, String> {
        let allowed = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
        let key = Path::new(path).file_name().and_then(|name| name.to_str());
        let key = key
            .filter(|key| key.chars().all(allowed) && !key.starts_with(".."))
            .ok_or("names a file that cannot be a key of a Secret; name it with letters, digits, -, _ and .")?;
        match self.files.insert(key.into(), path.into()) {
            Some(other) if other != path => Err(format!(
                "names a second file called {key}, and all files share one Secret; rename one"
            )),
            _ => Ok(key),
        }
    }

    /// `--webhook-listen` makes the port `webhook`.
    fn port(&mut self, flag: &str, address: &str) -> Result<SocketAddr, String> {
        let is_reachable =
            |address: &SocketAddr| address.ip().is_unspecified() && address.port() != 0;
        let address = (address.parse().ok().filter(is_reachable)).ok_or_else(|| {
            format!(
                "cannot be reached from outside the pod; write {}:PORT, or [::]:PORT",
                Ipv4Addr::UNSPECIFIED
            )
        })?;
        if self.ports.values().any(|port| *port == address.port()) {
            return Err("has the same port as another flag; choose another".into());
        }
        let name = flag.strip_suffix("-listen").unwrap_or("http");
        self.ports.insert(name.into(), address.port());
        Ok(address)
    }
}

fn long(flag: &Arg) -> &str {
    flag.get_long().unwrap_or_default()
}

/// Over HTTP, a token can be the user's name or a part of the query, as well as the password.
fn may_hold_a_secret(url: &str) -> bool {
    let (scheme, rest) = url.split_once("://").unwrap_or(("", url));
    let is_http = scheme.to_ascii_lowercase().starts_with("http");
    let login = rest.rsplit_once('@').map(|(login, _)| login);
    rest.contains('?') || login.is_some_and(|login| is_http || login.contains(':'))
}

fn refuse_secret(flag: &str) -> String {
    let remedy = match flag {
        "repo" => "give the URL without it, with --git-username and --git-password-file".into(),
        _ => format!(
            "leave the flag out, put the URL in a Secret as STACKPULL_{}, and add that with `kubectl set env --from`",
            flag.to_uppercase().replace('-', "_")
        ),
    };
    format!(
        "has a user, a password or a query, which all who can see the pods could read; {remedy}"
    )
}

fn image(text: &str) -> Result<String, &'static str> {
    let is_plain = !text.is_empty() && !text.contains(char::is_whitespace) && !text.contains("://");
    is_plain
        .then(|| text.into())
        .ok_or("write it as registry.example.org/stackpull:TAG")
}

/// For a shell.
fn quoted(word: &str) -> String {
    match word
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "-._/".contains(c))
    {
        true => word.into(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}
