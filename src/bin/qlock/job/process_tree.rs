//! Finding the processes of a job, which are the command and all its descendants except daemons.
//!
//! One process, the *root*, adopts the job's orphans, so every descendant can be found from there.
//! The root is the watcher, or `qlock` if the watcher has died. A *daemon* is an orphan in another
//! session, and every other descendant is a *member*.
//!
//! A *scan* for the members reads all of `/proc`. That is slow, so it is done only to signal a
//! job, or when something has outlived the command.

use std::collections::{HashMap, HashSet, VecDeque};
use std::mem;

use nix::sys::signal::Signal::{SIGKILL, SIGSTOP};
use rustix::process::Pid;

use crate::system::procfs::{ProcessIdentity, ProcessInfo, latest_process_number, list_processes};

/// A watcher has this process name. A job may contain one, if it calls `qlock run` itself.
pub const WATCHER_NAME: &str = "lock-watcher";
/// A watcher takes this name once it is stopping its job, so that a scan by an outer watcher no
/// longer takes the orphans below it for daemons.
pub const STOPPER_NAME: &str = "lock-stopper";
/// One kill makes at most this many passes over the processes that were born while it was under
/// way.
const MOST_PASSES: usize = 100;
/// The most process numbers that one such pass tries.
const MOST_NEW_NUMBERS: i32 = 10_000;

#[derive(Clone)]
pub struct JobMember {
    pub process: ProcessInfo,
    /// Whether it is an inner `qlock run`'s watcher or job. That `qlock` passes our signals on, so
    /// the process would get them twice if we sent them too.
    pub is_nested: bool,
}

pub struct ProcessTree {
    root: ProcessInfo,
    /// Children that the root had before this clock tick are not the job's.
    born_since: u64,
    /// The members that the last scan found, with parents before their children.
    members: Vec<JobMember>,
    /// These processes stay members, even if they lose their parents or leave the session.
    kept: HashSet<ProcessIdentity>,
    /// These children of the root are the watchers of its other jobs.
    other_watchers: Vec<ProcessIdentity>,
    /// After the root has died, the processes of this group are still known to be members.
    orphaned_group: Option<i32>,
    daemons: HashSet<ProcessIdentity>,
    /// The sessions that have daemons and no member. An orphan in one of them is still a daemon
    /// while the job is being stopped, because a daemon must have started it.
    daemon_sessions: HashSet<i32>,
    /// The number and inode of each process that does not descend from the root. That can never
    /// change, so later scans save time by not reading it again.
    unrelated: HashMap<i32, u64>,
    /// Once the job is being stopped, no process can escape by becoming a daemon.
    is_stopping: bool,
}

impl ProcessTree {
    /// Returns `None` on a system that has no `/proc`.
    pub fn new(root: Pid, born_since: u64, command: Option<&ProcessInfo>) -> Option<ProcessTree> {
        Some(ProcessTree {
            root: ProcessInfo::of(root)?,
            born_since,
            members: Vec::new(),
            kept: command.iter().map(|command| command.id).collect(),
            other_watchers: Vec::new(),
            orphaned_group: None,
            daemons: HashSet::new(),
            daemon_sessions: HashSet::new(),
            unrelated: HashMap::new(),
            is_stopping: false,
        })
    }

    /// Tells whether `child` is a daemon, given that its `parent` is the root or a member.
    fn is_daemon(&self, child: &ProcessInfo, parent: &ProcessInfo) -> bool {
        if self.daemons.contains(&child.id) {
            return true;
        }
        let is_adopted = parent.id == self.root.id || parent.is_named(WATCHER_NAME);
        let may_be_new_daemon = !self.is_stopping || self.daemon_sessions.contains(&child.session);
        is_adopted && child.session != parent.session && may_be_new_daemon
    }

    /// Tells whether `child` is a child of the root that has nothing to do with the job. There are
    /// such children when the root is `qlock` itself.
    fn is_other_child_of_root(&self, child: &ProcessInfo, has_children: bool) -> bool {
        if child.parent != self.root.id.number || self.kept.contains(&child.id) {
            return false;
        }
        let is_watcher = child.is_named(WATCHER_NAME) || child.is_named(STOPPER_NAME);
        child.id.born < self.born_since
            || self.other_watchers.contains(&child.id)
            || child.group == self.root.group
            || (is_watcher && !has_children)
    }

    pub fn set_other_watchers(&mut self, watchers: &[ProcessIdentity]) {
        self.other_watchers = watchers.to_vec();
    }

    /// Reads `/proc`, and returns the members.
    pub fn scan(&mut self) -> &[JobMember] {
        let known_unrelated = mem::take(&mut self.unrelated);
        let mut all = Vec::new();
        for (number, inode) in list_processes() {
            // Linux lists the inode as 1 if it failed to make one, so 1 identifies no process.
            if inode > 1 && known_unrelated.get(&number) == Some(&inode) {
                self.unrelated.insert(number, inode);
            } else if let Some(process) = ProcessInfo::numbered(number) {
                all.push((process, inode));
            }
        }
        let processes: Vec<_> = all.iter().map(|(process, _)| process).collect();
        let descendants = self.classify_descendants(&processes);
        for (process, inode) in &all {
            let looks_unrelated =
                process.id.born < self.root.id.born || self.unrelated.contains_key(&process.parent);
            if looks_unrelated && !descendants.contains(&process.id) {
                self.unrelated.insert(process.id.number, *inode);
            }
        }
        if self.is_stopping {
            self.keep_members();
        }
        &self.members
    }

    /// Divides the root's descendants among `all` into members and daemons, and stores both. It
    /// returns every process that it has visited.
    fn classify_descendants(&mut self, all: &[&ProcessInfo]) -> HashSet<ProcessIdentity> {
        let mut children = HashMap::<_, Vec<_>>::new();
        for &process in all {
            children.entry(process.parent).or_default().push(process);
        }

        // The walk starts at the root, and then again at each known member that it did not reach.
        let is_known_member = |process: &&ProcessInfo| {
            self.kept.contains(&process.id)
                || (Some(process.group) == self.orphaned_group
                    && process.session == self.root.session)
        };
        let root = all.iter().copied().filter(|process| process.id == self.root.id);
        let (mut members, mut daemons, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        for top in root.chain(all.iter().copied().filter(is_known_member)) {
            let mut queue = VecDeque::from([(top, true, false)]);
            while let Some((process, is_member, is_nested)) = queue.pop_front() {
                if !seen.insert(process.id) {
                    continue;
                }
                let is_root = process.id == self.root.id;
                let is_nested = !is_root && (is_nested || process.is_named(WATCHER_NAME));
                if !is_member {
                    daemons.push(process);
                } else if !is_root {
                    members.push(JobMember { process: process.clone(), is_nested });
                }
                for &child in children.get(&process.id.number).into_iter().flatten() {
                    let has_children = children.contains_key(&child.id.number);
                    if !child.is_child_of(process.id)
                        || self.is_other_child_of_root(child, has_children)
                    {
                        continue;
                    }
                    let is_child_member = self.kept.contains(&child.id)
                        || child.session == self.root.session
                        || (is_member && !self.is_daemon(child, process));
                    queue.push_back((child, is_child_member, is_nested));
                }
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

    /// Makes the members of the last scan stay members, even if they lose their parents.
    pub fn keep_members(&mut self) {
        self.kept = self.members.iter().map(|member| member.process.id).collect();
    }

    /// Makes whatever the job has started since the last scan, or starts later, a member.
    pub fn begin_stopping(&mut self) {
        self.is_stopping = true;
        self.keep_members();
    }

    /// Prepares for scans without the root, whose children have gone to another parent. Those scans
    /// start from the members of the last one, and from the command's `group` if any of them was in
    /// it.
    pub fn handle_death_of_root(&mut self, group: Option<i32>) {
        self.keep_members();
        self.orphaned_group =
            group.filter(|group| self.members.iter().any(|member| member.process.group == *group));
    }

    /// Tells whether no member is left.
    pub fn is_empty(&mut self) -> bool {
        // If a member of the last scan is still alive and cannot have become a daemon, the job is
        // not over, and no new scan is needed.
        let is_no_daemon = |process: &ProcessInfo| {
            process.session == self.root.session || self.kept.contains(&process.id)
        };
        for JobMember { process, .. } in &self.members {
            if is_no_daemon(process)
                && let Some(present) = process.read_again()
                && !present.is_dead
                && is_no_daemon(&present)
            {
                return false;
            }
        }
        // The root's children count even when they are dead. The root reaps none during a scan, so
        // a process that keeps forking and exiting to stay ahead of the scan leaves one behind.
        let root = self.root.id.number;
        self.scan()
            .iter()
            .all(|JobMember { process, .. }| process.is_dead && process.parent != root)
    }

    /// Freezes every member, and only then kills them, so that none sees another die and acts on
    /// it. A member that was in the middle of a fork may leave a child, which the next call finds.
    pub fn kill(&mut self) {
        if self.is_stopping {
            self.freeze_members();
        }
        let latest = latest_process_number();
        self.scan();
        self.freeze_members();
        self.begin_stopping();
        if let Some(latest) = latest {
            self.freeze_newer_than(latest);
        }
        // Children go first, because the system wakes a stopped group when its last parent dies.
        for member in self.members.iter().rev() {
            member.process.signal(SIGKILL);
        }
    }

    fn freeze_members(&self) {
        for member in &self.members {
            member.process.signal(SIGSTOP);
        }
    }

    /// Freezes the members whose numbers were given out after `latest`. A scan is too slow to catch
    /// a process that keeps forking and exiting, but trying only the new numbers is quicker than a
    /// fork.
    fn freeze_newer_than(&mut self, mut latest: i32) {
        let mut parents = HashMap::new();
        for JobMember { process, .. } in &self.members {
            parents.insert(process.id.number, process.clone());
        }
        if let Some(root) = self.root.read_again() {
            parents.insert(root.id.number, root);
        }
        for _ in 0..MOST_PASSES {
            let Some(newest) = latest_process_number().filter(|newest| *newest > latest) else {
                return;
            };
            for number in latest.max(newest - MOST_NEW_NUMBERS) + 1..=newest {
                if let Some(child) = ProcessInfo::numbered(number)
                    && let Some(parent) = parents.get(&child.parent)
                    && parent.read_again().is_some()
                    && !self.is_daemon(&child, parent)
                    && !self.is_other_child_of_root(&child, false)
                    && self.kept.insert(child.id)
                {
                    child.signal(SIGSTOP);
                    parents.insert(child.id.number, child.clone());
                    self.members.push(JobMember { process: child, is_nested: false });
                }
            }
            latest = newest;
        }
    }
}
