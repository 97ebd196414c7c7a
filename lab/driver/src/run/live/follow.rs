//! Keeps a watch's targets, peers and address names up to date.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    net::IpAddr,
};

use futures::future::join_all;
use lab_analysis::record::watch::{ChangeKind, Entry};
use lab_model::{Instant, NetnsId, PodName, fault::IpNet, protocol::Command};

use super::{
    Session,
    directory::{Candidate, Located},
    lookup::{LOOKUP_TIMEOUT, Lookup},
};
use crate::run::RunError;

struct TargetListing {
    candidates: Vec<Candidate>,
    /// The attached pods that still exist and no longer match.
    unselected: Vec<(NetnsId, Located)>,
}

pub(super) struct Follower {
    name_lookup: Lookup<BTreeMap<IpAddr, String>>,
    /// One for each peer, because a selector that matches no pod at the moment fails.
    peer_lookups: Vec<Lookup<Vec<IpNet>>>,
    target_lookup: Lookup<TargetListing>,
    address_names: BTreeMap<IpAddr, String>,
    /// By id, the pods that have run a container and have not been attached.
    unwatched_pods: HashMap<String, PodName>,
    /// The ids that cannot be missed: attached before, reported as missed, or ended before the watch.
    settled_ids: HashSet<String>,
    has_listed: bool,
    /// `None` once the current outage has been reported.
    lookup_deadline: Option<Instant>,
}

impl Follower {
    pub(super) fn new(session: &Session) -> Self {
        Self {
            name_lookup: Lookup::new(),
            peer_lookups: session.peer_specs.iter().map(|_| Lookup::new()).collect(),
            target_lookup: Lookup::new(),
            address_names: BTreeMap::new(),
            unwatched_pods: HashMap::new(),
            settled_ids: session.list_attached_ids(),
            has_listed: false,
            lookup_deadline: Some(Instant::now() + LOOKUP_TIMEOUT),
        }
    }

    pub(super) async fn refresh(
        &mut self,
        session: &mut Session,
        entries: &mut Vec<Entry>,
    ) -> Result<(), RunError> {
        let peers =
            self.peer_lookups.iter_mut().zip(session.peer_specs.clone()).map(|(lookup, peer)| {
                let directory = session.directory.clone();
                lookup.wait_for_answer(async move { directory.resolve(&[peer]).await })
            });
        let directory = session.directory.clone();
        let (names, peers, listing) = tokio::join!(
            self.name_lookup.wait_for_answer(async move { directory.names().await }),
            join_all(peers),
            self.target_lookup.wait_for_answer(list_targets(session)),
        );
        for (address, name) in names.unwrap_or_default() {
            if self.address_names.insert(address, name.clone()).as_ref() != Some(&name) {
                entries.push(Entry::Name(address, name));
            }
        }
        session.peers.extend(peers.into_iter().flatten().flatten());
        session.peers.sort();
        session.peers.dedup();

        let Some(TargetListing { candidates, unselected }) = listing else {
            if self.lookup_deadline.take_if(|deadline| *deadline < Instant::now()).is_some() {
                if let Some(error) = &self.target_lookup.last_error {
                    tracing::warn!("cannot list the targets: {error}");
                }
                session.targets.note_change("new targets".into(), ChangeKind::LookupFailed);
            }
            return Ok(());
        };
        self.lookup_deadline = Some(Instant::now() + LOOKUP_TIMEOUT);
        self.attach_new(session, &candidates, entries).await?;
        self.report_missed(session, &candidates);
        for (netns, pod) in unselected {
            if session.targets.unselect(netns, &pod.id) {
                session.agents.tell(&pod.node, &Command::Detach(netns)).await?;
            }
        }
        Ok(())
    }

    async fn attach_new(
        &mut self,
        session: &mut Session,
        candidates: &[Candidate],
        entries: &mut Vec<Entry>,
    ) -> Result<(), RunError> {
        let mut known_ids = session.list_attached_ids();
        for Candidate { located, .. } in candidates.iter().filter(|found| found.is_attachable) {
            if !known_ids.insert(located.id.clone()) {
                continue;
            }
            match session.attach(located.clone(), |event| entries.push(Entry::Event(event))).await {
                Ok(is_new) => {
                    self.settled_ids.insert(located.id.clone());
                    if is_new {
                        session.targets.note_change(located.name.clone(), ChangeKind::Added);
                    }
                }
                // It has no namespace yet, or has none any more.
                Err(error @ RunError::BadAim { .. }) => tracing::debug!("{error}"),
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn report_missed(&mut self, session: &mut Session, candidates: &[Candidate]) {
        for Candidate { located, is_attachable, has_run } in candidates {
            if !self.has_listed && !is_attachable {
                self.settled_ids.insert(located.id.clone());
            } else if *has_run {
                self.unwatched_pods.insert(located.id.clone(), located.name.clone());
            }
        }
        self.has_listed = true;
        self.unwatched_pods.retain(|id, name| {
            if self.settled_ids.contains(id) {
                return false;
            }
            let is_attachable =
                candidates.iter().any(|found| found.is_attachable && found.located.id == *id);
            if !is_attachable {
                self.settled_ids.insert(id.clone());
                session.targets.note_change(name.clone(), ChangeKind::Missed);
            }
            is_attachable
        });
    }
}

/// A pod that the API server no longer has stays attached, since its processes may still run.
fn list_targets(
    session: &Session,
) -> impl Future<Output = Result<TargetListing, RunError>> + use<> {
    let (directory, places) = (session.directory.clone(), session.places.clone());
    let attached =
        Vec::from_iter(session.targets.list_aliases().map(|(netns, alias)| (netns, alias.clone())));
    async move {
        let (candidates, mut unselected) = (directory.list_candidates(&places).await?, Vec::new());
        let selected_ids: HashSet<_> = candidates.iter().map(|found| &found.located.id).collect();
        for (netns, alias) in attached {
            if !selected_ids.contains(&alias.id) && directory.has_pod(&alias).await? {
                unselected.push((netns, alias));
            }
        }
        Ok(TargetListing { candidates, unselected })
    }
}
