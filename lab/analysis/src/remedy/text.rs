//! The text of each remedy.

use std::fmt::{self, Formatter};

use lab_model::{Period, Protocol, Span};

use super::{Action, Remedy, Requirement, Shutdown};
use crate::{Band, DeclaredSettings, HookKind, ReadinessKind, UpdateStrategy};

impl Action {
    /// What this action adds to the title of a cause, if it narrows the cause down.
    pub(crate) fn get_qualifier(self) -> Option<&'static str> {
        Some(match self {
            Self::FixHook => "since the preStop hook failed",
            Self::UnpublishNotReadyAddresses => {
                "since `publishNotReadyAddresses` kept the pod in service"
            }
            Self::ServeKeepAliveConnections => "by a stopping pod, on a keep-alive connection",
            Self::RaiseGrace => "by SIGKILL at the end of the grace period",
            Self::DelayReadiness => "by a new pod that could not serve yet",
            Self::TolerateDependencyOutage => "while the pod could not reach its dependency",
            _ => return None,
        })
    }
}

impl fmt::Display for Remedy {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.write_action(f)?;
        if self.is_after_backoff {
            f.write_str(
                " One failed connect fails every call until the next, unless calls wait for the \
                 channel (gRPC's wait-for-ready).",
            )?;
        }
        Ok(())
    }
}

impl Remedy {
    fn write_action(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let settings @ DeclaredSettings { grace, replicas, .. } = &self.settings;
        let close_signal = match settings.protocol {
            Protocol::Http1 => "answer each request with `Connection: close`",
            Protocol::H2c | Protocol::Grpc => "send GOAWAY (gRPC's graceful stop)",
            Protocol::Tcp => "tell the client to reconnect",
        };
        match self.action {
            Action::RaiseSleep => self.write_sleep(f),
            Action::FixHook => self.write_hook_failure(f),
            Action::DelayHook => write!(
                f,
                "No sleep can be put before this preStop hook. Have the hook wait {} before it does \
                 anything else, while the pod serves as usual. Or replace the hook with {}.",
                self.compute_replacement().0,
                self.format_sleep_action()
            ),
            Action::RaiseGrace => match self.compute_requirement().raise_settings(settings) {
                (_, needed) if needed > *grace => write!(
                    f,
                    "Set `terminationGracePeriodSeconds` to at least {}, plus the longest request; it is now {}.",
                    needed.duration().as_secs(),
                    grace.duration().as_secs()
                ),
                _ => write!(
                    f,
                    "Raise `terminationGracePeriodSeconds` above the preStop sleep plus the longest \
                     request; it is now {}.",
                    grace.duration().as_secs()
                ),
            },
            Action::CloseKeepAliveConnections => write!(
                f,
                "Removing an endpoint moves only new connections, so no sleep helps. After the stop \
                 signal, go on serving open connections and {close_signal}; exit only once they have \
                 closed or gone quiet. If the server cannot do that, turn keep-alive off in its callers."
            ),
            Action::ServeKeepAliveConnections => write!(
                f,
                "Removing an endpoint moves only new connections, so no sleep helps. While the pod \
                 stops, serve the requests on open connections as usual, and {close_signal}."
            ),
            Action::AddReplica => write!(
                f,
                "Run at least 2 replicas; there is now {replicas}, so no pod is ready until its \
                 replacement has started."
            ),
            Action::LowerMaxUnavailable => {
                write!(f, "Set `maxUnavailable: 0` and `maxSurge: 1`")?;
                if let UpdateStrategy::Rolling { max_unavailable } = settings.strategy {
                    write!(f, "; the strategy now lets {max_unavailable} of {replicas} replicas be down")?;
                }
                f.write_str(".")
            }
            Action::ProbeServingPort => f.write_str(match settings.readiness {
                ReadinessKind::Absent => "Add a readiness probe on the Service's target port; there is none.",
                ReadinessKind::Unknown => "Give the pod a readiness probe that passes only once it listens.",
                ReadinessKind::Tcp | ReadinessKind::Application => {
                    "The readiness probe passes before the Service's target port listens. Point the \
                     probe at that port."
                }
            }),
            Action::DelayReadiness => f.write_str(match settings.readiness {
                ReadinessKind::Absent | ReadinessKind::Unknown => {
                    "Give the pod a readiness probe on an endpoint that fails until it can serve."
                }
                ReadinessKind::Tcp => {
                    "The `tcpSocket` readiness probe passes as soon as the port is open. Probe an \
                     endpoint that fails until the pod can serve."
                }
                ReadinessKind::Application => {
                    "The readiness probe passes while the pod is still loading. Have its endpoint \
                     fail until the pod can serve."
                }
            }),
            Action::DetectFailureSooner => self.write_detection(f),
            Action::ShortenIdleTimeout => self.write_idle_timeout(f),
            Action::RaiseServerTimeout => {
                let waits = self.durations.unwrap_or_default();
                write!(
                    f,
                    "The server closed the connection {} into the request, so the clients' idle \
                     timeout cannot help. Raise the server's write or request timeout above the time \
                     that these requests need, which is at least {}, or make them faster. If it has no \
                     such timeout, look in its log for a panic or a killed worker.",
                    format_range(waits),
                    format_millis(waits.hi + Span::millis(1)),
                )
            }
            Action::ConfigureKeepalive => match settings.client_keepalive {
                Some(keepalive) => write!(
                    f,
                    "Requests fail until a keepalive goes unanswered, so shorten the clients' \
                     keepalive interval; it is now {keepalive}."
                ),
                None => f.write_str(
                    "With no FIN or reset, TCP tries for about 15 minutes, whatever the endpoints say, \
                     so give the clients keepalives (HTTP/2 PINGs) or TCP_USER_TIMEOUT.",
                ),
            },
            Action::UnpublishNotReadyAddresses => f.write_str(
                "Remove `publishNotReadyAddresses: true` from the Service, and give peer discovery a \
                 headless Service of its own. It keeps terminating and starting pods in service, so no \
                 sleep or probe helps.",
            ),
            Action::FailReadinessBeforeRestart => write!(
                f,
                "Have the pod leave the Service before its container restarts: the liveness probe's \
                 `periodSeconds` × `failureThreshold` must exceed the readiness probe's, which is {} × {}.",
                settings.readiness_period, settings.readiness_threshold
            ),
            Action::CheckDataplane => f.write_str(
                "The shutdown settings suffice for the drops that were measured, and a node had not \
                 dropped the pod. Check that node's kube-proxy or mesh proxy.",
            ),
            Action::FinishRequests => f.write_str(
                "The sleep is long enough. Have the server finish its open requests after the stop \
                 signal, before it exits.",
            ),
            Action::UseRollingUpdate => f.write_str(
                "Set the strategy to `RollingUpdate`; it is now `Recreate`, which stops every pod before \
                 it starts one.",
            ),
            Action::AddDisruptionBudget => f.write_str(
                "Add a PodDisruptionBudget with `maxUnavailable: 1`; there is none, so a drain evicts \
                 all of a node's replicas at once.",
            ),
            Action::KeepReplicaReady => f.write_str(
                "Every replica was unready at once. Do not let readiness or liveness depend on anything \
                 that all replicas share.",
            ),
            Action::TolerateDependencyOutage => f.write_str(
                "No shutdown setting helps. Have the server retry its calls to the dependency, or answer \
                 from a fallback, and make the dependency redundant.",
            ),
            Action::ShortenDependencyTimeout => f.write_str(
                "Give calls to the dependency a shorter timeout than the clients have, so that the server \
                 can still answer, from a fallback or with an error.",
            ),
            Action::TestUpstream => f.write_str(
                "This pod was not stopping, and passed on a failure of a service that it calls. Test \
                 that Service with `lab advise`, and have this pod retry what is safe to repeat.",
            ),
            Action::ReadServerLog => f.write_str(
                "A pod that was neither starting nor stopping gave these answers, so no shutdown setting \
                 helps. Its log has the reason.",
            ),
            Action::RetryAfterCrash => f.write_str(
                "No shutdown setting helps a crash, so have the clients retry on a new connection what \
                 is safe to repeat.",
            ),
            Action::RaiseCpuLimit => {
                f.write_str("Raise the container's CPU limit, or remove it and keep the request.")
            }
            Action::AvoidPortReuse => f.write_str(
                "Connects that a dead pod never answers leave such entries, so keep the pod listening \
                 until every node has dropped it, and give each connect a new source port.",
            ),
            Action::RetryWithBackoff => f.write_str(
                "The fault did this by design; to survive a real one, retry with backoff for longer than \
                 it lasts.",
            ),
            Action::ShortenConnectTimeout => f.write_str(
                "The fault did this by design; to survive a real one, give connects a short timeout of \
                 their own and retry on a new connection.",
            ),
            Action::AllowCallerEarlier => f.write_str(
                "Each proxy applies a policy in its own time, so allow a new caller well before it calls, \
                 and expect denials for a moment after a policy is removed.",
            ),
            Action::AddMeshRetry => f.write_str(
                "The sidecar's response flags name its reason; a retry policy for that condition hides it \
                 from the client.",
            ),
            Action::UseNativeSidecar => f.write_str(
                "A classic sidecar gets SIGTERM at once and drains for 5 s, so make it a native one, or \
                 set `terminationDrainDuration` to cover the server's whole shutdown.",
            ),
            Action::DrainBeforeProxyRestart => f.write_str(
                "A ztunnel takes its connections with it, so drain a node before its ztunnel is replaced, \
                 and roll it rather than delete it, so that the next one is ready first.",
            ),
            Action::InspectRequest => f.write_str(
                "The record shows no cause; `lab explain --request` tells what was seen of each.",
            ),
        }
    }

    fn compute_requirement(&self) -> Requirement {
        Requirement::compute(&self.settings, &self.shutdowns)
    }

    fn write_sleep(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (settings, requirement) = (&self.settings, self.compute_requirement());
        let (sleep, grace) = requirement.raise_settings(settings);
        if sleep > settings.hook.sleep {
            match settings.hook.sleep {
                current if settings.hook.has_unknown_step && current == Period::default() => {
                    write!(f, "Begin the preStop hook with a sleep of {sleep}. ")?;
                }
                current if current == Period::default() => {
                    write!(f, "Sleep {sleep} in preStop; there is no sleep now. ")?
                }
                current => write!(f, "Sleep {sleep} in preStop; it is now {current}. ")?,
            }
        }
        if grace > settings.grace {
            let [needed, current] = [grace, settings.grace].map(|grace| grace.duration().as_secs());
            write!(f, "Set `terminationGracePeriodSeconds` to {needed}; it is now {current}. ")?;
        }
        write!(f, "{requirement}")?;
        if self.shutdowns.iter().any(|shutdown| shutdown.was_last_endpoint) {
            f.write_str(" The last ready pod is dropped only once its replacement is Ready, so another replica is safer.")?;
        }
        Ok(())
    }

    fn write_hook_failure(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let hook = self.settings.hook;
        match self.durations {
            _ if hook.kind == HookKind::Malformed => {
                return f.write_str(
                    "The preStop hook fails at once, since its `command` is split into words wrongly. \
                     Write it as `[sleep, \"N\"]` or as `[sh, -c, \"SCRIPT\"]`.",
                );
            }
            Some(measured) => write!(
                f,
                "The preStop hook should sleep {}, but the stop signal came {} after the deletion, so \
                 the hook failed and a longer sleep in it cannot help. The image may lack `sh` or `sleep`.",
                hook.sleep,
                format_range(measured)
            )?,
            None => f.write_str("An `exec` hook fails at once if the image lacks its programs.")?,
        }
        let verb = match hook.has_other_command {
            true => "Add the hook's programs to the image. Or, if only the sleep matters, replace",
            false => "Replace",
        };
        write!(
            f,
            " {verb} the hook with {}, which kubelet runs itself.",
            self.format_sleep_action()
        )
    }

    /// The sleep and grace period if the hook only slept, so that its present duration does not count.
    fn compute_replacement(&self) -> (Period, Period) {
        let shutdowns = Vec::from_iter(self.shutdowns.iter().map(|shutdown| Shutdown {
            slept: shutdown.signalled.unwrap_or(shutdown.slept),
            ..shutdown.clone()
        }));
        Requirement::compute(&self.settings, &shutdowns).raise_settings(&self.settings)
    }

    fn format_sleep_action(&self) -> String {
        let (sleep, grace) = self.compute_replacement();
        let [sleep, needed, current] =
            [sleep, grace, self.settings.grace].map(|period| period.duration().as_secs());
        let action = format!("`preStop: {{ sleep: {{ seconds: {sleep} }} }}`");
        match needed > current {
            true => format!("{action} (and `terminationGracePeriodSeconds: {needed}`)"),
            false => action,
        }
    }

    fn write_detection(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let DeclaredSettings {
            readiness,
            readiness_period: period,
            readiness_threshold: threshold,
            ..
        } = self.settings;
        match readiness {
            ReadinessKind::Absent | ReadinessKind::Tcp => f.write_str(
                "Give the pod a readiness probe that the application itself answers, so that a pod that \
                 cannot serve leaves the Service, and ",
            )?,
            _ if period <= Period::seconds(1) && threshold <= 1 => {
                f.write_str("The readiness probe is already as quick as it can be, so ")?;
            }
            _ => write!(
                f,
                "Lower the readiness probe's period and threshold, now {period} and {threshold}, so that \
                 a pod that cannot serve leaves the Service sooner, and "
            )?,
        }
        f.write_str("have the clients retry on a new connection.")
    }

    fn write_idle_timeout(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str("Set the clients' idle timeout below the server's")?;
        if let Some(idle) = self.durations {
            write!(f, ", which closed connections after {} idle", format_millis(idle.lo))?;
        }
        match self.settings.client_idle_timeout {
            Some(timeout) => write!(f, "; it is now {timeout}.")?,
            None => f.write_str("; they now have none.")?,
        }
        f.write_str(
            " Retry what is safe to repeat when a keep-alive connection closes with no response.",
        )
    }
}

/// How the sleep follows from the drops.
impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let [latest, margin] = [self.latest_drop, self.margin].map(format_millis);
        match self.drops {
            Some(drops) if drops.hi == self.latest_drop => write!(
                f,
                "Callers dropped the pod {} after its deletion, and the margin for their spread is {margin}.",
                format_range(drops)
            ),
            Some(drops) => write!(
                f,
                "Callers dropped the pod {} after its deletion, but can take {latest} when other \
                 endpoints change too, and the margin is {margin}.",
                format_range(drops)
            ),
            None => {
                write!(f, "Callers can take {latest} to drop the pod, and the margin is {margin}.")
            }
        }
    }
}

fn format_millis(span: Span) -> String {
    format!("{span:.0}")
}

fn format_range(range: Band) -> String {
    match [range.lo, range.hi].map(format_millis) {
        [lowest, highest] if lowest == highest => highest,
        [_, highest] => format!("{:.0} to {highest}", range.lo.as_millis()),
    }
}
