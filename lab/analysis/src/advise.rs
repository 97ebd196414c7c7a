//! Finding a safe preStop sleep and grace period, by experiment.
//!
//! The first experiment deletes a pod as it is written, and shows how it reacts. Each later one
//! raises its settings to what all shutdowns so far would have needed. So the search only ever goes up.

mod advice;
mod experiment;
mod words;

use lab_model::{Period, ServerSettings};

pub use self::{
    advice::{Advice, Conclusion},
    experiment::{Experiment, Problem},
};
use crate::{
    Cell, CellError, DeclaredSettings, HookKind, TriggerKind, manifests,
    remedy::{Action, Reaction, Remedy, Requirement, Shutdown},
};

/// The longest that the first experiment waits for a process to exit after its hook.
const EXIT_TIMEOUT_SECONDS: u64 = 300;
const MAX_EXPERIMENTS: usize = 12;

/// A search for one service's settings.
#[derive(Debug)]
pub struct Search {
    /// Each trigger that the workload can go through. Its `runs` are the trials of a setting.
    cells: Vec<Cell>,
    tried: Vec<Experiment>,
    is_on_existing_cluster: bool,
}

/// What a search needs next.
#[derive(Debug)]
pub enum Step {
    /// The outcome of this cell.
    Try(Box<Cell>),
    /// Nothing.
    Done(Box<Advice>),
}

impl Search {
    /// For a cell with manifests.
    pub fn new(base: &Cell) -> Result<Self, CellError> {
        let [deletion, others @ ..] = manifests::gate(base);
        let mut cells: Vec<_> =
            [deletion?].into_iter().chain(others.into_iter().flatten()).collect();
        // Its changes queue behind kube-proxy's rate limit, so it is the likeliest to fail.
        cells.sort_by_key(|it| it.trigger.kind != TriggerKind::RollingUpdate);
        Ok(Self { cells, tried: Vec::new(), is_on_existing_cluster: false })
    }

    /// Leaves out the triggers that are not `possible`, unless that is the deletion, with which
    /// every search begins. Gives those that remain.
    pub fn retain(&mut self, mut possible: impl FnMut(&Cell) -> bool) -> &[Cell] {
        self.cells.retain(|it| it.trigger.kind == TriggerKind::PodDeletion || possible(it));
        &self.cells
    }

    /// The same search on a cluster that the lab did not make, whose settings `fit` gives a cell.
    pub fn on_existing_cluster<E>(self, fit: impl Fn(&Cell) -> Result<Cell, E>) -> Result<Self, E> {
        let cells = self.cells.iter().map(fit).collect::<Result<_, _>>()?;
        Ok(Self { cells, is_on_existing_cluster: true, ..self })
    }

    /// Takes note of an outcome.
    pub fn add(&mut self, experiment: Experiment) {
        self.tried.push(experiment);
    }

    /// What follows from the outcomes so far.
    pub fn step(&self) -> Step {
        match self.next_cell() {
            Ok(cell) => Step::Try(cell.into()),
            Err(conclusion) => Step::Done(self.advice(conclusion).into()),
        }
    }

    fn next_cell(&self) -> Result<Cell, Conclusion> {
        let Some(last) = self.tried.last() else { return Ok(self.as_written()) };
        if last.grace < self.base().server.grace
            && last.shutdowns.iter().any(|shutdown| shutdown.killed.is_some())
        {
            return Err(Conclusion::Inconclusive(format!(
                "the pod had not exited after {}; `--set server.grace=30s` tests a shorter grace period",
                last.grace
            )));
        }
        let obstacles = self.list_obstacles();
        let first_action = obstacles.first().map(|problem| problem.remedy.action);
        // Problems with keep-alive come last, and the sleep can be confirmed in spite of them.
        if let Some(action) = first_action.filter(|action| !action.is_for_keep_alive()) {
            return Err(Conclusion::NoSleepHelps(action));
        }
        let conclude = |conclusion| Err(first_action.map_or(conclusion, Conclusion::NoSleepHelps));
        if let Some(why) = last.find_missing_evidence() {
            return conclude(Conclusion::Inconclusive(why));
        }
        let ServerSettings { pre_stop, grace, .. } = self.compute_advised_settings();
        match self.find_unconfirmed_cell() {
            None => conclude(Conclusion::Safe { pre_stop, grace }),
            Some(_) if self.tried.len() >= MAX_EXPERIMENTS => conclude(Conclusion::Inconclusive(
                format!("the needs were still growing after {MAX_EXPERIMENTS} experiments"),
            )),
            Some(cell) => {
                let mut cell = Cell {
                    name: format!("{}-sleep-{pre_stop}-grace-{grace}", cell.name).replace(' ', ""),
                    server: ServerSettings { pre_stop, grace, ..cell.server.clone() },
                    ..cell.clone()
                };
                if !obstacles.is_empty() {
                    cell.name += "-new-connections";
                    (cell.clients.connections, cell.clients.new_connection_share) = (0, 0.0);
                }
                Ok(cell)
            }
        }
    }

    fn find_unconfirmed_cell(&self) -> Option<&Cell> {
        let confirmed =
            Vec::from_iter(self.list_confirmations().map(|experiment| experiment.trigger));
        self.cells.iter().find(|cell| !confirmed.contains(&cell.trigger.kind))
    }

    fn base(&self) -> &Cell {
        let deletion = self.cells.iter().find(|it| it.trigger.kind == TriggerKind::PodDeletion);
        deletion.expect("a search begins with one")
    }

    fn as_written(&self) -> Cell {
        let mut cell = Cell { runs: 1, environments: 1, ..self.base().clone() };
        let hook = self.get_settings().hook;
        if !hook.has_unknown_step {
            let limit = hook.total_sleep.duration().as_secs() + EXIT_TIMEOUT_SECONDS;
            cell.server.grace = cell.server.grace.min(Period::seconds(limit));
        }
        cell.name += "-as-written";
        cell
    }

    fn get_settings(&self) -> DeclaredSettings {
        self.base().into()
    }

    fn get_reaction(&self) -> Option<Reaction> {
        self.tried.first()?.shutdowns.first()?.get_reaction()
    }

    fn list_shutdowns(&self) -> Vec<Shutdown> {
        self.tried.iter().flat_map(|experiment| &experiment.shutdowns).cloned().collect()
    }

    /// What every shutdown so far would have needed.
    fn compute_requirement(&self) -> Requirement {
        Requirement::compute(&self.get_settings(), &self.list_shutdowns())
    }

    /// The manifests' settings, raised to what every shutdown so far would have needed.
    fn compute_advised_settings(&self) -> ServerSettings {
        let (settings, written) = (self.get_settings(), &self.base().server);
        let (sleep, grace) = self.compute_requirement().raise_settings(&settings);
        ServerSettings {
            pre_stop: if sleep > settings.hook.sleep { sleep } else { written.pre_stop },
            grace: if grace > settings.grace { grace } else { written.grace },
            ..written.clone()
        }
    }

    /// The clean experiments, after the first, that had the advised settings. A shorter grace
    /// period counts too, if every pod exited within it.
    fn list_confirmations(&self) -> impl Iterator<Item = &Experiment> {
        let advised = self.compute_advised_settings();
        self.tried.iter().skip(1).filter(move |experiment| {
            let is_killed = experiment.shutdowns.iter().any(|shutdown| shutdown.killed.is_some());
            experiment.pre_stop == advised.pre_stop
                && (experiment.grace == advised.grace || !is_killed)
                && experiment.problems.is_empty()
        })
    }

    /// The problems that no sleep or grace period solves. One failure of that
    /// kind is enough, since clean runs that follow it would be chance.
    fn list_obstacles(&self) -> Vec<Problem> {
        let Some(last) = self.tried.last() else { return Vec::new() };
        let (settings, requirement) = (self.get_settings(), self.compute_requirement());
        let advised = self.compute_advised_settings();
        let is_measured = last.find_missing_evidence().is_none();
        let had_enough_time =
            is_measured && last.pre_stop >= advised.pre_stop && last.grace >= advised.grace;
        let is_obstacle = |problem: &&Problem| {
            let action = problem.remedy.action;
            !action.is_for_keep_alive() && (had_enough_time || !action.may_need_more_time())
        };
        let mut obstacles = Vec::from_iter(last.problems.iter().filter(is_obstacle).cloned());
        // The user's hook ran in the first experiment, so it is the added sleep that needs a shell.
        if self.tried.len() > 1
            && obstacles.iter().any(|problem| problem.remedy.action == Action::FixHook)
        {
            let remedy = Remedy::new(Action::DelayHook, settings)
                .with_shutdowns(self.tried[0].shutdowns.clone());
            let cause =
                "The lab put a sleep before the hook's command, and the image cannot run it";
            obstacles = vec![Problem { requests: 0, cause: Some(cause.into()), remedy }];
        }
        let needs_sleep = is_measured && requirement.sleep > Period::default();
        let from_settings = match settings.hook.kind {
            _ if settings.publishes_not_ready_addresses => Some(Action::UnpublishNotReadyAddresses),
            HookKind::Malformed => Some(Action::FixHook),
            HookKind::Network if needs_sleep => Some(Action::DelayHook),
            _ => None,
        };
        let is_unlisted =
            |action: &Action| obstacles.iter().all(|problem| problem.remedy.action != *action);
        if let Some(action) = from_settings.filter(is_unlisted) {
            obstacles
                .push(Remedy::new(action, settings).with_shutdowns(self.list_shutdowns()).into());
        }
        obstacles.extend(self.list_keep_alive_problems());
        obstacles
    }

    /// A close that a request could have crossed is a problem even if none did.
    fn list_keep_alive_problems(&self) -> Vec<Problem> {
        let problems = self.tried.iter().flat_map(|experiment| &experiment.problems);
        let failures = Vec::from_iter(
            problems.filter(|problem| problem.remedy.action.is_for_keep_alive()).cloned(),
        );
        if !failures.is_empty() || !self.list_shutdowns().iter().any(|shutdown| shutdown.held) {
            return failures;
        }
        vec![Problem {
            requests: 0,
            cause: Some("A stopping pod closed keep-alive connections with no warning, and only by chance did no request cross a close".into()),
            remedy: Remedy::new(Action::CloseKeepAliveConnections, self.get_settings()),
        }]
    }
}
