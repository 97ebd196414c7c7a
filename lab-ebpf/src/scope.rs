//! Which namespaces and processes are the lab's. The programs ignore all others.

use aya_ebpf::{bindings::BPF_NOEXIST, macros::map, maps::LruHashMap};
use lab_common::{Field, Watch};

use crate::kernel::{Object, config};

/// By cookie. Nothing says when a namespace dies, so the longest unused make room.
#[map]
static WATCHED: LruHashMap<u64, Watch> = LruHashMap::with_max_entries(16384, 0);

/// The deepest nesting of pid namespaces in which an agent can work.
const PID_LEVELS: u32 = 6;

#[inline(always)]
pub fn is_node(netns: u64) -> bool {
    netns == config(|config| &config.node_netns)
}

#[inline(always)]
pub fn watched(netns: u64) -> Option<Watch> {
    // SAFETY: the value is copied at once, and an update replaces it as a whole.
    unsafe { WATCHED.get(netns) }.copied()
}

/// Begins to probe a namespace if the current task is one of the node's. This is how a new pod
/// is seen from its first socket, before the API has told anyone of it.
#[inline(always)]
pub fn adopt(netns: u64) -> bool {
    let ours = config(|config| &config.adopt) != 0
        && !is_node(netns)
        && process_id(Object::current_task()).is_some();
    if ours {
        // Losing a race against the agent is fine: it made the same entry.
        let _ = WATCHED.insert(netns, Watch::default(), BPF_NOEXIST.into());
    }
    ours
}

/// The id of a task's process in the agent's pid namespace, if it is visible there.
#[inline(always)]
pub fn process_id(task: Object) -> Option<u32> {
    let pid = task.follow(Field::TaskLeader)?.follow(Field::TaskPid)?;
    let depth: u32 = pid.read(Field::PidLevel)?;
    let mut number = pid.member(Field::PidNumbers);
    for level in 0..PID_LEVELS {
        if level > depth {
            break;
        }
        let inode: u32 = number.follow(Field::NumberNamespace)?.read(Field::PidNamespaceInode)?;
        if inode == config(|config| &config.pid_namespace) {
            return number.read(Field::NumberValue);
        }
        number = number.plus(config(|config| &config.pid_number_size).into());
    }
    None
}
