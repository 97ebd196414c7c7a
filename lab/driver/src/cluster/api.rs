//! A client for a cluster's API server, whichever namespace its port is in.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::time::Duration;

use hyper::Uri;
use hyper_util::rt::{TokioExecutor, TokioIo};
use kube::client::{AuthError, ConfigExt};
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tower::{BoxError, ServiceBuilder};

use super::{ClusterError, api_retry::ApiRetryPolicy};
use crate::host::{Engine, NetworkNamespace};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// A client with the credentials in the kubeconfig of a cluster that the lab has made.
pub(crate) async fn client(
    engine: &Engine,
    kubeconfig: &Path,
) -> Result<kube::Client, ClusterError> {
    let namespace = engine.network_namespace().cloned();
    let built = async { build(Kubeconfig::read_from(kubeconfig)?, None, namespace).await }.await;
    built.map_err(|source| ClusterError::Kubeconfig { path: kubeconfig.to_owned(), source })
}

/// A client for one context of the user's kubeconfig, or why there is none.
pub(crate) async fn client_of_context(name: &str) -> Result<kube::Client, String> {
    let kubeconfig = Kubeconfig::read().map_err(|error| discreet(error.into()).to_string())?;
    let Some(named) = kubeconfig.contexts.iter().find(|it| it.name == name) else {
        let names = Vec::from_iter(kubeconfig.contexts.iter().map(|it| it.name.as_str()));
        return Err(format!("the kubeconfig has no such context, only [{}]", names.join(", ")));
    };
    let cluster = named.context.as_ref().map(|it| &it.cluster);
    let clusters = kubeconfig.clusters.iter().filter(|it| Some(&it.name) == cluster);
    if clusters.flat_map(|it| &it.cluster).any(|it| it.proxy_url.is_some()) {
        return Err("it has a `proxy-url`, and the lab connects only directly".into());
    }
    build(kubeconfig, Some(name), None).await.map_err(|error| discreet(error).to_string())
}

/// It ignores proxies, and has no read timeout that could end a quiet watch.
pub(super) async fn build(
    kubeconfig: Kubeconfig,
    context: Option<&str>,
    namespace: Option<NetworkNamespace>,
) -> Result<kube::Client, BoxError> {
    let options = KubeConfigOptions { context: context.map(Into::into), ..Default::default() };
    let config = kube::Config::from_custom_kubeconfig(kubeconfig, &options).await?;
    let tcp = tower::service_fn(move |server: Uri| Box::pin(connect(namespace.clone(), server)));
    let https = config.rustls_https_connector_with_connector(tcp)?;
    let http = hyper_util::client::legacy::Client::builder(TokioExecutor::new()).build(https);
    let service = ServiceBuilder::new()
        .map_err(discreet)
        .layer(config.base_uri_layer())
        .retry(ApiRetryPolicy::new())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(kube::Client::new(service, config.default_namespace))
}

/// kind publishes the API server on the loopback address of the engine's namespace.
async fn connect(
    namespace: Option<NetworkNamespace>,
    server: Uri,
) -> io::Result<TokioIo<TcpStream>> {
    let port =
        server.port_u16().unwrap_or(if server.scheme_str() == Some("http") { 80 } else { 443 });
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    let stream = match namespace {
        Some(it) => it.tcp_socket()?.connect(SocketAddr::from((Ipv4Addr::LOCALHOST, port))).await?,
        None => timeout(CONNECT_TIMEOUT, TcpStream::connect((host, port))).await??,
    };
    // Triggers are timed from the API call, so a request must not wait to be coalesced.
    stream.set_nodelay(true)?;
    Ok(TokioIo::new(stream))
}

/// kube's own messages quote the kubeconfig, and a credential plugin's environment and output.
fn discreet(error: BoxError) -> BoxError {
    if let Some(KubeconfigError::Parse(error)) = error.downcast_ref() {
        let line = error.location().map_or(String::new(), |it| format!(" at line {}", it.line()));
        return format!("the kubeconfig is malformed{line}").into();
    }
    let of_client = match error.downcast_ref() {
        Some(kube::Error::Auth(error)) => Some(error),
        _ => None,
    };
    match of_client.or(error.downcast_ref()) {
        None | Some(AuthError::AuthExecStart(_) | AuthError::ReadTokenFile(..)) => error,
        Some(_) => {
            "its user got no credentials; `kubectl version` with that context says why".into()
        }
    }
}
