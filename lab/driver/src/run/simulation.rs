//! One run of a pod's deletion with simulated agents, each on a kernel of its own, and the real
//! runner from their pipes to the verdict. It prints what the runner needed:
//!
//!     LAB_AGENTS=500 cargo test --release -p lab-driver --lib many_agents -- --nocapture
//!
//! `LAB_EVERY` is the clients' interval.

mod agent;
mod baseline;
mod script;

use std::{env, fs, os::unix::net::UnixStream, sync::Arc, thread, time::Duration};

use futures::future::join_all;
use lab_analysis::{
    Cell,
    judge::Verdict,
    record::{self, Head},
    schedule::Turn,
};
use lab_model::{
    Instant, Period, Span,
    event::ApiEvent,
    protocol::{Command, Kernel},
};
use nix::time::ClockId;
use tokio::runtime::Builder;

use self::script::{SERVICE, Script, node_name};
use super::{
    Agents, Feed, Inbox, RunError, RunOptions, measurement::Measurement, stage::Stage, world::World,
};
use crate::{
    cluster::Exec,
    deploy::{Images, Instance, Load, Place},
};

type Outcome = (Result<(), RunError>, Verdict);

fn create_kernel(now: Instant) -> Kernel {
    Kernel { release: String::new(), boot_id: "here".into(), now }
}

fn create_instance() -> Instance {
    let (workload, command, redis, guests, mesh_swap) = Default::default();
    Instance::new(Images { workload, command, redis, guests, mesh_swap }, None, Place::own())
}

async fn run(
    cell: Cell,
    script: Arc<Script>,
    pipes: Vec<UnixStream>,
    began: Instant,
    (feed, mut events): (Feed, Inbox),
    event_limit: Option<usize>,
) -> Outcome {
    let pipes = pipes.into_iter().enumerate().map(|(node, pipe)| {
        let (stdout, stdin) = tokio::net::UnixStream::from_std(pipe).unwrap().into_split();
        (node_name(node), Exec { stdin: Box::pin(stdin), stdout: Box::pin(stdout) })
    });
    let agents = Agents::greet(pipes.collect(), began, &create_kernel(began), &feed).await.unwrap();
    let kube = script.clone().api_server(feed);

    let folder = tempfile::tempdir().unwrap();
    let out = folder.path().into();
    let options = RunOptions { out, seed: 1, keep: false, until_failure: false, context: None };
    let mut measurement = Measurement::new(cell.clone(), &options);
    let (format, pins, environment) = (record::FORMAT.into(), [].into(), [].into());
    measurement.open(&Head { format, cell: cell.clone(), seed: 1, pins, environment }).unwrap();

    let instance = create_instance();
    let load = Load::start(&kube, "", &cell.cluster).await.unwrap();
    let world = World::new(&cell, SERVICE, agents.nodes().cloned());
    let mut stage = Stage::new(kube, &instance, load, &agents, &mut events, world, &cell);
    stage.event_limit = event_limit.unwrap_or(stage.event_limit);
    let turn = Turn { cell: 0, environment: 0, runs: 1 };
    let taken = async {
        if script.checks_baseline {
            baseline::start_traffic(&mut stage, &cell).await?;
        }
        Box::pin(measurement.take_turn(&mut stage, turn, &Default::default())).await
    };
    let taken = taken.await;
    let taken = taken.map_err(|error| measurement.end_with(error));
    // However that went, the agents must still be heard.
    agents.tell_all(&Command::DetachAll).await.unwrap();
    let verdict = measurement.verdict();
    println!("record: {:.1} MB", fs::metadata(&verdict.record).unwrap().len() as f64 / 1e6);
    (taken, verdict)
}

fn cpu_time(of: ClockId) -> Duration {
    of.now().unwrap().into()
}

/// Also gives the number of the agents' events, and their CPU time.
fn simulate(
    script: &Arc<Script>,
    inbox: (Feed, Inbox),
    event_limit: Option<usize>,
) -> (Outcome, (usize, Duration)) {
    let every = humantime::format_duration(script.every.to_wait());
    let yaml = format!("{{ trigger: {{ kind: pod-deletion }}, clients: {{ every: {every} }} }}");
    let (cell, began) = (Cell::parse(&yaml, "simulation").unwrap(), Instant::now());
    let (near, far): (Vec<_>, Vec<_>) =
        (0..script.nodes).map(|_| UnixStream::pair().unwrap()).unzip();
    near.iter().chain(&far).for_each(|pipe| pipe.set_nonblocking(true).unwrap());

    // The agents have one thread, whose time is not the runner's.
    let agents = thread::spawn({
        let script = script.clone();
        move || {
            let each =
                far.into_iter().enumerate().map(|(node, it)| agent::serve(&script, node, it));
            let runtime = Builder::new_current_thread().enable_all().build().unwrap();
            let events: usize = runtime.block_on(join_all(each)).into_iter().sum();
            (events, cpu_time(ClockId::CLOCK_THREAD_CPUTIME_ID))
        }
    });
    let runtime = Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap();
    let outcome = runtime.block_on(run(cell, script.clone(), near, began, inbox, event_limit));
    (outcome, agents.join().unwrap())
}

#[test]
fn a_run_whose_events_pile_up_past_the_limit_ends_and_does_not_count() {
    let mut script = Script::new(3, Span::millis(20));
    script.stalls = true;
    let ((taken, verdict), _) = simulate(&Arc::new(script), Inbox::with_limit(3000), None);
    assert!(matches!(taken, Err(RunError::Flooded(3000))), "{taken:?}");
    let ([], [void]) = (&verdict.runs[..], &verdict.void_runs[..]) else { panic!("{verdict:?}") };
    assert!(void.reason.contains("fell 3000 behind"), "{void:?}");
}

#[test]
fn run_over_event_limit_is_void_and_ends_cell() {
    let script = Arc::new(Script::new(3, Span::millis(20)));
    let ((taken, verdict), _) = simulate(&script, Inbox::open(), Some(100));
    assert!(matches!(taken, Err(RunError::TooManyEvents(100))), "{taken:?}");
    let ([], [void]) = (&verdict.runs[..], &verdict.void_runs[..]) else { panic!("{verdict:?}") };
    assert!(void.reason.contains("exceeded 100 events"), "{void:?}");
}

#[tokio::test]
async fn wait_that_times_out_on_a_broken_watch_reports_the_watch_error() {
    let cell = Cell::parse("trigger: { kind: pod-deletion }", "simulation").unwrap();
    let ((feed, mut events), began) = (Inbox::open(), Instant::now());
    let agents = Agents::greet(Vec::new(), began, &create_kernel(began), &feed).await.unwrap();
    let broke = ApiEvent::WatchBroke { of: "pods".into(), why: "forbidden".into() };
    script::announce(feed.for_watches(), [broke]);
    let unreachable = tower::service_fn(|_| {
        std::future::pending::<Result<hyper::Response<kube::client::Body>, tower::BoxError>>()
    });
    let (kube, instance) = (kube::Client::new(unreachable, "default"), create_instance());
    let load = Load::start(&kube, "", &cell.cluster).await.unwrap();
    let world = World::new(&cell, SERVICE, [].into_iter());
    let mut stage = Stage::new(kube, &instance, load, &agents, &mut events, world, &cell);
    let error = stage.require(Span(0), World::scene).await.unwrap_err();
    assert!(matches!(&error, RunError::Unwatched(why) if why.ends_with("forbidden")), "{error}");
}

#[test]
fn trigger_fires_while_another_service_changes_twice_a_second() {
    let mut script = Script::new(3, Span::millis(100));
    script.other_commit_interval = Some(Span::millis(500));
    let ((taken, verdict), _) = simulate(&Arc::new(script), Inbox::open(), None);
    taken.unwrap();
    let [found] = &verdict.runs[..] else { panic!("{:?}", verdict.void_runs) };
    assert_eq!((found.unexplained, found.propagation.len()), (0, 3));
}

#[test]
fn the_runner_explains_each_failure_of_many_agents_on_other_kernels() {
    let nodes = env::var("LAB_AGENTS").map_or(20, |it| it.parse().unwrap());
    let every: Period = env::var("LAB_EVERY").unwrap_or("100ms".into()).parse().unwrap();
    let (script, began) = (Arc::new(Script::new(nodes, every.span())), Instant::now());
    let ((taken, verdict), (events, of_agents)) = simulate(&script, Inbox::open(), None);
    taken.unwrap();

    let [found] = &verdict.runs[..] else { panic!("{:?}", verdict.void_runs) };
    let status = fs::read_to_string("/proc/self/status").unwrap();
    println!(
        "{nodes} agents, {events} events in {:.0}, {} requests in the run, clocks to {}",
        Instant::now() - began,
        found.requests,
        found.clock_error_ns.unwrap(),
    );
    println!("CPU: {:.2?}", cpu_time(ClockId::CLOCK_PROCESS_CPUTIME_ID) - of_agents);
    println!("{}", status.lines().find(|it| it.starts_with("VmHWM")).unwrap());

    assert!(script.refusals() > 0);
    assert_eq!((found.failures, found.unexplained), (script.refusals(), 0));
    assert_eq!(found.contradiction, None);
    assert_eq!(found.propagation.iter().filter(|it| it.latest_ns.is_some()).count(), nodes);
}
