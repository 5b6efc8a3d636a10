//! The set-up of one run, all drawn from its seed. It stays within the manual's guarantees.

use std::fmt;
use std::time::Duration;

use crate::dice::{self, ms, one_of, percent};
use crate::format::holder::Signature;
use crate::format::keys::Keys;
use crate::protocol::settings::RestartPolicy;
use crate::protocol::settings::Settings;
use crate::protocol::validity::Drift;

/// The names that callers share. Each has a bit in a set of names, and the bits above are callers' own.
pub const SHARED: [&str; 4] = ["a", "b", "c", "pool"];
pub const POOL: u32 = 1 << 3;
pub const ALL_SHARED: u32 = 0b1111;
/// These only pick the lines of a trace.
pub const JOBS: u32 = 1 << 30;
pub const ELECTION: u32 = 1 << 31;

pub fn names_in(names: u32) -> impl Iterator<Item = (usize, String)> {
    let name = |bit: usize| {
        SHARED.get(bit).map_or_else(|| format!("own-{bit}"), |name| (*name).to_owned())
    };
    bits(names).map(move |bit| (bit, name(bit)))
}

pub fn bits(names: u32) -> impl Iterator<Item = usize> {
    (0..u32::BITS as usize - names.leading_zeros() as usize)
        .filter(move |bit| names >> bit & 1 == 1)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Play {
    /// Faults of every kind, and then calm.
    Storm,
    /// At most a minority is ever in trouble, so waiters must be served in order and at once.
    Steady,
    /// Hosts try for a free lock at the same moment.
    Race,
    /// A quick job keeps its lock for much longer than the quarantine.
    Daily,
    /// The servers lose their data one by one, while clients come and go.
    Rolling,
    /// A job runs on through the loss of its lock on every node.
    Outliving,
    /// Two groups of hosts have different lists of nodes.
    Lists,
    /// Workers share a list while faults strike.
    Batch,
    /// Hosts attempt a few jobs while faults strike. The jobs fail, resume, and are forgotten.
    Jobs,
    /// Holders let go of their locks, and then exit, close their clients or meet a failing node.
    Endings,
    Duel(Ambush),
    /// Nothing fails, and many want the same thing.
    Crowd(Want),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Want {
    Mutex,
    Reading,
    Permits,
    ManyNames,
    Renewals,
}

/// The order of events in a duel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ambush {
    LateUndo,
    NewClient,
    LostCounters,
    LateCounter,
    ForgottenGrant,
    LateSuccess,
    LateExtend,
    LateGrant,
    UnheardParking,
    LateWaitersUndo,
    StrayPlace,
    FadingObstacle,
    OutlastingLease,
    StaleData,
    EvictedGrant,
    ForgottenSuccess,
    StaleLeader,
}

/// What else is special about a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Twist {
    None,
    /// The servers have only just started.
    Young,
    /// The lease is longer than the quarantine.
    LongLease,
    /// The counters are far ahead of every clock, and no node loses its data.
    CountersAhead,
    /// No server is distrusted. Instead a replica confirms each grant, and takes over with what it has confirmed.
    Replicated,
}

#[derive(Debug)]
pub struct Scene {
    pub play: Play,
    pub twist: Twist,
    pub nodes: usize,
    pub machines: usize,
    /// On each machine.
    pub callers: usize,
    pub policy: RestartPolicy,
    pub leases: Vec<Duration>,
    pub node_timeout: Duration,
    /// The most that a link's least delay can be.
    pub delay: Duration,
    pub permits: u16,
    /// How many of "a", "b" and "c" are in use.
    pub names: usize,
    /// In how many of 100 turns a caller takes a name of its own.
    pub own_names: u32,
    pub mixes_modes: bool,
    /// Whether a storm's callers also run jobs, lead, observe and repair.
    pub has_extras: bool,
    pub may_subscribe: bool,
    pub drifts: bool,
    pub has_wrong_clocks: bool,
    /// The most turns that a process takes before it exits.
    pub turns: usize,
    /// Whether some nodes may evict any key.
    pub has_caches: bool,
    pub lane_capacity: usize,
}

/// It covers every lease, extension and `min_hold` of a storm.
pub const QUARANTINE: Duration = Duration::from_secs(5);

impl Scene {
    pub fn draw() -> Scene {
        use Ambush::*;

        let play = match dice::below(100) {
            0..5 => Play::Crowd(one_of(&[
                Want::Mutex,
                Want::Reading,
                Want::Permits,
                Want::ManyNames,
                Want::Renewals,
            ])),
            5..36 => Play::Storm,
            36..40 => Play::Outliving,
            40..42 => Play::Lists,
            42..45 => Play::Batch,
            45..48 => Play::Rolling,
            48..68 => Play::Duel(one_of(&[
                LateUndo,
                NewClient,
                LostCounters,
                LateCounter,
                ForgottenGrant,
                LateSuccess,
                LateExtend,
                LateGrant,
                UnheardParking,
                LateWaitersUndo,
                StrayPlace,
                FadingObstacle,
                OutlastingLease,
                StaleData,
                EvictedGrant,
                ForgottenSuccess,
                StaleLeader,
            ])),
            68..86 => Play::Steady,
            86..90 => Play::Jobs,
            90..96 => Play::Race,
            96..98 => Play::Endings,
            _ => Play::Daily,
        };
        let (is_storm, is_duel) = (play == Play::Storm, matches!(play, Play::Duel(_)));
        let twist = match dice::below(100) {
            _ if play == Play::Duel(LateCounter) => Twist::CountersAhead,
            0..20 if play == Play::Batch => Twist::CountersAhead,
            0..30 if play == Play::Outliving => Twist::Young,
            _ if !is_storm => Twist::None,
            0..6 => Twist::Young,
            6..18 => Twist::LongLease,
            18..28 => Twist::CountersAhead,
            28..34 => Twist::Replicated,
            _ => Twist::None,
        };
        let node_timeout = ms(if is_duel {
            500
        } else if is_storm
            || matches!(play, Play::Batch | Play::Jobs | Play::Rolling | Play::Outliving)
        {
            one_of(&[100, 250, 500])
        } else {
            one_of(&[500, 500, 15_000])
        });
        let leases = match play {
            _ if twist == Twist::LongLease => vec![QUARANTINE],
            Play::Storm => (0..2).map(|_| ms(one_of(&[60, 150, 300, 600, 1000, 3000]))).collect(),
            Play::Crowd(_) => vec![ms(30_000)],
            Play::Duel(_) | Play::Batch | Play::Jobs => vec![ms(one_of(&[600, 1000, 3000]))],
            // Full speed with a frozen node is promised only to a lease of two node timeouts.
            _ => vec![ms(one_of(&[3000, 30_000])).max(2 * node_timeout)],
        };
        let policies = [RestartPolicy::Strict, RestartPolicy::Off];
        Scene {
            play,
            twist,
            nodes: if matches!(play, Play::Daily | Play::Rolling | Play::Endings | Play::Lists)
                || is_duel
            {
                one_of(&[3, 5, 7])
            } else {
                one_of(&[1, 1, 2, 3, 3, 3, 3, 3, 3, 3, 3, 4, 5, 5, 6, 7])
            },
            machines: if is_duel { 3 } else { 2 + dice::below(4) },
            callers: one_of(&[1, 1, 2, 3]),
            policy: if twist == Twist::Replicated {
                RestartPolicy::Off
            } else if is_storm && twist != Twist::Young && percent(20) {
                one_of(&policies)
            } else {
                RestartPolicy::Standard
            },
            leases,
            node_timeout,
            delay: Duration::from_micros(match play {
                Play::Race => one_of(&[200, 5000, 40_000]),
                Play::Crowd(_) => 5000,
                _ => one_of(&[100, 500, 2000, 5000]),
            }),
            permits: one_of(&[1, 2, 2, 3, 5]),
            names: one_of(&[1, 1, 2, 3]),
            own_names: one_of(&[15, 40, 60]),
            mixes_modes: percent(60),
            has_extras: percent(40),
            may_subscribe: percent(88) || matches!(play, Play::Crowd(_)),
            drifts: percent(70),
            has_wrong_clocks: percent(40) || play == Play::Duel(LostCounters),
            turns: one_of(&[8, 60, usize::MAX, usize::MAX]),
            has_caches: is_storm && percent(20),
            lane_capacity: match play {
                Play::Crowd(Want::Renewals) => 8,
                Play::Storm if percent(10) => 4,
                Play::Endings if percent(20) => 8,
                _ => 4096,
            },
        }
    }

    /// The most nodes that may be in trouble while a majority is not.
    pub fn minority(&self) -> usize {
        (self.nodes - 1) / 2
    }

    /// Whether each machine has names of its own for the nodes, as in two scenes of three.
    pub fn spells_apart(&self) -> bool {
        self.own_names != 40
    }

    /// Whether some of one node's fencing counters are just under 2^53.
    pub fn has_wild_counters(&self) -> bool {
        self.play == Play::Batch && self.nodes >= 3 && self.mixes_modes
    }

    pub fn longest_lease(&self) -> Duration {
        self.leases.iter().copied().max().unwrap_or_default()
    }

    pub fn settings(&self, process: u32) -> Settings {
        Settings {
            keys: keys(),
            signature: Signature::new(process, b"host"),
            connect_timeout: 2 * self.node_timeout,
            node_timeout: self.node_timeout,
            outage_timeout: Duration::from_secs(one_of(&[1, 10])),
            drift: Drift::new(0.01).expect("it is the default"),
            restart_policy: self.policy,
            quarantine: if self.twist == Twist::LongLease { QUARANTINE / 5 } else { QUARANTINE },
            renewals_at_once: self.lane_capacity / 2,
            background_release: !process.is_multiple_of(3),
        }
    }
}

pub fn keys() -> Keys {
    Keys::new(Vec::new()).expect("no prefix is a good prefix")
}

impl fmt::Display for Scene {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Scene { play, twist, nodes, machines, policy, leases, node_timeout, delay, .. } = self;
        write!(
            f,
            "{play:?} (twist: {twist:?}) on {nodes} nodes and {machines} machines, policy {policy:?}, "
        )?;
        write!(
            f,
            "leases {leases:?}, node timeout {node_timeout:?}, delays up to {:?}",
            2 * *delay
        )?;
        write!(f, "{}", if self.may_subscribe { "" } else { ", no wake-ups" })
    }
}
