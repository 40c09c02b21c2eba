//! Runs `helm template` on a private copy of a chart.

use std::sync::LazyLock;

use regex_lite::Regex;
use serde_json::Value;

use super::{Capabilities, Chart, Files, complaint};
use crate::model::Fault;
use crate::source::Error;
use crate::source::program::{Printed, Program, write};
use crate::yaml::{self, Merges};

/// A time zone of more than a year ahead, in TZif. Every field of a date then differs between two renders.
fn shifted_zone() -> Vec<u8> {
    const SECONDS_AHEAD: i32 = 400 * 86_400 + 3_661;
    let counts = [0, 0, 0, 0, 1, 2].map(i32::to_be_bytes);
    [
        b"TZif".as_slice(),
        &[0; 16],
        counts.as_flattened(),
        &SECONDS_AHEAD.to_be_bytes(),
        b"\0\0X\0",
    ]
    .concat()
}

/// What a chart's files, with those of its subcharts, make necessary.
#[derive(Default)]
pub struct Needs {
    pub is_random: bool,
    pub reads_the_clock: bool,
    /// helm would follow such a reference to any file or host.
    has_outside_schema: bool,
}

impl Needs {
    pub fn note(&mut self, path: &str, bytes: &[u8]) {
        const RANDOM: [&str; 14] = [
            "randAlpha",
            "randNumeric",
            "randAscii",
            "randBytes",
            "randInt",
            "uuidv4",
            "genCA",
            "genSelfSignedCert",
            "genSignedCert",
            "genPrivateKey",
            "htpasswd",
            "bcrypt",
            "encryptAES",
            "shuffle",
        ];
        static CLOCK: LazyLock<Result<Regex, regex_lite::Error>> =
            LazyLock::new(|| Regex::new(r"\{\{[^}]*\b(now|ago)\b"));
        if path.ends_with("values.schema.json") {
            self.has_outside_schema |=
                serde_json::from_slice(bytes).map_or(true, |it| refers_outside(&it));
        }
        let text = String::from_utf8_lossy(bytes);
        if text.contains("{{") {
            self.is_random |= RANDOM.iter().any(|it| text.contains(it));
            let has_clock = |line: &str| {
                (line.contains("now") || line.contains("ago"))
                    && CLOCK.iter().any(|it| it.is_match(line))
            };
            self.reads_the_clock |= text.lines().any(has_clock);
        }
    }
}

fn refers_outside(schema: &Value) -> bool {
    match schema {
        Value::Array(all) => all.iter().any(refers_outside),
        Value::Object(all) => all
            .iter()
            .any(|(key, value)| match (key.as_str(), value.as_str()) {
                ("$ref" | "$dynamicRef" | "$recursiveRef", Some(target)) => {
                    !target.starts_with('#')
                }
                ("$schema", Some(draft)) => !["http", "https"]
                    .iter()
                    .any(|it| draft.starts_with(&format!("{it}://json-schema.org/"))),
                _ => refers_outside(value),
            }),
        _ => false,
    }
}

pub struct Template<'a> {
    pub program: &'a Program,
    pub chart: &'a Chart,
    /// Below the private folder, with the chart at `chart` or `chart.tgz`.
    pub files: Files,
    pub values: Vec<Value>,
    pub needs: Needs,
    pub capabilities: &'a Capabilities,
}

/// One object, with the template that has made it.
pub struct Object {
    pub source: String,
    pub body: Value,
}

impl Template<'_> {
    pub fn run(&self, is_shifted: bool) -> Result<Printed, Error> {
        let chart = self.chart;
        self.program.run(&chart.entry.file, |home, command| {
            self.files
                .iter()
                .try_for_each(|(path, bytes)| write(&home.join(path), bytes))?;
            let absent = [
                "KUBECONFIG",
                "HELM_PLUGINS",
                "HELM_CACHE_HOME",
                "HELM_CONFIG_HOME",
                "HELM_DATA_HOME",
            ];
            command
                .envs(absent.map(|name| (name, home.join(name))))
                .env("TZ", "UTC");
            if is_shifted {
                write(&home.join("zone"), &shifted_zone())?;
                command.env("TZ", home.join("zone"));
            }
            command
                .args(["template", "--skip-tests"])
                .args(&chart.flags);
            command.arg(format!("--namespace={}", chart.namespace));
            command.args(
                self.needs
                    .has_outside_schema
                    .then_some("--skip-schema-validation"),
            );
            let version = chart
                .kube_version
                .as_ref()
                .or(self.capabilities.kube_version.as_ref());
            command.args(version.map(|it| format!("--kube-version={it}")));
            command.args(
                self.capabilities
                    .api_versions
                    .iter()
                    .map(|it| format!("--api-versions={it}")),
            );
            for (index, values) in self.values.iter().enumerate() {
                let file = home.join(format!("values-{index}.yaml"));
                write(&file, yaml::to_yaml(values).as_bytes())?;
                command.arg("--values").arg(file);
            }
            let place = if self.files.contains_key("chart.tgz") {
                "chart.tgz"
            } else {
                "chart"
            };
            command.arg("--").args(&chart.release).arg(home.join(place));
            Ok(())
        })
    }

    pub fn objects(&self, printed: &str) -> Result<Vec<Object>, Fault> {
        let (mut objects, mut flaws) = (Vec::new(), Vec::new());
        for piece in format!("\n{printed}").split("\n---\n# Source: ").skip(1) {
            let (source, text) = piece.split_once('\n').unwrap_or((piece, ""));
            // Many charts write a label twice, and helm takes the last.
            let syntax =
                yaml::parse_with(source, &format!("{text}\n"), Merges::LastKeyWins, |node| {
                    let file = source.into();
                    let mut report = crate::manifest::Report::new(&file, &node, true);
                    report.flaws(&node, &mut String::new());
                    flaws.append(&mut report.faults);
                    let body = node.to_value();
                    let listed = body["items"]
                        .as_array()
                        .filter(|_| body["kind"] == "List")
                        .cloned();
                    let all = listed
                        .unwrap_or(vec![body])
                        .into_iter()
                        .filter(|it| it.as_object().is_none_or(|it| !it.is_empty()));
                    objects.extend(all.map(|body| Object {
                        source: source.into(),
                        body,
                    }));
                });
            flaws.extend(syntax);
        }
        match flaws.first() {
            None => Ok(objects),
            Some(flaw) => {
                let line = flaw.position.map_or(1, |it| it.line);
                Err(complaint::fault(
                    self.chart,
                    &format!(
                        "{} at line {line} of its output, {}",
                        flaw.file, flaw.message
                    ),
                ))
            }
        }
    }
}
