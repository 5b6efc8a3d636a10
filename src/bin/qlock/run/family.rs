//! Which processes belong to a job: the command and all its descendants, except daemons.
//!
//! Orphans are adopted by one process, the root, so every descendant can be found from there. A
//! daemon is an orphan in another session. Counting them reads all of `/proc`, so it is done only
//! to signal a job, or when something has outlived the command.

use std::collections::{HashMap, HashSet, VecDeque};
use std::mem;

use nix::sys::signal::Signal::{SIGKILL, SIGSTOP};
use rustix::process::Pid;

use super::process::{Identity, Process, latest_number, listing};

/// The name of a watcher. One inside a job adopts the daemons below it, and passes signals on.
pub const WATCHER: &str = "lock-watcher";
/// Its name once it is stopping its job. Then no orphan below it is taken for a daemon.
pub const STOPPER: &str = "lock-stopper";
/// How often one kill looks for processes that were born while it was under way.
const CHASES: usize = 100;
/// The most numbers that one such look tries.
const NEWBORNS: i32 = 10_000;

#[derive(Clone)]
pub struct Member {
    pub process: Process,
    /// Whether it is part of a nested `qlock run`, which passes our signals on.
    pub is_nested: bool,
}

pub struct Family {
    root: Process,
    /// Children that the root had before this time are not the job's.
    since: u64,
    /// As last counted, parents before their children.
    members: Vec<Member>,
    /// Those who stay members whatever they do.
    kept: HashSet<Identity>,
    /// The watchers of the root's other jobs.
    spared: Vec<Identity>,
    /// A group whose members count although the root has gone.
    stray_group: Option<i32>,
    daemons: HashSet<Identity>,
    /// The sessions that have daemons and no member.
    daemon_sessions: HashSet<i32>,
    /// The inode, by number, of each process that is known not to descend from the root. It never will, so it is not read again.
    strangers: HashMap<i32, u64>,
    /// Whether the job is being stopped. From then on, nothing becomes a daemon.
    is_closed: bool,
}

impl Family {
    pub fn new(root: Pid, since: u64, first: Option<&Process>) -> Option<Family> {
        Some(Family {
            root: Process::of(root)?,
            since,
            members: Vec::new(),
            kept: first.iter().map(|first| first.id).collect(),
            spared: Vec::new(),
            stray_group: None,
            daemons: HashSet::new(),
            daemon_sessions: HashSet::new(),
            strangers: HashMap::new(),
            is_closed: false,
        })
    }

    /// Whether `child` belongs, if `parent` is the root or a member.
    fn inherits(&self, child: &Process, parent: &Process) -> bool {
        let is_adopted = parent.id == self.root.id || parent.name == WATCHER.as_bytes();
        let is_daemon = self.daemons.contains(&child.id)
            || (is_adopted
                && child.session != parent.session
                && (!self.is_closed || self.daemon_sessions.contains(&child.session)));
        !is_daemon
    }

    /// Whether a child of the root has nothing to do with the job, as when the root is `qlock` itself.
    fn is_roots_own(&self, child: &Process, has_children: bool) -> bool {
        child.parent == self.root.id.number
            && !self.kept.contains(&child.id)
            && (child.id.born < self.since
                || self.spared.contains(&child.id)
                || child.group == self.root.group
                || (!has_children
                    && [WATCHER, STOPPER].iter().any(|name| child.name == name.as_bytes())))
    }

    pub fn spare(&mut self, watchers: &[Identity]) {
        self.spared = watchers.to_vec();
    }

    pub fn count(&mut self) -> &[Member] {
        let (known, mut all) = (mem::take(&mut self.strangers), Vec::new());
        for (number, inode) in listing() {
            // The system lists an inode that it failed to make as 1.
            if inode > 1 && known.get(&number) == Some(&inode) {
                self.strangers.insert(number, inode);
            } else {
                all.extend(Process::numbered(number).map(|process| (process, inode)));
            }
        }
        let seen = self.trace(&all.iter().map(|(process, _)| process).collect::<Vec<_>>());
        for (process, inode) in all.iter().filter(|(process, _)| !seen.contains(&process.id)) {
            if process.id.born < self.root.id.born || self.strangers.contains_key(&process.parent) {
                self.strangers.insert(process.id.number, *inode);
            }
        }
        if self.is_closed {
            self.keep();
        }
        &self.members
    }

    /// Sorts the root's descendants among `all` into members and daemons, and returns them.
    fn trace(&mut self, all: &[&Process]) -> HashSet<Identity> {
        let mut children = HashMap::<_, Vec<_>>::new();
        all.iter()
            .copied()
            .for_each(|process| children.entry(process.parent).or_default().push(process));

        let is_stray = |process: &&Process| {
            self.kept.contains(&process.id)
                || (Some(process.group), process.session) == (self.stray_group, self.root.session)
        };
        let root = all.iter().copied().filter(|process| process.id == self.root.id);
        let (mut members, mut daemons, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        for top in root.chain(all.iter().copied().filter(is_stray)) {
            let mut queue = VecDeque::from([(top, true, false)]);
            while let Some((process, belongs, is_nested)) = queue.pop_front() {
                if !seen.insert(process.id) {
                    continue;
                }
                let is_root = process.id == self.root.id;
                let is_nested = !is_root && (is_nested || process.name == WATCHER.as_bytes());
                if !belongs {
                    daemons.push(process);
                } else if !is_root {
                    members.push(Member { process: process.clone(), is_nested });
                }
                // One that is older than its parent had an earlier parent with the same number.
                let own = children.get(&process.id.number).into_iter().flatten().filter(|child| {
                    child.id.born >= process.id.born
                        && !self.is_roots_own(child, children.contains_key(&child.id.number))
                });
                queue.extend(own.map(|child| {
                    let belongs = self.kept.contains(&child.id)
                        || child.session == self.root.session
                        || (belongs && self.inherits(child, process));
                    (*child, belongs, is_nested)
                }));
            }
        }

        self.daemons = daemons.iter().map(|daemon| daemon.id).collect();
        self.daemon_sessions = daemons.iter().map(|daemon| daemon.session).collect();
        for member in &members {
            self.daemon_sessions.remove(&member.process.session);
        }
        self.members = members;
        seen
    }

    /// Those who were last counted stay members, also if they lose their parents.
    pub fn keep(&mut self) {
        self.kept = self.members.iter().map(|member| member.process.id).collect();
    }

    /// From the last count on, whatever the job starts is part of it.
    pub fn close(&mut self) {
        self.is_closed = true;
        self.keep();
    }

    /// The root has died and its children have gone elsewhere. What is left to go by is the last
    /// count, and the `group` of the first process if that count found it in use.
    pub fn lose_root(&mut self, group: Option<i32>) {
        self.keep();
        self.stray_group =
            group.filter(|group| self.members.iter().any(|member| member.process.group == *group));
    }

    /// Whether no member is left.
    ///
    /// The root's children count even when they are dead. It reaps none during a count, so a
    /// process that forks and exits to stay ahead of the count leaves a trace.
    pub fn is_empty(&mut self) -> bool {
        let is_surely_there = |member: &Member| {
            let is_tied = |process: &Process| {
                process.session == self.root.session || self.kept.contains(&process.id)
            };
            is_tied(&member.process)
                && member.process.again().is_some_and(|now| !now.is_dead && is_tied(&now))
        };
        let root = self.root.id.number;
        !self.members.iter().any(is_surely_there)
            && self
                .count()
                .iter()
                .all(|Member { process, .. }| process.is_dead && process.parent != root)
    }

    /// Freezes every member, and only then kills them, so that none sees another die and acts on it.
    /// One that was in the middle of a fork may leave a child, for the next call.
    pub fn kill(&mut self) {
        let freeze =
            |members: &[Member]| members.iter().for_each(|member| member.process.signal(SIGSTOP));
        if self.is_closed {
            freeze(&self.members);
        }
        let latest = latest_number();
        freeze(self.count());
        self.close();
        latest.into_iter().for_each(|latest| self.chase(latest));
        // Children first: the system wakes a stopped group when its last parent dies.
        self.members.iter().rev().for_each(|member| member.process.signal(SIGKILL));
    }

    /// Freezes the members that were born after the number `latest`. A count of all processes is
    /// too slow to catch one that keeps forking and exiting, and this is quicker than a fork.
    fn chase(&mut self, mut latest: i32) {
        let mut parents: HashMap<_, _> = (self.members.iter().map(|member| &member.process))
            .chain(self.root.again().as_ref())
            .map(|process| (process.id.number, process.clone()))
            .collect();
        for _ in 0..CHASES {
            let Some(next) = latest_number().filter(|next| *next > latest) else { return };
            for child in (latest.max(next - NEWBORNS) + 1..=next).filter_map(Process::numbered) {
                let parent = parents.get(&child.parent).filter(|parent| parent.again().is_some());
                if parent.is_some_and(|parent| self.inherits(&child, parent))
                    && !self.is_roots_own(&child, false)
                    && self.kept.insert(child.id)
                {
                    child.signal(SIGSTOP);
                    parents.insert(child.id.number, child.clone());
                    self.members.push(Member { process: child, is_nested: false });
                }
            }
            latest = next;
        }
    }
}
