//! The flags of `run` that concern rollouts.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::builder::TypedValueParser;
use reqwest::Url;
use reqwest::header::{AUTHORIZATION, HeaderName, HeaderValue};

use crate::agent::Prometheus;

#[derive(clap::Args)]
pub struct RolloutFlags {
    /// The Prometheus that rollouts' checks query, such as http://prometheus.monitoring:9090
    #[arg(long, value_name = "URL", value_parser = WebAddress)]
    prometheus_url: Option<Url>,
    /// A file with a bearer token for Prometheus
    #[arg(long, value_name = "FILE")]
    prometheus_token_file: Option<PathBuf>,
    /// Certificates in PEM to trust for Prometheus, beside the system's
    #[arg(long, value_name = "FILE")]
    prometheus_ca_file: Option<PathBuf>,
    /// A header for each query, such as X-Scope-OrgID=shop for a tenant of Mimir; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = Header)]
    prometheus_header: Vec<(HeaderName, HeaderValue)>,
    /// How many StackSets may start new pods beside their old ones at once [default: all]
    #[arg(long, value_name = "NUMBER")]
    pub max_concurrent_rollouts: Option<NonZeroUsize>,
}

impl RolloutFlags {
    pub fn prometheus(&self) -> Option<Prometheus> {
        let mut prometheus = Prometheus::at(
            self.prometheus_url.clone()?,
            self.prometheus_ca_file.as_deref(),
        );
        prometheus.token_file = self.prometheus_token_file.clone();
        prometheus.headers = self.prometheus_header.iter().cloned().collect();
        Some(prometheus)
    }
}

fn refusal(message: &str) -> clap::Error {
    clap::Error::raw(clap::error::ErrorKind::InvalidValue, format!("{message}\n"))
}

/// `NAME=VALUE`, or `NAME: VALUE` as for curl. No message repeats it, in case it holds a secret.
#[derive(Clone)]
struct Header;

impl TypedValueParser for Header {
    type Value = (HeaderName, HeaderValue);

    fn parse_ref(
        &self,
        _: &clap::Command,
        _: Option<&clap::Arg>,
        value: &std::ffi::OsStr,
    ) -> Result<Self::Value, clap::Error> {
        let header = value.to_str().and_then(|text| {
            let (name, value) = text.split_once(['=', ':'])?;
            let value = Some(value.trim()).filter(|it| !it.is_empty())?;
            Some((name.trim().parse().ok()?, value.parse().ok()?))
        });
        match header {
            Some((name, _)) if name == AUTHORIZATION => Err(refusal(
                "--prometheus-header shows in the pod's arguments, so give a token in --prometheus-token-file",
            )),
            Some(header) => Ok(header),
            None => Err(refusal(
                "--prometheus-header takes NAME=VALUE, such as X-Scope-OrgID=shop",
            )),
        }
    }
}

/// clap's own message would repeat the value, which may hold a password.
#[derive(Clone)]
struct WebAddress;

impl TypedValueParser for WebAddress {
    type Value = Url;

    fn parse_ref(
        &self,
        _: &clap::Command,
        _: Option<&clap::Arg>,
        value: &std::ffi::OsStr,
    ) -> Result<Url, clap::Error> {
        let url = value.to_str().and_then(|text| Url::parse(text).ok());
        url.filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or_else(|| {
                refusal("--prometheus-url takes a URL that starts with http:// or https://")
            })
    }
}
