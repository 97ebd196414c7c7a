//! The runner's side of agents on other kernels. `cargo xtask vm-test` supplies the machines.

mod clocks;
#[path = "../../agent/tests/namespaces/network.rs"]
#[expect(dead_code, reason = "other tests use the rest")]
mod network;
mod node;

use std::{
    env,
    io::{self, Write},
    iter,
    process::Stdio,
    time::Duration,
};

use lab_driver::{
    cluster::Exec,
    run::{Agents, Inbox},
};
use lab_model::{Instant, event::Event};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, ChildStdout, Command},
    runtime::Handle,
    time::timeout,
};

use self::network::Host;

const LAB: &str = env!("CARGO_BIN_EXE_lab");
/// An emulated machine on a busy host may be very slow.
const PATIENCE: Duration = Duration::from_secs(600);

/// What runs the words that are added to it in a virtual machine, if there is one to be had.
fn machine() -> Option<Command> {
    let Some((xtask, suite)) = env::var_os("LAB_XTASK").zip(env::var_os("LAB_VM_SUITE")) else {
        // Unlike `eprintln!`, this is not captured.
        _ = writeln!(io::stderr(), "SKIPPED: it needs a machine; `cargo xtask vm-test` has one");
        return None;
    };
    let mut machine = Command::new(xtask);
    machine.arg("vm-run").arg(suite);
    Some(machine)
}

/// A process that is an agent, or will become one. It ends when its input does.
struct Process {
    child: Child,
    stdout: BufReader<ChildStdout>,
    began: Instant,
}

impl Process {
    fn start(host: &Host, command: &mut Command) -> Self {
        let (began, runtime) = (Instant::now(), Handle::current());
        let mut child = host.enter(|| {
            let _runtime = runtime.enter();
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap()
        });
        Self { stdout: BufReader::new(child.stdout.take().unwrap()), child, began }
    }
}

/// Agents, with the runner's own code at this end of their pipes.
struct Runner {
    agents: Agents,
    inbox: Inbox,
    /// Those so far, each on the clock that it was read on.
    events: Vec<Event>,
    children: Vec<Child>,
}

impl Runner {
    async fn greet(processes: Vec<(&str, Process)>) -> Self {
        let began = processes.iter().map(|(_, it)| it.began).min().unwrap();
        let (mut pipes, mut children) = (Vec::new(), Vec::new());
        for (node, Process { mut child, mut stdout, .. }) in processes {
            // The runner would not wait for a machine to boot.
            stdout.fill_buf().await.unwrap();
            let stdin = Box::pin(child.stdin.take().unwrap());
            pipes.push((node.into(), Exec { stdin, stdout: Box::pin(stdout) }));
            children.push(child);
        }
        let ((feed, inbox), kernel) = (Inbox::open(), lab_agent::this_kernel().unwrap());
        let agents = Agents::greet(pipes, began, &kernel, &feed).await.unwrap();
        Self { agents, inbox, events: Vec::new(), children }
    }

    /// Takes in events until `find` has found something in them.
    async fn wait_for<T>(&mut self, find: impl Fn(&[Event]) -> Option<T>) -> T {
        loop {
            if let Some(found) = find(&self.events) {
                return found;
            }
            let Ok(Ok(Some(event))) = timeout(PATIENCE, self.inbox.next()).await else {
                panic!("it never came: {:#?}", self.events);
            };
            self.events.push(event);
            self.events.extend(iter::from_fn(|| self.inbox.try_next().unwrap()));
        }
    }

    /// Gives the events as they were read, and as a record would have them.
    async fn end(self) -> (Vec<Event>, Vec<Event>) {
        let Self { agents, mut inbox, mut events, children } = self;
        events.extend(iter::from_fn(|| inbox.try_next().unwrap()));
        let settled = agents.settle(events.clone());
        drop(agents);
        for mut child in children {
            child.wait().await.unwrap();
        }
        (events, settled)
    }
}
