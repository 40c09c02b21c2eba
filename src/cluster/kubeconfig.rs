//! The current context of `KUBECONFIG`. kube's own loader fails on a `NO_PROXY` that kubectl reads, such
//! as one that ends in a comma, and its errors quote a proxy's password.

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::Config;
use kube::config::{Cluster, Kubeconfig};
use rustls::pki_types::{CertificateDer, pem::PemObject};

use crate::source::{Proxy, is_loopback};

/// With the cluster's `proxy-url`. None if there is no such file, or it is incomplete.
pub fn read() -> Option<(Config, Option<String>)> {
    let file = Kubeconfig::read().ok()?;
    let mut contexts = file.contexts.into_iter();
    let context = contexts
        .find(|it| Some(&it.name) == file.current_context.as_ref())?
        .context?;
    let mut clusters = file.clusters.into_iter();
    let cluster = clusters.find(|it| it.name == context.cluster)?.cluster?;
    let mut users = file.auth_infos.into_iter();
    let user = users.find(|it| Some(&it.name) == context.user.as_ref());
    let mut user = user.and_then(|it| it.auth_info).unwrap_or_default();
    if let Some(plugin) = user.exec.as_mut().filter(|it| it.provide_cluster_info) {
        plugin.cluster = Some((&cluster).try_into().ok()?);
    }
    let mut config = Config::new(cluster.server.as_ref()?.parse().ok()?);
    config.default_namespace = context.namespace.unwrap_or("default".into());
    config.root_cert = authorities(&cluster).ok()?;
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify == Some(true);
    config.disable_compression = cluster.disable_compression == Some(true);
    config.tls_server_name = cluster.tls_server_name;
    config.auth_info = user;
    Some((config, cluster.proxy_url))
}

fn authorities(cluster: &Cluster) -> Result<Option<Vec<Vec<u8>>>, tower::BoxError> {
    let pem = match (
        &cluster.certificate_authority_data,
        &cluster.certificate_authority,
    ) {
        (Some(data), _) => BASE64_STANDARD.decode(data)?,
        (None, Some(file)) => std::fs::read(file)?,
        (None, None) => return Ok(None),
    };
    let all = CertificateDer::pem_slice_iter(&pem).map(|it| it.map(|der| der.to_vec()));
    Ok(Some(all.collect::<Result<_, _>>()?))
}

/// As for kubectl: `proxy-url` always counts, the variables never for loopback, and capitals go first.
pub fn proxy(
    server: &http::Uri,
    proxy_url: Option<String>,
    variable: impl Fn(&str) -> Option<String>,
) -> Option<String> {
    let server: reqwest::Url = server.to_string().parse().ok()?;
    let capitals_first = |name: &str| {
        (variable(&name.to_uppercase()).filter(|it| !it.is_empty())).or(variable(name))
    };
    (proxy_url.filter(|it| !it.is_empty()))
        .or_else(|| Proxy::by_variables(&server, capitals_first).filter(|_| !is_loopback(&server)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_proxy_is_the_one_that_kubectl_takes() {
        let of = |server: &str, in_file: Option<&str>, variables: &[(&str, &str)]| {
            let variable = |name: &str| {
                let mut all = variables.iter().chain(&[("https_proxy", "lower")]);
                Some(all.find(|(it, _)| *it == name)?.1.to_owned())
            };
            proxy(
                &server.parse().unwrap(),
                in_file.map(String::from),
                variable,
            )
            .unwrap_or_default()
        };
        let api = "https://api.invalid:6443";

        assert_eq!(of(api, None, &[]), "lower");
        assert_eq!(of(api, None, &[("HTTPS_PROXY", "upper")]), "upper");
        assert_eq!(
            of(api, None, &[("NO_PROXY", "a"), ("no_proxy", "*")]),
            "lower"
        );
        assert_eq!(of(api, Some("own"), &[("NO_PROXY", "*")]), "own");
        for list in [",api.invalid,", "a, API.invalid:6443", "10.0.0.1/33,*"] {
            assert_eq!(of(api, None, &[("NO_PROXY", list)]), "", "{list}");
        }
        for own in ["https://127.0.0.2:1", "https://[::1]", "https://localhost"] {
            assert_eq!(of(own, None, &[]), "", "{own}");
            assert_eq!(of(own, Some("own"), &[]), "own");
        }
    }
}
