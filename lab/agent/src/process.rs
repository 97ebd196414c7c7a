//! Finding and signalling a node's processes, with no help from the runtime.

use std::{collections::BTreeMap, fs, io, str::FromStr};

use lab_model::{Pid, protocol::Target};
use nix::{
    sys::signal::{Signal, kill},
    unistd,
};

use crate::{
    error::{Doing, Error, Result},
    namespace,
};

// Fields of /proc/PID/stat, counted from the one after the name.
const STATE: usize = 0;
const PARENT: usize = 1;
const START_TIME: usize = 19;
const CONTAINER_ID_LENGTH: usize = 64;
const POD_UID_LENGTH: usize = 36;

pub(crate) fn find(target: &Target) -> Result<Pid> {
    match target {
        Target::Process(pid) => Ok(*pid),
        Target::Container(id) => first_in_container(id),
        Target::Pod { uid, container } => {
            let in_container = container.as_deref().and_then(|id| first_in_container(id).ok());
            in_container.map_or_else(|| find_oldest_in_pod(uid), Ok)
        }
        Target::Program(name) => only_one_named(name),
    }
}

pub(crate) fn require_ordinary(pid: Pid) -> Result<()> {
    // To kill(2), 0 and what would wrap below it mean whole groups of processes.
    let is_ordinary = (2..=i32::MAX as u32).contains(&pid.0) && pid.0 != std::process::id();
    if is_ordinary { Ok(()) } else { Err(Error::Untouchable(pid.0)) }
}

/// A thread in the network namespace that most of a process's threads are in. istio-cni visits
/// other pods' namespaces, and may leave its first thread behind in one.
pub(crate) fn thread_at_home(process: Pid) -> Pid {
    let mut by_namespace = BTreeMap::<_, Vec<Pid>>::new();
    for thread in list_threads(process) {
        if let Ok(namespace) = fs::read_link(namespace::get_process_path(thread)) {
            by_namespace.entry(namespace).or_default().push(thread);
        }
    }
    let most = by_namespace.into_values().max_by_key(Vec::len);
    most.and_then(|threads| threads.first().copied()).unwrap_or(process)
}

/// The threads of every process but this one.
pub(crate) fn list_other_threads() -> impl Iterator<Item = Pid> {
    all().into_iter().flatten().filter(|pid| pid.0 != std::process::id()).flat_map(list_threads)
}

fn list_threads(process: Pid) -> impl Iterator<Item = Pid> {
    list_pids(&format!("/proc/{}/task", process.0)).into_iter().flatten()
}

/// Sends SIGKILL to `pid` if that is an agent which a signal has stopped. Returns whether it did.
pub fn kill_stopped_agent(pid: Pid) -> Result<bool> {
    let is_agent = read(pid, "cmdline").is_some_and(|words| words.contains("\0agent\0"));
    if is_agent && is_stopped(pid) {
        signal(pid, Signal::SIGKILL).map(|()| true)
    } else {
        Ok(false)
    }
}

pub(crate) fn is_alive(pid: Pid) -> bool {
    stat(pid, PARENT).is_some()
}

pub(crate) fn is_stopped(pid: Pid) -> bool {
    field(pid, STATE) == Some('T')
}

pub(crate) fn is_container_id(text: &str) -> bool {
    text.len() == CONTAINER_ID_LENGTH && text.bytes().all(|it| it.is_ascii_hexdigit())
}

pub(crate) fn signal(pid: Pid, signal: Signal) -> Result<()> {
    require_ordinary(pid)?;
    kill(unistd::Pid::from_raw(pid.0 as i32), signal).doing(format!("send {signal} to {}", pid.0))
}

fn all() -> Result<impl Iterator<Item = Pid>> {
    list_pids("/proc").doing("list /proc")
}

fn list_pids(directory: &str) -> io::Result<impl Iterator<Item = Pid> + use<>> {
    let entries = fs::read_dir(directory)?;
    Ok(entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok().map(Pid)))
}

fn only_one_named(name: &str) -> Result<Pid> {
    let has_name = |pid: &Pid| read(*pid, "comm").is_some_and(|it| it.trim_end() == name);
    // A child has its parent's name between fork and exec.
    let named: Vec<_> = all()?.filter(has_name).collect();
    let is_child = |pid: &Pid| stat(*pid, PARENT).is_some_and(|it| named.contains(&Pid(it as u32)));
    match named.iter().filter(|pid| !is_child(pid)).collect::<Vec<_>>()[..] {
        [&only] => Ok(only),
        ref several => Err(Error::NotOneProcess { name: name.into(), count: several.len() }),
    }
}

/// Every runtime and cgroup driver puts the container's id into the path of its cgroup.
fn first_in_container(id: &str) -> Result<Pid> {
    // A part of an id could be in any path.
    let oldest = find_oldest_in_cgroup(|cgroups| is_container_id(id) && cgroups.contains(id))?;
    oldest.ok_or_else(|| Error::NoContainer(id.into()))
}

fn find_oldest_in_pod(uid: &str) -> Result<Pid> {
    // The systemd cgroup driver writes the uid with underscores.
    let names = [uid.to_owned(), uid.replace('-', "_")].map(|uid| format!("pod{uid}"));
    let oldest = find_oldest_in_cgroup(|cgroups| {
        uid.len() == POD_UID_LENGTH && names.iter().any(|name| cgroups.contains(name))
    })?;
    oldest.ok_or_else(|| Error::NoContainer(format!("of the pod with uid {uid}")))
}

fn find_oldest_in_cgroup(is_match: impl Fn(&str) -> bool) -> Result<Option<Pid>> {
    let members = all()?.filter(|&pid| read(pid, "cgroup").is_some_and(|paths| is_match(&paths)));
    let oldest = members.filter_map(|pid| Some((stat(pid, START_TIME)?, pid.0))).min();
    Ok(oldest.map(|(_, pid)| Pid(pid)))
}

/// `None` if the process has gone meanwhile.
fn read(pid: Pid, file: &str) -> Option<String> {
    fs::read_to_string(format!("/proc/{}/{file}", pid.0)).ok()
}

fn stat(pid: Pid, number: usize) -> Option<u64> {
    field(pid, number)
}

fn field<T: FromStr>(pid: Pid, number: usize) -> Option<T> {
    let stat = read(pid, "stat")?;
    // The name before it may hold spaces and brackets.
    let (_, after_name) = stat.rsplit_once(") ")?;
    after_name.split(' ').nth(number)?.parse().ok()
}
