//! `lab inject`

use std::num::NonZeroU16;

use lab_driver::run::live::{Peer, Purpose};
use lab_model::{
    Period,
    fault::{Direction, FaultKind, Flap, LinkFault, Loss},
};

use crate::{
    exit::{Exit, Failure, Outcome},
    flags::{percentage, some_time},
    output::{complain, print_as},
    targets::Targets,
};

#[derive(clap::Args)]
pub(crate) struct Inject {
    fault: Kind,
    /// Whose packets to hit: an address, a CIDR range, pod/NAME, pod/SELECTOR or svc/NAME
    #[arg(long, required = true)]
    peer: Vec<Peer>,
    /// Hit only TCP segments from or to this port
    #[arg(long)]
    port: Option<NonZeroU16>,
    /// How long the fault lasts. It ends then even if lab is killed
    #[arg(long = "for", value_name = "TIME", value_parser = some_time)]
    hold: Period,
    /// Switch the fault on and off by turns, as in `200ms/800ms`
    #[arg(long, value_name = "ON/OFF", value_parser = flap)]
    flap: Option<Flap>,
    /// For a blackhole: the packets that it drops [default: both]
    #[arg(long)]
    direction: Option<Way>,
    /// For a loss: the share of the packets that it drops, as in `5%`
    #[arg(long, value_name = "PERCENT", value_parser = share, required_if_eq("fault", "loss"))]
    share: Option<f64>,
    /// For a loss: chooses which [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u32>,
    /// Print the outcome as one line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    targets: Targets,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Kind {
    /// Answer each incoming TCP segment with a reset
    Rst,
    /// Drop every packet
    Blackhole,
    /// Drop a share of the incoming packets
    Loss,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Way {
    In,
    Out,
    Both,
}

impl Inject {
    pub(crate) fn execute(self) -> Outcome {
        let fault = self.link_fault()?;
        if let Some(loss) = fault.loss {
            tracing::info!("the seed is {}", loss.seed);
        }
        let (injection, outcome) =
            self.targets.with(Purpose::Inject, &self.peer, async |session| {
                let peers = session.peers.clone();
                Ok(session.inject(LinkFault { peers, ..fault }, self.hold).await)
            })?;
        let doubts = injection.as_ref().map_or(&[][..], |it| &it.doubts);
        injection.iter().try_for_each(|it| print_as(self.json, it))?;
        doubts.iter().for_each(|doubt| complain(doubt));
        outcome?;
        Ok(if doubts.is_empty() { Exit::Success } else { Exit::Inconclusive })
    }

    /// All of the fault but its peers.
    fn link_fault(&self) -> Result<LinkFault, Failure> {
        if self.direction.is_some() && self.fault != Kind::Blackhole {
            return Err(Failure::bad_input(
                "--direction is for `blackhole`; the others act on incoming packets",
            ));
        }
        if (self.share.is_some() || self.seed.is_some()) && self.fault != Kind::Loss {
            return Err(Failure::bad_input("--share and --seed are for `loss`"));
        }
        let (kind, only) = match (self.fault, self.direction) {
            (Kind::Rst, _) => (FaultKind::Rst, None),
            (Kind::Loss, _) | (_, Some(Way::In)) => {
                (FaultKind::Blackhole, Some(Direction::Inbound))
            }
            (_, Some(Way::Out)) => (FaultKind::Blackhole, Some(Direction::Outbound)),
            (_, Some(Way::Both) | None) => (FaultKind::Blackhole, None),
        };
        let seed = self.seed.unwrap_or_else(|| fastrand::u32(..));
        let loss = self.share.map(|share| Loss { share, seed });
        let (peers, port) = (Vec::new(), self.port.map(Into::into));
        Ok(LinkFault { kind, peers, port, only, loss, flap: self.flap })
    }
}

fn flap(text: &str) -> Result<Flap, String> {
    let (open, closed) = text.split_once('/').ok_or("write two times, as in `200ms/800ms`")?;
    Ok(Flap { open: some_time(open)?, closed: some_time(closed)? })
}

fn share(text: &str) -> Result<f64, &'static str> {
    let share = percentage(text).ok().filter(|it| *it > 0.0 && *it <= 1.0);
    share.ok_or("write a percentage above 0 and up to 100, as in `5%`")
}
