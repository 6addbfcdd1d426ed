//! `/metrics`, `/healthz` and `/readyz`.

use std::convert::Infallible;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use http_body_util::Full;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use oarsman_core::{Health, Registry};
use socket2::{Domain, Socket, Type};
use tokio::net::TcpListener;
use tracing::info;

const BACKLOG: i32 = 1024;

/// `0` binds nothing, and `:PORT` every address.
pub async fn bind(address: &str) -> Result<Option<TcpListener>> {
    if address == "0" {
        return Ok(None);
    }
    let listener = match address.strip_prefix(':').and_then(|port| port.parse().ok()) {
        Some(port) => bind_everywhere(port).await,
        None => TcpListener::bind(address).await,
    };
    listener.map(Some).with_context(|| {
        format!("cannot serve metrics on {address} (choose another --metrics-bind-address, or 0 for none)")
    })
}

/// IPv6 and IPv4 on one socket, or IPv4 alone on a machine without IPv6.
async fn bind_everywhere(port: u16) -> std::io::Result<TcpListener> {
    let Ok(socket) = Socket::new(Domain::IPV6, Type::STREAM, None) else {
        return TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).await;
    };
    socket.set_only_v6(false)?;
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&SocketAddr::from((Ipv6Addr::UNSPECIFIED, port)).into())?;
    socket.listen(BACKLOG)?;
    TcpListener::from_std(socket.into())
}

/// Serves for as long as the process runs, if there is a listener.
pub fn spawn(listener: Option<TcpListener>, registry: Registry, health: Health) -> Result<()> {
    if let Some(listener) = listener {
        info!(address = %listener.local_addr()?, "serving /metrics, /healthz and /readyz");
        tokio::spawn(serve(listener, registry, health));
    }
    Ok(())
}

async fn serve(listener: TcpListener, registry: Registry, health: Health) {
    let shared = Arc::new((registry, health));
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of file descriptors, most likely.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let shared = shared.clone();
        let service = service_fn(move |request| {
            std::future::ready(Ok::<_, Infallible>(answer(request.uri().path(), &shared.0, &shared.1)))
        });
        tokio::spawn(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .serve_connection(TokioIo::new(stream), service),
        );
    }
}

fn answer(path: &str, registry: &Registry, health: &Health) -> Response<Full<Bytes>> {
    let probe = |problems: Vec<String>| {
        if problems.is_empty() {
            (StatusCode::OK, "text/plain", "ok\n".to_owned())
        } else {
            (
                StatusCode::SERVICE_UNAVAILABLE,
                "text/plain",
                problems.join("\n") + "\n",
            )
        }
    };
    let (status, content_type, body) = match path {
        "/healthz" => probe(health.faults()),
        "/readyz" => probe(health.unready()),
        "/metrics" => {
            let mut text = String::new();
            let encoded = prometheus_client::encoding::text::encode(&mut text, registry);
            let status = encoded.map_or(StatusCode::INTERNAL_SERVER_ERROR, |()| StatusCode::OK);
            (
                status,
                "application/openmetrics-text; version=1.0.0; charset=utf-8",
                text,
            )
        }
        _ => (
            StatusCode::NOT_FOUND,
            "text/plain",
            "try /metrics, /healthz or /readyz\n".to_owned(),
        ),
    };
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpStream;

    use super::*;

    #[tokio::test]
    async fn a_bare_port_is_served_on_every_loopback_address_that_the_machine_has() {
        let listener = bind(":0").await.unwrap().unwrap();
        let port = listener.local_addr().unwrap().port();
        assert!(TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await.is_ok());
        let has_ipv6 = TcpListener::bind((Ipv6Addr::LOCALHOST, 0)).await.is_ok();
        assert_eq!(TcpStream::connect((Ipv6Addr::LOCALHOST, port)).await.is_ok(), has_ipv6);
    }
}
