//! Freezes and CPU limits, on processes and in a cgroup that the tests make.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{self, Child},
    thread,
};

use lab_model::{
    Instant, Period, Pid, Span,
    act::Restraint,
    event::NodeEvent,
    protocol::{Command, Target},
};

use crate::rig::Rig;

const LONG: Period = Period::seconds(600);
const THROTTLE: Restraint =
    Restraint::Throttle { quota: Period::millis(1), period: Period::millis(50) };

/// A process that would use a whole core.
struct Spinner(Child);

impl Spinner {
    fn new() -> Self {
        Self(process::Command::new("sh").args(["-c", "while :; do :; done"]).spawn().unwrap())
    }

    fn restrain(&self, restraint: Restraint, hold: Period) -> Command {
        Command::Restrain { target: Target::Process(Pid(self.0.id())), restraint, hold }
    }

    fn is_stopped(&self) -> bool {
        read(format!("/proc/{}/status", self.0.id())).contains("T (stopped)")
    }
}

impl Drop for Spinner {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// A cgroup with a path like that of a pod's container, and the file with its quota.
struct Container(PathBuf, &'static str);

impl Container {
    fn new() -> Self {
        let root = cpu_hierarchy();
        let is_v2 = root.join("cgroup.controllers").exists();
        let pods = root.join(format!("kubepods-test-{}", process::id()));
        let folder = pods.join("0f".repeat(32));
        fs::create_dir_all(&folder).unwrap();
        for parent in [root, &pods].into_iter().filter(|_| is_v2) {
            fs::write(parent.join("cgroup.subtree_control"), "+cpu").unwrap();
        }
        Self(folder, if is_v2 { "cpu.max" } else { "cpu.cfs_quota_us" })
    }

    fn quota(&self) -> String {
        read(self.0.join(self.1))
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        let _ = self.0.ancestors().take(2).try_for_each(fs::remove_dir);
    }
}

fn cpu_hierarchy() -> &'static Path {
    let root = Path::new("/sys/fs/cgroup");
    if root.join("cgroup.controllers").exists() { root } else { Path::new("/sys/fs/cgroup/cpu") }
}

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap()
}

#[track_caller]
fn eventually(is_so: impl Fn() -> bool) {
    let deadline = Instant::now() + Span::seconds(60);
    while !is_so() {
        assert!(Instant::now() < deadline, "it never came");
        thread::sleep(Span::millis(10).to_wait());
    }
}

fn release(rig: &mut Rig<'_>) -> bool {
    rig.execute(Command::Heal);
    match rig.of_router().last() {
        Some((_, NodeEvent::Released { held })) => *held,
        other => panic!("{other:?}"),
    }
}

#[test]
#[ignore = "needs root"]
fn a_freeze_ends_with_the_heal_or_else_by_its_guard() {
    Rig::with(|mut rig| {
        let spinner = Spinner::new();
        rig.execute(spinner.restrain(Restraint::Freeze, LONG));
        eventually(|| spinner.is_stopped());
        assert!(release(&mut rig) && !spinner.is_stopped());

        rig.execute(spinner.restrain(Restraint::Freeze, Period::seconds(1)));
        eventually(|| spinner.is_stopped());
        eventually(|| !spinner.is_stopped());
        assert!(!release(&mut rig), "it did not hold until the heal");
    });
}

#[test]
#[ignore = "needs root"]
fn a_cpu_limit_ends_with_the_heal_or_else_by_its_guard() {
    Rig::with(|mut rig| {
        let (container, spinner) = (Container::new(), Spinner::new());
        let unlimited = container.quota();
        fs::write(container.0.join("cgroup.procs"), spinner.0.id().to_string()).unwrap();
        rig.execute(spinner.restrain(THROTTLE, LONG));
        assert!(container.quota().starts_with("1000"));
        eventually(|| !read(container.0.join("cpu.stat")).contains("nr_throttled 0"));
        assert!(release(&mut rig) && container.quota() == unlimited);

        rig.execute(spinner.restrain(THROTTLE, Period::seconds(1)));
        assert_ne!(container.quota(), unlimited);
        eventually(|| container.quota() == unlimited);
    });
}

#[test]
#[ignore = "needs root"]
fn a_containers_processes_are_all_frozen_and_all_woken() {
    Rig::with(|mut rig| {
        let (container, spinners) = (Container::new(), [Spinner::new(), Spinner::new()]);
        for spinner in &spinners {
            fs::write(container.0.join("cgroup.procs"), spinner.0.id().to_string()).unwrap();
        }
        let freeze = |id: &str, hold| Command::Restrain {
            target: Target::Container(id.into()),
            restraint: Restraint::Freeze,
            hold,
        };
        assert!(rig.agent.execute(freeze("0f", LONG)).is_err(), "a part of an id is none");
        rig.execute(freeze(&"0f".repeat(32), LONG));
        eventually(|| spinners.iter().all(Spinner::is_stopped));
        assert!(release(&mut rig) && !spinners.iter().any(Spinner::is_stopped));

        rig.execute(freeze(&"0f".repeat(32), Period::millis(1)));
        eventually(|| spinners.iter().all(Spinner::is_stopped));
        eventually(|| !spinners.iter().any(Spinner::is_stopped));
    });
}

#[test]
#[ignore = "needs root"]
fn a_guard_has_its_own_cgroup_and_its_undo_is_applied_once_no_one_holds_it() {
    Rig::with(|mut rig| {
        let spinner = Spinner::new();
        rig.execute(spinner.restrain(Restraint::Freeze, LONG));
        eventually(|| spinner.is_stopped());
        let notes = fs::read_dir("/run/lab-undo").unwrap().map(|it| it.unwrap().path());
        let is_its = |path: &PathBuf| read(path).trim() == spinner.0.id().to_string();
        let note = notes.into_iter().find(is_its).unwrap();
        let cgroup = cpu_hierarchy().join(note.file_name().unwrap());
        assert_ne!(read(cgroup.join("cgroup.procs")), "");

        lab_agent::undo_leftovers().unwrap();
        assert!(spinner.is_stopped(), "the undo of a guard that lives was applied");
        // A copy has no lock, like the note of a guard that died with its agent.
        let abandoned = note.with_extension("copy");
        fs::copy(&note, &abandoned).unwrap();
        lab_agent::undo_leftovers().unwrap();
        assert!(!spinner.is_stopped() && !abandoned.exists());

        release(&mut rig);
        assert!(!note.exists() && !cgroup.exists());
    });
}

#[test]
#[ignore = "needs root"]
fn a_process_in_no_container_is_not_limited_and_the_agent_is_not_frozen() {
    Rig::with(|mut rig| {
        let spinner = Spinner::new();
        let refusal = rig.agent.execute(spinner.restrain(THROTTLE, LONG)).unwrap_err();
        assert!(refusal.to_string().contains("not that of one container"), "{refusal}");
        let itself = Target::Process(Pid(process::id()));
        let freeze = Command::Restrain {
            target: itself,
            restraint: Restraint::Freeze,
            hold: Period::seconds(1),
        };
        assert!(rig.agent.execute(freeze).unwrap_err().to_string().contains("never touched"));
    });
}
