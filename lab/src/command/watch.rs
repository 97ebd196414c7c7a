//! `lab watch`

use std::{
    fs::File,
    io::{self, Write},
    ops::ControlFlow,
    path::{Path, PathBuf},
};

use lab_analysis::{
    record::watch::{Entry, Reader, Writer},
    watch,
};
use lab_driver::run::live::{Peer, Purpose};
use lab_model::{Period, fault::IpNet};

use crate::{
    exit::{Exit, Failure, Outcome},
    flags::some_time,
    output::{complain, print_as, unless_reader_left},
    targets::Targets,
};

const STDOUT_CLOSED: &str =
    "the record is cut short, because stdout was closed and the watch ended";
const CUT_SHORT: &str = "the record is cut short, so its last events are missing: the watch was killed, failed, lost its stdout, or still runs";

#[derive(clap::Args)]
#[command(mut_group("Targets", |group| group.arg("replay")))]
pub(crate) struct Watch {
    /// Show only these peers: an address, a CIDR range, pod/NAME, pod/SELECTOR or svc/NAME
    #[arg(long)]
    peer: Vec<Peer>,
    /// Stop after this time [default: at Ctrl-C]
    #[arg(long = "for", value_name = "TIME", value_parser = some_time)]
    length: Option<Period>,
    /// Write every event to this file, which must be new
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    /// Show what such a file holds. Needs no root
    #[arg(long, value_name = "FILE")]
    #[arg(conflicts_with_all = ["netns", "pid", "container", "pod", "host", "peer", "length", "record"])]
    replay: Option<PathBuf>,
    /// Print a line of JSON for each second in which something happened, and one for the total
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    targets: Targets,
}

struct Screen {
    watch: watch::Watch,
    json: bool,
    /// Unlike other output, this fails when its reader has gone, so that the watch ends.
    written: io::Result<()>,
}

impl Watch {
    pub(crate) fn execute(self) -> Outcome {
        let mut screen =
            Screen { watch: watch::Watch::default(), json: self.json, written: Ok(()) };
        if let Some(path) = &self.replay {
            return replay(path, screen);
        }
        self.targets.with(Purpose::Watch, &self.peer, async |session| {
            let mut record = self.record.as_deref().map(create).transpose()?;
            let mut recorded = Ok(());
            let take = |entries: &[Entry], peers: &[IpNet]| {
                recorded = record.iter_mut().try_for_each(|record| record.append(entries));
                screen.watch.set_peers(peers);
                entries.iter().for_each(|entry| screen.show(entry));
                let is_writable = recorded.is_ok() && screen.written.is_ok();
                if is_writable { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            };
            let watched = session.watch(self.length, take).await;
            let total = screen.close();
            watched?;
            recorded.map_err(describe_write_error)?;
            let total = total?;
            let is_cut_short = record.is_some() && total.complete == Some(false);
            Ok(report_doubts(&total, is_cut_short.then_some(STDOUT_CLOSED)))
        })
    }
}

fn create(path: &Path) -> Result<Writer<File>, Failure> {
    let file = File::create_new(path).map_err(|error| Failure::in_file(path, error))?;
    Ok(Writer::new(file, &lab_agent::this_kernel()?)?)
}

fn replay(path: &Path, mut screen: Screen) -> Outcome {
    let file = File::open(path).map_err(|error| Failure::in_file(path, error))?;
    let mut reader = Reader::new(file).map_err(|error| Failure::in_file(path, error))?;
    while screen.written.is_ok()
        && let Some(entry) = reader.entry().map_err(|error| Failure::in_file(path, error))?
    {
        screen.show(&entry);
    }
    let has_read_all = screen.written.is_ok();
    let total = screen.close()?;
    let is_cut_short = has_read_all && total.complete == Some(false);
    Ok(report_doubts(&total, is_cut_short.then_some(CUT_SHORT)))
}

fn report_doubts(total: &watch::Summary, record_doubt: Option<&str>) -> Exit {
    let lost =
        (total.lost > 0).then(|| format!("{} events were lost, as they came too fast", total.lost));
    let gaps = total.list_coverage_gaps().map(ToString::to_string);
    let doubts = Vec::from_iter(lost.into_iter().chain(gaps).chain(record_doubt.map(Into::into)));
    doubts.iter().for_each(|doubt| complain(doubt));
    if doubts.is_empty() { Exit::Success } else { Exit::Inconclusive }
}

fn describe_write_error(error: io::Error) -> Failure {
    Failure::broke(format!("cannot write: {error}"))
}

impl Screen {
    fn show(&mut self, entry: &Entry) {
        if let Some(tick) = self.watch.add(entry)
            && self.written.is_ok()
        {
            self.written = self.write_tick(&tick);
        }
    }

    fn write_tick(&self, tick: &watch::Summary) -> io::Result<()> {
        let text = if self.json { serde_json::to_string(tick)? } else { tick.to_string() };
        writeln!(io::stdout(), "{text}")
    }

    /// Prints the total, and returns it.
    fn close(self) -> Result<watch::Summary, Failure> {
        let total = self.watch.total();
        print_as(self.json, &total)?;
        unless_reader_left(self.written).map_err(describe_write_error)?;
        Ok(total)
    }
}
