//! Targets and peers, as users write them.

use std::{fmt, net::IpAddr, str::FromStr};

use lab_model::{Pid, fault::IpNet};

/// The Kubernetes namespace of a pod that is named without one.
pub(super) const DEFAULT_NAMESPACE: &str = "default";

/// One or more network namespaces.
#[derive(Clone, Debug, PartialEq)]
pub enum Place {
    /// The one that `lab` runs in.
    Host,
    /// One that `ip netns` knows by this name, or the one in this file.
    Netns(String),
    /// That of a process.
    Process(Pid),
    /// That of a container of the engine.
    Container(String),
    /// Those of pods in the cluster that is kept.
    Pods(Pods),
}

/// `[NAMESPACE/]NAME` or `[NAMESPACE/]SELECTOR`.
#[derive(Clone, Debug, PartialEq)]
pub struct Pods {
    pub(super) namespace: Option<String>,
    /// A name, or a label selector.
    pub(super) which: String,
}

/// The other end of a target's traffic.
#[derive(Clone, Debug, PartialEq)]
pub enum Peer {
    /// An address or a range.
    Range(IpNet),
    /// Pods.
    Pods(Pods),
    /// A Service, which is named as one pod is.
    Service(Pods),
}

impl Pods {
    pub(super) fn is_selector(&self) -> bool {
        self.which.contains('=')
    }
}

/// Such a name stays one segment of a URL.
pub(super) fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.chars().all(|it| it.is_ascii_alphanumeric() || "-._".contains(it))
}

impl FromStr for Pods {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // A label's key may have a slash too, after a prefix with dots, which no namespace has.
        let split =
            text.split_once('/').filter(|(first, _)| is_name(first) && !first.contains('.'));
        let which = split.map_or(text, |(_, rest)| rest).into();
        let pods = Self { namespace: split.map(|(namespace, _)| namespace.into()), which };
        if pods.is_selector() || is_name(&pods.which) {
            Ok(pods)
        } else {
            Err("write a name as `shop/web-0`, or a selector as `shop/app=web`".into())
        }
    }
}

impl FromStr for Peer {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once('/') {
            Some(("pod", pods)) => pods.parse().map(Self::Pods),
            Some(("svc" | "service", name)) => match name.parse::<Pods>() {
                Ok(name) if !name.is_selector() => Ok(Self::Service(name)),
                _ => Err("write a Service as `svc/redis` or `svc/shop/redis`".into()),
            },
            _ => range(text).map(Self::Range),
        }
    }
}

fn range(text: &str) -> Result<IpNet, String> {
    let address = text.parse().map(|it: IpAddr| IpNet::from(it.to_canonical()));
    let range = (address.or_else(|_| text.parse::<IpNet>()))
        .map_err(|_| "write an address, a CIDR range, `pod/NAME` or `svc/NAME`")?;
    if range.addr() != range.network() {
        // `ip addr` prints one address so, and taking it for its whole network would cut more.
        Err(format!("write `{}` for one address, or `{}` for all", range.addr(), range.trunc()))
    } else if range.addr().to_canonical() != range.addr() {
        Err("write a range of IPv4 addresses as IPv4".into())
    } else {
        Ok(range)
    }
}

impl fmt::Display for Pods {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.namespace.iter().try_for_each(|namespace| write!(f, "{namespace}/"))?;
        f.write_str(&self.which)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_namespace_is_told_from_the_prefix_of_a_label() {
        for (text, namespace, which) in [
            ("web-0", None, "web-0"),
            ("shop/web-0", Some("shop"), "web-0"),
            ("shop/lab/role=server", Some("shop"), "lab/role=server"),
            ("app.kubernetes.io/name=web", None, "app.kubernetes.io/name=web"),
            ("app=web,a/b!=c", None, "app=web,a/b!=c"),
        ] {
            let expected = Pods { namespace: namespace.map(Into::into), which: which.into() };
            assert_eq!(text.parse(), Ok(expected));
        }
        for text in ["", "shop/", "/web", "shop/web/log", "shop/..", "web?watch"] {
            assert!(text.parse::<Pods>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_peer_is_never_guessed() {
        for (text, range) in [
            ("10.0.0.2", "10.0.0.2/32"),
            ("::ffff:10.0.0.2", "10.0.0.2/32"),
            ("fd00::/8", "fd00::/8"),
        ] {
            assert_eq!(text.parse(), Ok(Peer::Range(range.parse().unwrap())));
        }
        for text in ["10.0.0.2/24", "10.0.0.2:80", "redis", "svc/app=redis", "::ffff:0:0/96", ""] {
            assert!(text.parse::<Peer>().is_err(), "{text}");
        }
    }
}
