//! One list and watch, with each change stamped as it arrives.
//!
//! kube's `watcher` reconnects without saying so, and the changes that it missed would then look
//! live. This reconnects by itself, and reports such a change as untimed.

use std::{collections::BTreeSet, convert::Infallible, fmt::Debug, pin::pin, time::Duration};

use futures::StreamExt;
use kube::{
    Api, Resource, ResourceExt,
    api::{ListParams, WatchEvent, WatchParams},
};
use lab_model::{
    Instant, Source, Span, Stamp,
    event::{ApiEvent, Body, Event},
};
use serde::de::DeserializeOwned;
use tokio::{
    sync::mpsc::UnboundedSender,
    time::{sleep, timeout},
};
use tower::BoxError;

use super::{
    Change, life_name,
    pulse::{BEAT, Pulse},
};

/// Before a broken watch lists again. It doubles while that fails.
const MIN_BACKOFF: Duration = Duration::from_millis(250);
const MAX_BACKOFF: Duration = Duration::from_secs(2);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
/// The API server ends a watch after 290 s, so one that lasts this long has lost its connection.
const STREAM_TIMEOUT: Span = Span::seconds(300);

pub(super) struct Follower<K, F> {
    api: Api<K>,
    selector: String,
    events: UnboundedSender<Event>,
    describe: F,
    known_names: BTreeSet<String>,
    backoff: Duration,
}

impl<K, F> Follower<K, F>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static,
    F: FnMut(Change<K>) -> Option<ApiEvent>,
{
    pub(super) async fn run(
        api: Api<K>,
        selector: String,
        events: UnboundedSender<Event>,
        describe: F,
    ) {
        let (known_names, backoff) = (BTreeSet::new(), MIN_BACKOFF);
        let mut follower = Self { api, selector, events, describe, known_names, backoff };
        loop {
            let Err(error) = follower.list_and_watch().await;
            follower.report_break(error.to_string());
            sleep(follower.backoff).await;
            follower.backoff = MAX_BACKOFF.min(follower.backoff * 2);
        }
    }

    async fn list_and_watch(&mut self) -> Result<Infallible, BoxError> {
        let list = call(self.api.list(&ListParams::default().labels(&self.selector))).await?;
        let stamp = Stamp::now(Source::List);
        let mut gone_names = self.known_names.clone();
        for object in list.items {
            let name = life_name(&object);
            gone_names.remove(&name);
            self.report_change(stamp, (name, Some(object)));
        }
        gone_names.into_iter().for_each(|name| self.report_change(stamp, (name, None)));
        self.report_listed();
        let mut version = list.metadata.resource_version.unwrap_or_default();
        loop {
            let opened = Instant::now();
            version = self.watch_from(version).await?;
            self.backoff = MIN_BACKOFF;
            sleep(MIN_BACKOFF.saturating_sub((Instant::now() - opened).to_wait())).await;
        }
    }

    /// Returns the last resource version, once the API server ends the watch.
    async fn watch_from(&mut self, mut version: String) -> Result<String, BoxError> {
        let parameters = WatchParams::default().labels(&self.selector);
        let mut stream = pin!(call(self.api.watch(&parameters, &version)).await?);
        let opened = Instant::now();
        let mut pulse = Pulse::new(opened);
        // Any change up to this version may have been made before the watch was open.
        let parameters = ListParams::default().labels(&self.selector).limit(1);
        let backlog_end = call(self.api.list_metadata(&parameters)).await?.metadata;
        let backlog_end = backlog_end.resource_version.unwrap_or_default();
        loop {
            let next = timeout(BEAT.to_wait(), stream.next()).await;
            let mut stamp = Stamp::now(Source::Watch);
            let stall = pulse.beat(stamp.latest);
            let (object, exists) = match next {
                Err(_) if stamp.latest > opened + STREAM_TIMEOUT => {
                    return Err("the connection to the API server was lost".into());
                }
                Err(_) => continue,
                Ok(None) => return Ok(version),
                Ok(Some(event)) => match event? {
                    WatchEvent::Added(object) | WatchEvent::Modified(object) => (object, true),
                    WatchEvent::Deleted(object) => (object, false),
                    WatchEvent::Bookmark(bookmark) => {
                        version = bookmark.metadata.resource_version;
                        continue;
                    }
                    WatchEvent::Error(status) => return Err(kube::Error::Api(status).into()),
                },
            };
            version = object.resource_version().unwrap_or_default();
            // Resource versions are decimal numbers of any length.
            let delay_reason = if (version.len(), &version) <= (backlog_end.len(), &backlog_end) {
                Some("a change was made while the watch was reconnecting".to_owned())
            } else {
                stall.map(|stall| {
                    format!("the runner stalled for {:.0?}, so a change came late", stall.to_wait())
                })
            };
            if let Some(reason) = delay_reason {
                self.report_break(reason);
                self.report_listed();
                stamp.source = Source::List;
            }
            self.report_change(stamp, (life_name(&object), exists.then_some(object)));
        }
    }

    fn report_change(&mut self, stamp: Stamp, (name, object): Change<K>) {
        match object {
            Some(_) => self.known_names.insert(name.clone()),
            None => self.known_names.remove(&name),
        };
        if let Some(event) = (self.describe)((name, object)) {
            self.send(stamp, event);
        }
    }

    fn report_break(&self, why: String) {
        let of = self.api.resource_url().to_owned();
        tracing::debug!("the watch of {of} broke: {why}");
        self.send(Stamp::now(Source::Watch), ApiEvent::WatchBroke { of, why });
    }

    fn report_listed(&self) {
        let of = self.api.resource_url().to_owned();
        self.send(Stamp::now(Source::Watch), ApiEvent::Listed { of });
    }

    fn send(&self, stamp: Stamp, event: ApiEvent) {
        // The runner drops the watches before it stops listening.
        _ = self.events.send(Event { stamp, body: Body::Api(event) });
    }
}

async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, BoxError> {
    let response = timeout(REQUEST_TIMEOUT, request).await;
    Ok(response.map_err(|_| format!("the API server did not answer in {REQUEST_TIMEOUT:?}"))??)
}

#[cfg(test)]
mod tests {
    use hyper::{Request, Response};
    use k8s_openapi::api::core::v1::Pod;
    use serde_json::json;
    use tokio::sync::mpsc::unbounded_channel;
    use tokio_util::task::AbortOnDropHandle;

    use super::*;

    fn format_list(version: u32) -> String {
        json!({ "metadata": { "resourceVersion": version.to_string() }, "items": [] }).to_string()
    }

    fn format_changes(versions: &[u32]) -> String {
        let lines = versions.iter().map(|version| {
            let version = version.to_string();
            let object = json!({ "metadata": { "name": version, "resourceVersion": version } });
            format!("{}\n", json!({ "type": "ADDED", "object": object }))
        });
        lines.collect()
    }

    #[tokio::test]
    async fn change_made_while_reconnecting_is_untimed_and_invalidates_the_run() {
        let mut responses = [
            ("labelSelector", format_list(7)),
            ("resourceVersion=7", format_changes(&[8])),
            ("limit=1", format_list(7)),
            ("resourceVersion=8", format_changes(&[9, 11])),
            ("limit=1", format_list(10)),
        ]
        .into_iter();
        let respond = move |request: Request<_>| {
            let next = responses.next();
            async move {
                let Some((query, body)) = next else { return std::future::pending().await };
                assert!(request.uri().query().unwrap().contains(query), "{}", request.uri());
                Ok::<_, Infallible>(Response::new(kube::client::Body::from(body.into_bytes())))
            }
        };
        let api = Api::<Pod>::all(kube::Client::new(tower::service_fn(respond), "default"));
        let (sender, mut events) = unbounded_channel();
        let describe = |(name, _): Change<Pod>| Some(ApiEvent::PodGone(name.into()));
        let follower = Follower::run(api, "app".into(), sender, describe);
        let _task = AbortOnDropHandle::new(tokio::spawn(follower));

        let (mut changes, mut break_reason) = (Vec::new(), None);
        while changes.len() < 3 {
            let event = timeout(REQUEST_TIMEOUT, events.recv()).await.unwrap().unwrap();
            match event.body {
                Body::Api(ApiEvent::WatchBroke { why, .. }) => break_reason = Some(why),
                Body::Api(ApiEvent::PodGone(_)) => {
                    // A stall of this test's own process makes a change late too.
                    assert_eq!(event.stamp.source == Source::List, break_reason.is_some());
                    changes.push(break_reason.take().is_some_and(|why| why.contains("reconnect")));
                }
                _ => {}
            }
        }
        assert_eq!(changes, [false, true, false]);
    }
}
