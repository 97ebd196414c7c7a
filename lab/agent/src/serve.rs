//! An agent at the end of a byte stream.

use std::{
    fs,
    io::{BufRead, BufReader, BufWriter, Read, Write},
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

use lab_model::{
    Instant, Pid,
    protocol::{ClockQuery, Command, Kernel, Report},
};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::{
    Agent, Options,
    error::{Doing, Result},
};

/// How often events are sent. They are stamped in the kernel, so this costs no precision.
const TICK: Duration = Duration::from_millis(40);

/// Obeys commands from `input` and reports to `output`. When either closes, it removes its rules.
pub fn serve(
    options: Options,
    input: impl Read + Send + 'static,
    output: impl Write,
) -> Result<()> {
    // Each namespace takes up to two open files.
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).doing("read the limit on open files")?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most).doing("raise the limit on open files")?;
    let mut agent = Agent::start(options)?;
    let mut output = BufWriter::with_capacity(64 << 10, output);
    send(&mut output, [Report::Hello(this_kernel()?, Pid(std::process::id()))])?;

    let (sender, lines) = mpsc::channel();
    thread::spawn(move || BufReader::new(input).lines().try_for_each(|line| sender.send(line)));
    loop {
        let answer = match lines.recv_timeout(TICK) {
            Ok(line) => {
                let line = line.doing("read a command")?;
                if let Ok(query) = serde_json::from_str::<ClockQuery>(&line) {
                    // Ahead of the events, since any delay adds to the error of their stamps.
                    send(&mut output, [Report::Clock(query, Instant::now())])?;
                    None
                } else {
                    Some(obey(&mut agent, &line))
                }
            }
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        };
        send(&mut output, agent.drain()?.into_iter().map(Report::Event).chain(answer))?;
    }
}

fn obey(agent: &mut Agent, line: &str) -> Report {
    let command = serde_json::from_str::<Command>(line).doing("understand a command");
    match command.and_then(|command| agent.execute(command)) {
        Ok(()) => Report::Done,
        Err(error) => Report::Failed(error.to_string()),
    }
}

fn send(output: &mut impl Write, reports: impl IntoIterator<Item = Report>) -> Result<()> {
    let written = reports.into_iter().try_for_each(|report| {
        if let Report::Event(event) = report {
            return event.write_line(output);
        }
        serde_json::to_writer(&mut *output, &report)?;
        output.write_all(b"\n")
    });
    written.and_then(|()| output.flush()).doing("report to the runner")
}

/// The kernel that this process runs on.
pub fn this_kernel() -> Result<Kernel> {
    let read = |path: &str| fs::read_to_string(path).doing(format!("read {path}"));
    Ok(Kernel {
        release: read("/proc/sys/kernel/osrelease")?.trim().into(),
        boot_id: read("/proc/sys/kernel/random/boot_id")?.trim().into(),
        now: Instant::now(),
    })
}
