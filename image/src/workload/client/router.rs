//! Where each request goes: to the Service, or, as a proxy would send it, to each backend in turn.

use std::{collections::VecDeque, net::SocketAddr, sync::Arc};

use lab_model::{Instant, Stack, Via};

use super::{callee::Callee, transport::Transport};

/// One place that requests go to, with its connections.
#[derive(Clone)]
pub(super) struct Upstream {
    /// `None` for the Service's own address.
    pub(super) backend: Option<SocketAddr>,
    pub(super) transport: Arc<Transport>,
}

pub(super) struct Router {
    service: Callee,
    stack: Stack,
    /// The first is the next to be used.
    upstreams: VecDeque<Upstream>,
    /// Changes that are not due yet: when, which backend, and whether it is ready.
    coming: VecDeque<(Instant, SocketAddr, bool)>,
}

impl Router {
    pub(super) fn new(service: Callee, stack: Stack) -> Self {
        let mut router =
            Self { service, stack, upstreams: VecDeque::new(), coming: VecDeque::new() };
        if router.service.settings.via == Via::Service {
            router.upstreams.push_back(router.upstream(None));
        }
        router
    }

    pub(super) fn register(&mut self, due: Instant, backend: SocketAddr, ready: bool) {
        self.coming.push_back((due, backend, ready));
    }

    /// The old connections close with the last request that holds them.
    pub(super) fn reconnect(&mut self) {
        self.upstreams = self.upstreams.iter().map(|it| self.upstream(it.backend)).collect();
    }

    /// `None` if a proxy has no backend.
    pub(super) fn pick(&mut self) -> Option<Upstream> {
        while let Some((_, backend, ready)) = self.coming.pop_front_if(|it| it.0 <= Instant::now())
        {
            self.upstreams.retain(|it| it.backend != Some(backend));
            if ready {
                self.upstreams.push_back(self.upstream(Some(backend)));
            }
        }
        let next = self.upstreams.pop_front()?;
        self.upstreams.push_back(next.clone());
        Some(next)
    }

    fn upstream(&self, backend: Option<SocketAddr>) -> Upstream {
        let callee = self.service.at(backend.unwrap_or(self.service.address));
        Upstream { backend, transport: Transport::new(callee, self.stack).into() }
    }
}
