//! What must be so after each trial.

pub(crate) mod faults;
pub(crate) mod leftovers;
pub(crate) mod record;
pub(crate) mod secrets;
