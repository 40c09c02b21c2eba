//! The flags of `run` that concern rollouts.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::builder::TypedValueParser;
use reqwest::Url;

use crate::agent::Prometheus;

#[derive(clap::Args)]
pub struct RolloutFlags {
    /// The Prometheus that rollouts' checks query, such as http://prometheus.monitoring:9090
    #[arg(long, value_name = "URL", value_parser = WebAddress)]
    prometheus_url: Option<Url>,
    /// A file with a bearer token for Prometheus
    #[arg(long, value_name = "FILE")]
    prometheus_token_file: Option<PathBuf>,
    /// How many StackSets may start new pods beside their old ones at once [default: all]
    #[arg(long, value_name = "NUMBER")]
    pub max_concurrent_rollouts: Option<NonZeroUsize>,
}

impl RolloutFlags {
    pub fn prometheus(&self) -> Option<Prometheus> {
        let (url, token_file) = (
            self.prometheus_url.clone()?,
            self.prometheus_token_file.clone(),
        );
        Some(Prometheus { url, token_file })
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
                clap::Error::raw(
                    clap::error::ErrorKind::InvalidValue,
                    "--prometheus-url takes a URL that starts with http:// or https://\n",
                )
            })
    }
}
