//! Whom a client calls, and what it asks.

use std::{io, net::SocketAddr, sync::Arc};

use bytes::Bytes;
use http_body_util::Full;
use hyper::{HeaderMap, Method, Request, Uri, header::HOST, http::uri::Authority};
use lab_model::ClientSettings;

use crate::workload::WORK_PATH;

/// An address, and how to call it.
#[derive(Clone)]
pub(super) struct Callee {
    pub(super) address: SocketAddr,
    pub(super) settings: Arc<ClientSettings>,
    /// With the scheme and the authority, which HTTP/2 wants.
    template: Arc<Request<Bytes>>,
}

impl Callee {
    pub(super) fn new(address: SocketAddr, settings: ClientSettings) -> io::Result<Self> {
        let template = template(address, &settings).map_err(io::Error::other)?;
        Ok(Self { address, settings: settings.into(), template: template.into() })
    }

    /// The same request, as a proxy passes it on to a backend.
    pub(super) fn at(&self, address: SocketAddr) -> Self {
        Self { address, ..self.clone() }
    }

    pub(super) fn request(&self) -> Request<Full<Bytes>> {
        (*self.template).clone().map(Full::new)
    }

    pub(super) fn headers(&self) -> &HeaderMap {
        self.template.headers()
    }

    pub(super) fn authority(&self) -> &Authority {
        self.template.uri().authority().expect("the template has one")
    }
}

fn template(address: SocketAddr, settings: &ClientSettings) -> hyper::http::Result<Request<Bytes>> {
    let (hosts, others): (Vec<_>, Vec<_>) =
        settings.headers.iter().partition(|(name, _)| name.eq_ignore_ascii_case(HOST.as_str()));
    let uri = Uri::builder()
        .scheme("http")
        .authority(hosts.first().map_or_else(|| address.to_string(), |it| it.1.clone()))
        .path_and_query(settings.path.as_deref().unwrap_or(WORK_PATH));
    let method = settings.method.as_deref().unwrap_or(Method::GET.as_str());
    let head = Request::builder().method(method).uri(uri.build()?);
    let head = others.into_iter().fold(head, |head, (name, value)| head.header(name, value));
    head.body(settings.body.clone().into())
}
