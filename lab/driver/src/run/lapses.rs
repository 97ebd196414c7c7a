//! The times in which a watch was broken. No run that overlaps one counts.

use std::collections::BTreeMap;

use lab_model::event::{ApiEvent, Body, Event};

use super::RunError;

#[derive(Default)]
pub(super) struct Lapses {
    /// The watches that are broken now, each with its last error.
    broken: BTreeMap<String, String>,
    /// The first error that has not been forgotten.
    first: Option<String>,
}

impl Lapses {
    pub(super) fn apply(&mut self, event: &Event) {
        match &event.body {
            Body::Api(ApiEvent::WatchBroke { of, why }) => {
                self.first.get_or_insert_with(|| why.clone());
                self.broken.insert(of.clone(), why.clone());
            }
            Body::Api(ApiEvent::Listed { of }) => _ = self.broken.remove(of),
            _ => {}
        }
    }

    /// Begins anew, unless a watch is still broken.
    pub(super) fn forget(&mut self) -> Result<(), RunError> {
        self.require_connected()?;
        self.first = None;
        Ok(())
    }

    pub(super) fn require_connected(&self) -> Result<(), RunError> {
        match self.broken.first_key_value() {
            Some((of, why)) => Err(RunError::Unwatched(format!("cannot watch {of}: {why}"))),
            None => Ok(()),
        }
    }

    pub(super) fn require_none(&self) -> Result<(), RunError> {
        self.first.clone().map(RunError::Unwatched).map_or(Ok(()), Err)
    }
}

#[cfg(test)]
mod tests {
    use lab_model::{Source, Stamp};

    use super::*;

    #[test]
    fn a_lapse_spoils_its_run_even_if_the_watch_has_come_back() {
        let mut lapses = Lapses::default();
        let event = |what| Event { stamp: Stamp::now(Source::Watch), body: Body::Api(what) };
        lapses.apply(&event(ApiEvent::WatchBroke { of: "pods".into(), why: "expired".into() }));
        lapses.apply(&event(ApiEvent::Listed { of: "slices".into() }));
        assert!(lapses.forget().unwrap_err().to_string().ends_with("watch pods: expired"));

        lapses.apply(&event(ApiEvent::Listed { of: "pods".into() }));
        assert!(lapses.require_none().unwrap_err().to_string().ends_with(": expired"));
        assert!(lapses.forget().is_ok() && lapses.require_none().is_ok());
    }
}
