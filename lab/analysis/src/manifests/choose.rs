//! Choosing Services and workloads, or saying what there is to choose from.

use super::{ManifestError, injection, object::Object, set::ManifestSet, sort};

impl ManifestSet {
    /// The Services that match `requested`, or all that have a selector. The others have no pods.
    pub(super) fn list_services(
        &self,
        requested: Option<&str>,
    ) -> Result<Vec<&Object>, ManifestError> {
        let all = self.list_applied("Service");
        let all: Vec<_> = all.filter(|service| service.spec()["type"] != "ExternalName").collect();
        if !all.iter().copied().any(has_selector) {
            return Err(ManifestError::NoService);
        }
        let Some(name) = requested else {
            return Ok(all.into_iter().filter(|service| has_selector(service)).collect());
        };
        let matching: Vec<_> =
            all.iter().copied().filter(|service| service.answers_to(name)).collect();
        if matching.is_empty() {
            let candidates = all.iter().map(|service| self.describe_service(service));
            return Err(ManifestError::none_named("Service", name, "--service", candidates));
        }
        Ok(matching)
    }

    /// The one Service of a cell.
    pub(super) fn choose_service(&self, requested: Option<&str>) -> Result<&Object, ManifestError> {
        let all = self.list_services(requested)?;
        let is_primary =
            |service: &&Object| has_selector(service) && !self.is_redundant(service, &all);
        match Vec::from_iter(all.iter().copied().filter(is_primary))[..] {
            [] => Ok(all[0]),
            [only] => Ok(only),
            ref several => {
                let candidates = several.iter().map(|service| self.describe_service(service));
                let problem = "the manifests have several Services".into();
                Err(ManifestError::choice(problem, "server.service", candidates))
            }
        }
    }

    /// Whether `service` is headless and one of `all` has a cluster IP for the same pods, as is
    /// usual for a StatefulSet.
    pub(super) fn is_redundant(&self, service: &Object, all: &[&Object]) -> bool {
        let backends = self.list_backends(service);
        let has_same_pods =
            |other: &&Object| !is_headless(other) && self.list_backends(other) == backends;
        is_headless(service) && !backends.is_empty() && all.iter().any(has_same_pods)
    }

    /// `NAME`, or `NAMESPACE/NAME` if several namespaces have a Service of that name.
    pub(super) fn qualify_name(&self, service: &Object) -> String {
        let name = service.name();
        match self.list_applied("Service").filter(|other| other.name() == name).count() {
            1 => name.into(),
            _ => format!("{}/{name}", service.namespace()),
        }
    }

    fn describe_service(&self, service: &Object) -> String {
        let backends = self.list_backends(service);
        let backends = if backends.is_empty() { "nothing".into() } else { join_names(&backends) };
        format!("{} (in front of {backends})", self.qualify_name(service))
    }

    /// The workloads behind `service`. Those that only lint can read count if there is no other.
    pub(super) fn list_backends(&self, service: &Object) -> Vec<&Object> {
        let is_selected =
            |workload: &&Object| has_selector(service) && service.selects_pods_of(workload);
        let replicated = self.applied.iter().filter(|object| object.is_replicated());
        let backends: Vec<_> = replicated.filter(is_selected).collect();
        if !backends.is_empty() {
            return backends;
        }
        let unsupported = self.all.iter().filter(|object| object.is_unsupported_workload());
        unsupported.chain(self.list_applied("Pod")).filter(is_selected).collect()
    }

    /// The workload behind `service`, or the reason why a run cannot test that Service.
    pub(super) fn find_testable_backend(&self, service: &Object) -> Result<&Object, ManifestError> {
        match self.list_backends(service)[..] {
            _ if !has_selector(service) => Err(service.fault("has no selector, and so no pods")),
            [] => Err(self.explain_missing_endpoints(service)),
            _ if is_headless(service) => Err(service.fault(
                "is headless, so its callers choose a pod themselves; a run needs a cluster IP",
            )),
            [workload] if workload.is_replicated() => {
                self.check_observable(workload).map(|()| workload)
            }
            [workload] => Err(service.fault(format!(
                "is in front of {workload}; a run needs a Deployment, StatefulSet or DaemonSet"
            ))),
            ref several => Err(service.fault(format!(
                "selects the pods of {}; leave all but one of them out",
                join_names(several)
            ))),
        }
    }

    /// Whether a run can probe the pods of `workload` on the path that they have in production.
    pub(super) fn check_observable(&self, workload: &Object) -> Result<(), ManifestError> {
        if workload.pod()["hostNetwork"] == true {
            return Err(
                workload.fault("uses `hostNetwork`, and the lab probes a pod's own network")
            );
        }
        injection::describe_mesh(workload, &self.all).map_or(Ok(()), |mesh| {
            Err(workload.fault(format!(
                "runs with {mesh}. The lab cannot put your pods into a mesh, \
                 and results without it would not apply to production"
            )))
        })
    }

    fn explain_missing_endpoints(&self, service: &Object) -> ManifestError {
        let (namespace, selector) = (service.namespace(), &service.spec()["selector"]);
        let is_unexposed = |workload: &&Object| {
            let mut services = self.list_applied("Service").filter(|other| has_selector(other));
            workload.is_replicated() && !services.any(|other| other.selects_pods_of(workload))
        };
        let hints = self.all.iter().filter(is_unexposed).map(|workload| {
            let labels = &workload.template()["metadata"]["labels"];
            format!("\n  {workload} in `{}` has {labels}", workload.namespace())
        });
        let skipped = self
            .all
            .iter()
            .filter(|object| object.spec()["template"].is_object() && sort::rank(object).is_none());
        let skipped = skipped.map(|object| {
            format!(
                "\n  skipped {object} at {}: unsupported kind of `{}`",
                object.place,
                object.version()
            )
        });
        service.fault(format!(
            "would have no endpoints: its selector {selector} selects no pod in `{namespace}`{}",
            String::from_iter(hints.chain(skipped)),
        ))
    }

    pub(super) fn choose_workload(
        &self,
        flag: &'static str,
        name: &str,
    ) -> Result<&Object, ManifestError> {
        let all =
            self.applied.iter().filter(|object| object.is_replicated() || object.kind() == "Pod");
        match Vec::from_iter(all.clone().filter(|workload| workload.answers_to(name)))[..] {
            [only] => Ok(only),
            _ => {
                let candidates = all.map(ToString::to_string);
                Err(ManifestError::none_named("single workload", name, flag, candidates))
            }
        }
    }
}

fn has_selector(service: &Object) -> bool {
    service.spec()["selector"].as_object().is_some_and(|selector| !selector.is_empty())
}

pub(crate) fn is_headless(service: &Object) -> bool {
    service.spec()["clusterIP"] == "None"
}

fn join_names(objects: &[&Object]) -> String {
    Vec::from_iter(objects.iter().map(ToString::to_string)).join(" and ")
}
