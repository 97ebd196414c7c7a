//! The pipe to one agent: commands and their answers, its events, and the reading of its clock.

use std::{
    io,
    pin::Pin,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use lab_analysis::record::Quick;
use lab_model::{
    ClockId, Instant, NodeName,
    clock::{Clocks, RoundTrip},
    protocol::{ClockQuery, Command, Kernel, Report},
};
use serde::Serialize;
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel},
    task::JoinSet,
    time::timeout,
};

use super::{
    launcher::Launcher,
    liveness::{EXITED, Liveness, SILENCE_TIMEOUT},
};
use crate::{
    cluster::Exec,
    run::{Feed, RunError},
};

/// As in a record. A longer line is cut, and so is no report.
const MAX_LINE: u64 = 16 << 20;
/// Between two queries of a clock, in milliseconds. It varies, so that agents do not answer at once.
const QUERY_PAUSE: std::ops::Range<u64> = 150..350;
/// The same where the queries are only a heartbeat.
const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Clone, Default)]
pub(super) struct SharedClocks(Arc<Mutex<Clocks>>);

impl SharedClocks {
    pub(super) fn lock(&self) -> MutexGuard<'_, Clocks> {
        self.0.lock().expect("no holder panics")
    }
}

/// An agent's clock, if it is not the runner's.
type OtherClock = Option<(ClockId, SharedClocks)>;

pub(super) struct Link {
    pub(super) node: NodeName,
    pub(super) liveness: Arc<Liveness>,
    commands: UnboundedSender<Command>,
    answers: UnboundedReceiver<Report>,
    /// Commands whose caller gave up, and whose answers are still to come.
    unanswered: usize,
    _tasks: JoinSet<()>,
}

impl Link {
    /// The agent was started since `began`, and the runner is on the kernel `here`.
    pub(super) async fn open(
        node: NodeName,
        Exec { stdin, stdout }: Exec,
        launcher: Option<Launcher>,
        (began, here): (Instant, &Kernel),
        clocks: &SharedClocks,
        events: Feed,
    ) -> Result<Self, RunError> {
        let input = BufReader::with_capacity(64 << 10, stdout);
        let mut reports = Reports { input, line: Vec::new(), quick: Quick::default() };
        let (there, pid) = match timeout(SILENCE_TIMEOUT, reports.next()).await {
            Ok(Some(Report::Hello(kernel, pid))) => (kernel, pid),
            Ok(Some(_)) => return Err(silent(&node, "it did not greet")),
            Ok(None) => return Err(silent(&node, EXITED)),
            Err(_) => {
                return Err(silent(&node, format!("it did not greet in {SILENCE_TIMEOUT:?}")));
            }
        };
        let trip = RoundTrip { asked: began, read: there.now, answered: Instant::now() };
        let clock = if there.boot_id != here.boot_id {
            Some((clocks.lock().add(node.clone(), trip), clocks.clone()))
        } else if (trip.asked..trip.answered).contains(&trip.read) {
            None
        } else {
            // One of the two is in a time namespace, which the kernel's stamps ignore.
            return Err(RunError::OtherClock(node.to_string()));
        };
        let ((commands, to_send), (answer, answers)) = (unbounded_channel(), unbounded_channel());
        let (mut tasks, liveness) = (JoinSet::new(), Arc::new(Liveness::new(pid)));
        tasks.spawn(sort_reports(reports, clock.clone(), events, answer, liveness.clone()));
        let pipe_guard = liveness.pipe_closed.clone().drop_guard();
        tasks.spawn(async { drop((send_commands(stdin, clock, to_send).await, pipe_guard)) });
        let monitored = liveness.clone();
        tasks.spawn(async move { monitored.monitor(launcher).await });
        Ok(Self { node, liveness, commands, answers, unanswered: 0, _tasks: tasks })
    }

    pub(super) async fn call(&mut self, command: &Command) -> Result<(), RunError> {
        require_alive(&self.node, &self.liveness)?;
        // If the pipe has closed, the wait below reports that.
        let _ = self.commands.send(command.clone());
        self.unanswered += 1;
        loop {
            let answer = tokio::select! {
                biased;
                Some(answer) = self.answers.recv() => answer,
                reason = self.liveness.wait_for_loss() => return Err(silent(&self.node, reason)),
            };
            self.unanswered -= 1;
            match answer {
                _ if self.unanswered > 0 => {}
                Report::Failed(why) => {
                    return Err(RunError::Refused { node: self.node.clone(), why });
                }
                _ => return Ok(()),
            }
        }
    }
}

pub(super) fn require_alive(node: &NodeName, liveness: &Liveness) -> Result<(), RunError> {
    liveness.get_loss_reason().map_or(Ok(()), |reason| Err(silent(node, reason)))
}

fn silent(node: &NodeName, why: impl Into<String>) -> RunError {
    RunError::Silent { node: node.clone(), why: why.into() }
}

/// Another kernel's clock is read in every pause and before each command, so also as a run ends.
async fn send_commands(
    mut stdin: Pin<Box<dyn AsyncWrite + Send>>,
    clock: OtherClock,
    mut commands: UnboundedReceiver<Command>,
) -> io::Result<()> {
    loop {
        let pause = match &clock {
            Some(_) => Duration::from_millis(fastrand::u64(QUERY_PAUSE)),
            None => HEARTBEAT_INTERVAL,
        };
        let query = || line(&ClockQuery { asked: Instant::now() });
        let text = match (timeout(pause, commands.recv()).await, &clock) {
            (Ok(None), _) => return Ok(()),
            (Ok(Some(command)), None) => line(&command),
            (Ok(Some(command)), Some((id, clocks))) => {
                let command = line(&clocks.lock().localise(*id, command));
                query() + &command
            }
            (Err(_), _) => query(),
        };
        stdin.write_all(text.as_bytes()).await?;
        stdin.flush().await?;
    }
}

fn line(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("it is plain data") + "\n"
}

struct Reports {
    input: BufReader<Pin<Box<dyn AsyncRead + Send>>>,
    line: Vec<u8>,
    quick: Quick,
}

impl Reports {
    /// They end at the first line that is no report, so that nothing is skipped unnoticed.
    async fn next(&mut self) -> Option<Report> {
        if let Some((event, length)) = self.quick.event(self.input.buffer()) {
            self.input.consume(length);
            return Some(Report::Event(event));
        }
        self.line.clear();
        (&mut self.input)
            .take(MAX_LINE)
            .read_until(b'\n', &mut self.line)
            .await
            .ok()
            .filter(|length| *length > 0)?;
        let said = || String::from_utf8_lossy(self.line.trim_ascii_end());
        serde_json::from_slice(&self.line)
            .map_err(|_| tracing::warn!("an agent said: {:.500}", said()))
            .ok()
    }
}

async fn sort_reports(
    mut reports: Reports,
    clock: OtherClock,
    events: Feed,
    answers: UnboundedSender<Report>,
    liveness: Arc<Liveness>,
) {
    let _pipe_guard = liveness.pipe_closed.drop_guard_ref();
    let id = clock.as_ref().map_or(ClockId::RUNNER, |(id, _)| *id);
    while let Some(report) = reports.next().await {
        liveness.note_report();
        let delivered = match report {
            Report::Event(mut event) => {
                id.mark(&mut event);
                events.send(event)
            }
            Report::Clock(ClockQuery { asked }, read) => {
                let trip = RoundTrip { asked, read, answered: Instant::now() };
                clock.iter().for_each(|(_, clocks)| clocks.lock().note(id, trip));
                liveness.note_answered_query(asked);
                true
            }
            answer => answers.send(answer).is_ok(),
        };
        if !delivered {
            return;
        }
    }
}
