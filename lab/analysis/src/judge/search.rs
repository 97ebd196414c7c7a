//! Finding one request in a record.

use super::{JudgedRun, Observer};
use crate::{
    explain::{RequestId, Story},
    remedy::Shutdown,
};

/// Looks for a request as a record is judged.
#[derive(Debug)]
pub struct Search {
    id: RequestId,
    /// Its story, or why there is none so far.
    pub found: Result<Story, String>,
    /// Why its run is void, if it is.
    pub void: Option<String>,
    /// Those of the counted runs so far, which the story's remedy must cover as its group's does.
    shutdowns: Vec<Shutdown>,
}

impl Search {
    /// With nothing found yet.
    pub fn new(id: RequestId) -> Self {
        Self { id, found: Err("the record has no run".into()), void: None, shutdowns: Vec::new() }
    }

    fn look(&self, run: &JudgedRun<'_>) -> Result<Story, String> {
        let RequestId { run: number, client, number: wanted } = &self.id;
        let timeline = run.timeline.ok_or(format!("run {number} was not seen through"))?;
        let own = || timeline.calls.iter().filter(|call| call.client.pod == *client);
        if let Some(call) = own().find(|call| call.request.id == *wanted) {
            return Ok(Story::new(*number, timeline, call));
        }
        let mut recorded_calls = timeline.iter_recorded_calls();
        if recorded_calls.any(|call| call.client.pod == *client && call.request.id == *wanted) {
            return Err(format!("the request is outside the observed interval of run {number}"));
        }
        let numbers = || own().map(|call| call.request.id);
        Err(match numbers().min().zip(numbers().max()) {
            Some((first, last)) => {
                format!("in run {number}, the requests of {client} are {first} to {last}")
            }
            None => {
                let names: Vec<_> =
                    timeline.scene.clients.iter().map(|it| it.pod.as_str()).collect();
                format!("the clients of run {number} are {}", names.join(", "))
            }
        })
    }
}

impl Observer for Search {
    fn run(&mut self, run: &JudgedRun<'_>) {
        if run.number == self.id.run {
            self.found = self.look(run);
            self.void = run.result.err().map(|void| void.reason.clone());
        } else if run.number < self.id.run || self.id.run == 0 {
            self.found = Err(format!("the record's runs are 1 to {}", run.number));
        }
        if let Some(findings) = run.result.ok().filter(|_| !run.warm_up) {
            self.shutdowns.extend_from_slice(&findings.shutdowns);
        }
        if let Ok(Story { remedy: Some(remedy), .. }) = &mut self.found
            && !self.shutdowns.is_empty()
        {
            remedy.shutdowns.clone_from(&self.shutdowns);
        }
    }
}
