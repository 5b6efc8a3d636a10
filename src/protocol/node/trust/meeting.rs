//! A lane's meetings with its node, at which it reads the node's papers and puts them right.
//!
//! | the lane finds | so it |
//! |---|---|
//! | no stamp, or one that was written on another server | writes a new stamp, which begins a quarantine |
//! | a stamp with no origin | gives it one, which names this server |
//! | that the node's clock and ours disagree on the quarantine | dates the origin again, once |
//! | a node that may have forgotten | reads `INFO` for a head start, and looks for a voucher of `init` |
//!
//! A node whose papers are in order needs nothing after the connection's greeting.

use std::time::Duration;

use log::Level;
use redis::Value;

use super::age;
use super::data::{DataLoss, DataState, QuarantineRule};
use super::known::DataAge;
use crate::format::fault::{Fault, NodeErrorKind};
use crate::format::greeting::Greeting;
use crate::format::info::{self, Info};
use crate::format::keys::Keys;
use crate::format::papers::{Amendment, FillState, Origin, Papers};
use crate::format::stamp::{self, Stamp};
use crate::format::voucher::Voucher;
use crate::moment::Moment;
use crate::protocol::host::Event;
use crate::protocol::node::io::LaneIo;
use crate::protocol::quorum::Quorum;
use crate::protocol::settings::RestartPolicy;
use crate::sync::lock;

/// One meeting tries this many times to change papers that other clients are changing too.
pub(crate) const MOST_TRIES: usize = 8;
/// While requests come, the papers of a node in quarantine are read again this often, to see
/// whether `init` or healing has changed them.
const REREAD: Duration = Duration::from_secs(1);
/// They are read again this often while a caller is waiting for the node.
const REREAD_IF_AWAITED: Duration = Duration::from_millis(10);

/// What a lane remembers from one meeting with its node to the next.
pub(crate) struct Meeting<'a> {
    pub(crate) quorum: &'a Quorum,
    pub(crate) index: usize,
    /// What the node last said about itself, on this connection or on the one before.
    pub(crate) greeting: Option<Greeting>,
    need: Need,
    /// The id in a stamp, and the `INFO` that was read after that stamp to find a head start.
    head_start_info: Option<(String, Option<Info>)>,
    /// A voucher that was found to be no longer valid, so that it is not checked again.
    void_voucher: Option<Voucher>,
    /// The stamp that the node had when its server was seen to step down.
    demoted: Option<Stamp>,
    /// Whether `init` has asked for the node to be declared new.
    pub(crate) is_to_be_declared_new: bool,
}

/// What the lane must do before it sends a batch. Each need includes those before it, and a meeting
/// that succeeds leaves `Nothing`.
///
/// | need | when it arises | what the lane does |
/// |---|---|---|
/// | `Nothing` | The papers are in order | It sends the batch |
/// | `Judge` | New papers have come, as on a new connection | It puts them in order |
/// | `Reread` | The node is in quarantine or refuses commands, and its papers were read a while ago | It reads the papers first |
/// | `RereadWithInfo` | The stamp has changed, the script is lost, or `init` is running | It reads `INFO` before the papers |
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    Nothing,
    Judge,
    Reread,
    RereadWithInfo,
}

impl<'a> Meeting<'a> {
    pub(crate) fn new(quorum: &'a Quorum, index: usize) -> Meeting<'a> {
        Meeting {
            quorum,
            index,
            greeting: None,
            need: Need::Nothing,
            head_start_info: None,
            void_voucher: None,
            demoted: None,
            is_to_be_declared_new: false,
        }
    }

    pub(crate) fn greet(&mut self, greeting: Greeting) {
        (self.greeting, self.need) = (Some(greeting), Need::Judge);
    }

    /// Notes that the server lacks the script. It may have restarted behind a proxy, and loaded the
    /// same stamp from its snapshot.
    pub(crate) fn note_lost_script(&mut self) {
        self.need = Need::RereadWithInfo;
    }

    /// Notes that the server has stopped being a primary. The stamp passes to a replica with the
    /// data, so without `INFO` nothing else shows a failover.
    pub(crate) fn note_demotion(&mut self) {
        let without_id = self.greeting.as_ref().filter(|greeting| greeting.run_id().is_none());
        self.demoted = without_id.map(|greeting| greeting.papers.stamp.clone());
    }

    pub(crate) fn is_needed(&self) -> bool {
        self.need != Need::Nothing
    }

    /// Whether a restart or a failover could leave both the connection and the script in place.
    pub(crate) fn may_keep_scripts(&self) -> bool {
        self.info().is_some_and(|info| info.keeps_scripts)
    }

    pub(crate) fn keys(&self) -> &'a Keys {
        &self.quorum.nodes[self.index].keys
    }

    pub(crate) fn papers(&self) -> Option<&Papers> {
        Some(&self.greeting.as_ref()?.papers)
    }

    pub(crate) fn info(&self) -> Option<&Info> {
        self.greeting.as_ref()?.info.as_ref()
    }

    /// Takes in the stamp of a reply to a request that was sent at `asked`. Returns what is known of
    /// the data that voted, and whether some list of nodes has been replaced there, perhaps ours.
    pub(crate) fn see_stamp(
        &mut self,
        stamp: Option<Stamp>,
        asked: Moment,
    ) -> (Option<DataState>, bool) {
        let known = self.papers().map(|papers| &papers.stamp);
        let (mut trust, mut is_unlisted) = (lock(&self.quorum.trust), false);
        match stamp {
            Some(stamp) if Some(&stamp) == known && !stamp.0.is_empty() => {
                trust.confirm(self.index, asked, self.quorum.host.now());
            }
            Some(stamp) => {
                is_unlisted = stamp.id().is_some() && stamp.id() == known.and_then(Stamp::id);
                trust.note_other_stamp(self.index, !is_unlisted, self.quorum.host.now());
                self.need = Need::RereadWithInfo;
            }
            None => {}
        }
        (trust.data(self.index).cloned(), is_unlisted)
    }

    /// Plans to read the papers again, if they may have changed in a way that would let us lock.
    /// The node `is_awaited` if a caller is waiting for its reply to a probe.
    pub(crate) fn refresh(&mut self, is_awaited: bool) {
        let Some(greeting) = &self.greeting else { return };
        let now = self.quorum.host.now();
        let is_old = now >= greeting.heard + if is_awaited { REREAD_IF_AWAITED } else { REREAD };
        if self.is_to_be_declared_new && self.need != Need::Judge {
            self.need = Need::RereadWithInfo;
        } else if is_old && (greeting.papers.refusal.is_some() || self.may_be_in_quarantine(now)) {
            self.need = self.need.max(Need::Reread);
        }
    }

    fn may_be_in_quarantine(&self, now: Moment) -> bool {
        let rule = QuarantineRule::new(now, self.quorum.settings.quarantine, Duration::MAX);
        let trust = lock(&self.quorum.trust);
        trust.data(self.index).is_some_and(|data| rule.time_left(data).is_some())
    }

    /// Holds a meeting if one is needed. If it fails, the connection is of no more use.
    pub(crate) async fn do_what_is_needed(&mut self, io: &mut impl LaneIo) -> Result<(), Fault> {
        let Some(mut greeting) = self.greeting.clone().filter(|_| self.is_needed()) else {
            return Ok(());
        };
        if self.need == Need::RereadWithInfo && greeting.info.is_some() {
            let reply = send_and_receive(io, &info::ask()).await?;
            greeting.info =
                Some(Info::read(&reply, greeting.papers.time).ok_or_else(Fault::moved)?);
        }
        if self.need >= Need::Reread {
            let call = Papers::ask(self.keys());
            greeting = self.ask(io, &greeting, &call).await?;
        }
        for _ in 0..MOST_TRIES {
            let call = match self.amendment_for(&greeting) {
                _ if greeting.papers.refusal.is_some() => None,
                Some(amendment) => Some(self.packed(&amendment)),
                None => self.try_to_spare_quarantine(io, &mut greeting).await?,
            };
            let Some(call) = call else { return self.conclude(greeting) };
            greeting = self.ask(io, &greeting, &call).await?;
        }
        Err(Fault::new(
            NodeErrorKind::Server,
            "its data keeps changing as if it were several servers",
        ))
    }

    /// Takes in papers that were read for another purpose.
    pub(crate) async fn take_in(
        &mut self,
        greeting: Greeting,
        io: &mut impl LaneIo,
    ) -> Result<(), Fault> {
        let known = self.greeting.as_ref().and_then(|known| known.papers.stamp.id());
        self.need =
            if known == greeting.papers.stamp.id() { Need::Judge } else { Need::RereadWithInfo };
        self.greeting = Some(greeting);
        self.do_what_is_needed(io).await
    }

    /// Returns the command that makes `amendment`.
    pub(crate) fn packed(&self, amendment: &Amendment<'_>) -> Vec<u8> {
        amendment.packed(self.keys(), self.quorum.host.wall())
    }

    /// Runs a call whose reply is the papers, and returns them with the `INFO` of the `earlier`
    /// greeting.
    pub(crate) async fn ask(
        &self,
        io: &mut impl LaneIo,
        earlier: &Greeting,
        call: &[u8],
    ) -> Result<Greeting, Fault> {
        let asked = self.quorum.host.now();
        let papers = Papers::read(send_and_receive(io, call).await?)?;
        if let Some(fault) = papers.refusal.as_ref().filter(|fault| fault.ends_connection()) {
            return Err(fault.clone());
        }
        Ok(Greeting { info: earlier.info.clone(), papers, asked, heard: self.quorum.host.now() })
    }

    /// Returns the change that the papers need, if they need any.
    fn amendment_for<'g>(&self, greeting: &'g Greeting) -> Option<Amendment<'g>> {
        let (Quorum { host, settings, nodes, .. }, papers) = (self.quorum, &greeting.papers);
        let server =
            greeting.info.as_ref().map(|info| info.incarnation.clone()).unwrap_or_default();
        let origin = papers.origin();
        let demoted =
            self.demoted.as_ref().and_then(Stamp::id).filter(|id| Some(*id) == papers.stamp.id());
        if papers.stamp.id().is_none()
            || origin.as_ref().is_some_and(|origin| server.has_replaced(&origin.incarnation))
            || demoted.is_some()
        {
            // Without `INFO`, a second failover could put the earlier stamp back unseen. The two
            // ids are related, so that no list of nodes takes them for two nodes.
            let id = stamp::new_id(host.new_id(), demoted);
            return Some(papers.amend().new_stamp(&id, &server, host.wall()));
        }
        let names_no_server = |run_id: &Option<_>| run_id.is_none() && server.run_id.is_some();
        let Some(origin) = origin.filter(|origin| !names_no_server(&origin.incarnation.run_id))
        else {
            return Some(papers.amend().adopt_stamp(&server, host.wall()));
        };
        let state = papers.state();
        if state == FillState::New || settings.restart_policy == RestartPolicy::Off {
            return None;
        }
        let (wall, is_filled) =
            (self.wall_at(greeting.heard), state == FillState::Filled || nodes.len() == 1);
        let since = age::correction(&origin, papers.time, wall, settings.quarantine, is_filled)?;
        Some(papers.amend().origin(&Origin { settled: Some(since), ..origin }))
    }

    /// Looks for what may spare a node its quarantine, once its papers are in order: a head start
    /// from `INFO`, a voucher, or our own `init`. If the papers must then be judged again, it
    /// returns the call that changes or reads them.
    async fn try_to_spare_quarantine(
        &mut self,
        io: &mut impl LaneIo,
        greeting: &mut Greeting,
    ) -> Result<Option<Vec<u8>>, Fault> {
        let Quorum { host, settings, nodes, .. } = self.quorum;
        let (state, id) = (greeting.papers.state(), greeting.papers.stamp.id().unwrap_or_default());
        let is_out_of_quarantine = match (&state, self.data_age(greeting).forgot) {
            (FillState::Filling(_), _) if nodes.len() > 1 => false,
            (_, forgot) => forgot.is_none_or(|(at, _)| at + settings.quarantine <= host.now()),
        };
        let declares = std::mem::take(&mut self.is_to_be_declared_new);
        if !declares && (is_out_of_quarantine || settings.restart_policy == RestartPolicy::Off) {
            return Ok(None);
        }
        let ours = declares.then(|| Voucher::new(host.new_id(), greeting.info.as_ref()));
        let found = send_and_receive(io, &Voucher::ask(self.keys(), id, ours.as_ref())).await?;
        let found = Voucher::read(found).filter(|found| Some(found) != self.void_voucher.as_ref());

        let has_read_info = self.head_start_info.as_ref().is_some_and(|(of, _)| of == id);
        if greeting.info.is_some() && !declares && (found.is_some() || !has_read_info) {
            // A proxy may refuse `INFO all` by closing the connection, so that is asked only once
            // for each stamp.
            if !has_read_info {
                self.head_start_info = Some((id.to_owned(), None));
            }
            let question = if has_read_info { info::ask() } else { info::ask_all() };
            let info = Info::read(&send_and_receive(io, &question).await?, greeting.papers.time);
            let is_another =
                |(new, old): (&Info, &Info)| new.incarnation.has_replaced(&old.incarnation);
            if info.as_ref().zip(greeting.info.as_ref()).is_some_and(is_another) {
                greeting.info = info;
                return Ok(Some(Papers::ask(self.keys())));
            } else if !has_read_info {
                self.head_start_info = Some((id.to_owned(), info.clone()));
            }
            greeting.info = info.or(greeting.info.take());
        }
        if declares || found.as_ref().is_some_and(|found| found.holds(greeting.info.as_ref())) {
            return Ok(Some(self.packed(&greeting.papers.amend().state(&FillState::New))));
        }
        self.void_voucher = found.or(self.void_voucher.take());
        Ok(None)
    }

    /// Returns what our wall clock said at `moment`.
    pub(crate) fn wall_at(&self, moment: Moment) -> Duration {
        self.quorum.host.wall().saturating_sub(self.quorum.host.now().since(moment))
    }

    /// Works out from the papers how old the node's data is.
    fn data_age(&self, greeting: &Greeting) -> DataAge {
        // Only a client that may not write is left with papers that are not in order.
        let is_sound = greeting.papers.refusal.is_none() || self.amendment_for(greeting).is_none();
        let Some(origin) = greeting.papers.origin().filter(|_| is_sound) else {
            let met = greeting.heard;
            let (forgot, head_start) = (Some((met, DataLoss::Unknown)), Duration::ZERO);
            return DataAge { met, forgot, head_start };
        };
        let wall = self.wall_at(greeting.heard);
        let head_start_info = self
            .head_start_info
            .as_ref()
            .filter(|(of, _)| Some(&**of) == greeting.papers.stamp.id());
        let info = head_start_info.and_then(|(_, info)| info.as_ref()).or(greeting.info.as_ref());
        let info = info.map(|info| Info {
            is_untouched: info.is_untouched && head_start_info.is_some(),
            ..info.clone()
        });
        let policy = self.quorum.settings.restart_policy;
        let (head_start, data_loss) = age::head_start(policy, greeting, &origin, info.as_ref());
        let forgot = (greeting.papers.state() != FillState::New)
            .then_some((age::met(greeting, &origin, wall) - head_start, data_loss));
        let met = age::met_for_lists(greeting, &origin, wall);
        DataAge { met, forgot, head_start: head_start.max(origin.head_start) }
    }

    /// Ends the meeting and lets the node vote, unless its server already votes as another node.
    fn conclude(&mut self, greeting: Greeting) -> Result<(), Fault> {
        let (quorum, name) = (self.quorum, &self.quorum.nodes[self.index].name);
        quorum.nodes[self.index].clock.set(greeting.reading());
        let age = self.data_age(&greeting);
        (self.greeting, self.need, self.demoted) = (Some(greeting.clone()), Need::Nothing, None);
        let admitted = lock(&quorum.trust).admit(self.index, greeting, age);
        let has_new_data = admitted.map_err(|twin| Fault::duplicate(&quorum.nodes[twin].name))?;
        if has_new_data {
            quorum.host.report(Event::Log(Level::Warn, format_args!(
                "node {name} has restarted, failed over or been flushed, and may have forgotten locks"
            )));
            quorum.host.report(Event::LookAtLeases);
        }
        Ok(())
    }
}

async fn send_and_receive(io: &mut impl LaneIo, packed: &[u8]) -> Result<Value, Fault> {
    io.send(packed)?;
    io.receive().await
}
