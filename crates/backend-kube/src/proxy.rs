//! Which proxy the environment asks for, by kubectl's rules. kube makes the connection.

use std::net::IpAddr;

use http::Uri;
use hyper_util::client::proxy::matcher::Matcher;

pub(crate) fn from_environment(server: &Uri) -> Option<String> {
    choose(server, |name| std::env::var(name).ok())
}

pub(crate) fn ip_address(server: &Uri) -> Option<IpAddr> {
    server.host()?.trim_matches(['[', ']']).parse().ok()
}

fn choose(server: &Uri, environment: impl Fn(&str) -> Option<String>) -> Option<String> {
    let variable = |name: &str| {
        let spellings = [name.to_owned(), name.to_lowercase()];
        spellings
            .iter()
            .filter_map(|name| environment(name))
            .find(|value| !value.is_empty())
    };
    if server.host() == Some("localhost") || ip_address(server).is_some_and(|address| address.is_loopback()) {
        return None;
    }
    let is_plain = server.scheme_str() == Some("http");
    let proxy = variable(if is_plain { "HTTP_PROXY" } else { "HTTPS_PROXY" })?;

    // The matcher knows neither ports nor `*.`.
    let port = format!(":{}", server.port_u16().unwrap_or(if is_plain { 80 } else { 443 }));
    let exceptions = variable("NO_PROXY").unwrap_or_default().to_lowercase();
    let exceptions: Vec<_> = exceptions
        .split(',')
        .map(str::trim)
        .map(|entry| {
            entry
                .strip_suffix(&port)
                .unwrap_or(entry)
                .trim_start_matches("*.")
                .trim_matches(['[', ']'])
        })
        .filter(|entry| !entry.is_empty())
        .collect();
    if exceptions.contains(&"*") {
        return None;
    }
    Matcher::builder()
        .all("http://any")
        .no(exceptions.join(","))
        .build()
        .intercept(server)?;
    Some(if proxy.contains("://") {
        proxy
    } else {
        format!("http://{proxy}")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn proxy_variables_are_read_as_kubectl_reads_them() {
        let proxied = Some("http://proxy:3128");
        for (server, no_proxy, expected) in [
            ("https://api.example.org", "", proxied),
            ("http://api.example.org", "", Some("socks5://plain:1080")),
            ("https://127.0.0.1:6443", "", None),
            ("https://[::1]:6443", "", None),
            ("https://localhost:6443", "", None),
            ("https://api.example.org", "other, example.org,", None),
            ("https://api.example.org", "*.EXAMPLE.org", None),
            ("https://api.notexample.org", "example.org", proxied),
            ("https://api.example.org:6443", "example.org:6443", None),
            ("https://api.example.org:6443", "example.org:443", proxied),
            ("https://10.1.2.3", "10.0.0.0/8", None),
            ("https://10.1.2.3", "a,*", None),
        ] {
            let environment = |name: &str| match name {
                "https_proxy" => Some("proxy:3128".to_owned()),
                "HTTP_PROXY" => Some("socks5://plain:1080".to_owned()),
                "NO_PROXY" => Some(no_proxy.to_owned()),
                _ => None,
            };
            assert_eq!(
                choose(&server.parse().unwrap(), environment).as_deref(),
                expected,
                "{server} {no_proxy}"
            );
        }
    }
}
