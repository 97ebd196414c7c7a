//! How the HTTP server checks its own health, and how it shuts down.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Period;

/// The HTTP server's health checks and shutdown stages.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Declaration {
    /// How often the checks run.
    pub poll: Poll,
    /// When a failing check fails readiness.
    pub readiness: Latch,
    /// When a failing check fails liveness.
    pub liveness: Latch,
    /// Which of the two, when it fails, fails the other.
    pub couplings: Vec<Coupling>,
    /// With this, each request asks a real Redis.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub redis: Option<RedisUse>,
    /// What fails while the flag is raised.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flag: Option<Health>,
    /// A check of liveness that fails when the server's own timer is late.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub watchdog: Option<Watchdog>,
    /// The longest that each stage after the shutdown hold may take.
    pub stages: Stages,
    /// How long before the end of the drain open requests are told to give up.
    pub cooperative_window: Period,
}

impl Default for Declaration {
    fn default() -> Self {
        Self {
            poll: Poll::default(),
            readiness: Latch::Debounce { fail_after: 3, recover_after: 1 },
            liveness: Latch::Window {
                fail_after: Period::seconds(45),
                recover_after: Period::default(),
            },
            couplings: vec![Coupling { from: Health::Liveness, to: Health::Readiness }],
            redis: None,
            flag: None,
            watchdog: None,
            stages: Stages::default(),
            cooperative_window: Period::seconds(5),
        }
    }
}

/// One of the two answers that a server gives kubelet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    /// Whether it should get traffic.
    Readiness,
    /// Whether it should go on running.
    Liveness,
}

/// The schedule of the checks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Poll {
    /// From one start to the next.
    pub interval: Period,
    /// The share of the interval by which each may be longer or shorter, below 1.
    pub jitter: f64,
    /// When a check is given up.
    pub timeout: Period,
}

impl Default for Poll {
    fn default() -> Self {
        Self { interval: Period::seconds(5), jitter: 0.2, timeout: Period::seconds(4) }
    }
}

/// Turns the results of one check into a steady answer.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(
    tag = "kind",
    rename_all = "lowercase",
    rename_all_fields = "camelCase",
    deny_unknown_fields
)]
pub enum Latch {
    /// By the number of results in a row.
    Debounce {
        /// This many failures trip it.
        fail_after: u32,
        /// This many passes release it.
        recover_after: u32,
    },
    /// By how long the results have been the same.
    Window {
        /// Failures that last this long trip it.
        fail_after: Period,
        /// Passes that last this long release it.
        #[serde(default)]
        recover_after: Period,
    },
}

/// One answer's failure, passed on to the other.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Coupling {
    /// When this fails,
    pub from: Health,
    /// so does this.
    pub to: Health,
}

/// How the server depends on Redis.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct RedisUse {
    /// What fails when a round trip to Redis does. With `null`, nothing.
    pub gates: Option<Health>,
    /// When a connect is given up.
    pub connect_timeout: Period,
    /// When a command is given up.
    pub request_timeout: Period,
}

impl Default for RedisUse {
    fn default() -> Self {
        Self {
            gates: Some(Health::Readiness),
            connect_timeout: Period::seconds(1),
            request_timeout: Period::seconds(2),
        }
    }
}

/// A timer that notices a stalled server.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Watchdog {
    /// Its period.
    pub tick: Period,
    /// A tick that is later than this fails the next check.
    pub threshold: Period,
}

impl Default for Watchdog {
    fn default() -> Self {
        Self { tick: Period::seconds(1), threshold: Period::seconds(2) }
    }
}

/// The caps of the shutdown stages, in their order. A stage ends with its work or its cap.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Stages {
    /// Closing the listener.
    pub stop_intake: Period,
    /// Finishing the open requests.
    pub drain: Period,
    /// Closing the connections.
    pub close_transports: Period,
    /// Ending the checks.
    pub stop_poller: Period,
    /// Closing the connection to Redis.
    pub close_dependencies: Period,
    /// Closing kubelet's port.
    pub close_health: Period,
}

impl Default for Stages {
    fn default() -> Self {
        let [stop_intake, drain, close_transports, stop_poller, close_dependencies, close_health] =
            [5, 15, 2, 1, 2, 1].map(Period::seconds);
        Self { stop_intake, drain, close_transports, stop_poller, close_dependencies, close_health }
    }
}
