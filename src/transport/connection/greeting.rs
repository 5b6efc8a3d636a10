//! Turns a new link into a session, if the server can be a node.
//!
//! The handshake tells us what kind of server it is, and reads its papers, which are the stored
//! fields that say how old its data is. This file only collects those facts, and the protocol
//! judges them.

use std::time::Duration;

use redis::{Value, cmd};

use super::handshake::{FirstReplies, Handshake, HandshakeError, RefusedCommands};
use super::link::Link;
use super::session::Session;
use crate::format::fault::Fault;
use crate::format::greeting::{Greeting, Role, Way};
use crate::format::info::Info;
use crate::format::keys::Keys;
use crate::format::papers::Papers;
use crate::format::reply::Rejection;
use crate::transport::topology::cluster::ClusterMembers;
use crate::transport::url::address::Topology;
use crate::transport::url::login::Login;

/// The client's settings that every connection to one node needs.
#[derive(Clone)]
pub(crate) struct ConnectOptions {
    pub(crate) keys: Keys,
    pub(crate) connect_timeout: Duration,
    pub(crate) node_timeout: Duration,
    /// The protocol supplies this to say whether a server can be a node. It is asked while
    /// connecting, so that another address of the same name can be tried.
    pub(crate) judge: fn(&Role, &Keys) -> Result<(), Fault>,
    /// This many of a node's hosts, and of a host's addresses, are moved to the end of the order. A
    /// trial varies it in order to reach every server behind a name.
    pub(crate) turn: usize,
}

/// The outcome of a greeting that did not fail.
pub(crate) enum Greeted {
    Primary(Box<Session>),
    /// The server is a member of a cluster, and says that this `host:port` has our keys.
    Moved(String),
}

/// Holds what is needed to greet any server of one node.
pub(crate) struct Greeter<'a> {
    pub(crate) login: &'a Login,
    pub(crate) database: i64,
    pub(crate) topology: &'a Topology,
    pub(crate) waits_for_replicas: bool,
    pub(crate) refused_commands: &'a RefusedCommands,
    pub(crate) options: &'a ConnectOptions,
}

/// Greets the server in memory, which needs no login and belongs to no group.
#[cfg(feature = "memory")]
pub(crate) fn greet_alone(
    connect: &dyn Fn() -> Link,
    options: &ConnectOptions,
) -> Result<Session, Fault> {
    let (login, topology, refused_commands) =
        (&Login::default(), &Topology::Direct, &RefusedCommands::default());
    let greeter = Greeter {
        login,
        database: 0,
        topology,
        waits_for_replicas: false,
        refused_commands,
        options,
    };
    match greeter.greet(connect(), &|| Ok(connect())).map_err(|error| error.fault)? {
        Greeted::Primary(session) => Ok(*session),
        Greeted::Moved(_) => Err(Fault::protocol()),
    }
}

impl Greeter<'_> {
    /// Greets the server on `link`. A proxy may break that link, and then `reconnect` is used.
    pub(crate) fn greet(
        &self,
        link: Link,
        reconnect: &dyn Fn() -> Result<Link, Fault>,
    ) -> Result<Greeted, HandshakeError> {
        let Greeter { login, database, options, .. } = *self;
        let ask_papers = &Papers::ask(&options.keys);
        let ConnectOptions { connect_timeout, node_timeout, .. } = *options;
        let handshake = Handshake { login, database, ask_papers, connect_timeout, node_timeout };
        Ok(self.admit(handshake.open(link, self.refused_commands, reconnect)?)?)
    }

    /// Has the protocol judge the server, and makes a session if it is accepted.
    fn admit(&self, replies: FirstReplies) -> Result<Greeted, Fault> {
        let (FirstReplies { mut link, description, reply, asked, heard }, options) =
            (replies, self.options);
        // With `?votes=`, the cluster's primaries are counted only when a node is first used. A
        // cluster that is in use may lack a primary while that is being replaced, and must go on
        // working.
        let is_new_vote = options.keys.votes().is_some()
            && reply.as_ref().is_ok_and(|papers| papers.stamp.id().is_none());
        let members = is_new_vote
            .then(|| link.query(&ClusterMembers::ask()).ok().map(ClusterMembers))
            .flatten();
        let lists = reply.iter().filter(|_| options.keys.votes().is_some()).flat_map(Papers::lists);
        let role = Role {
            primaries: members.map(|members| members.primaries()),
            list_sizes: lists.map(|list| list.members.len()).collect(),
            mode: description.mode(),
            is_replica: description.is_replica(),
            tells_info: description.info.is_some(),
            has_run_the_script: reply.is_ok(),
            way: match self.topology {
                Topology::Direct => Way::Direct,
                Topology::Cluster => Way::Cluster,
                _ => Way::Sentinel,
            },
        };
        (options.judge)(&role, &options.keys)?;
        let papers = match reply {
            Err(Rejection::Moved(owner)) => return Ok(Greeted::Moved(owner)),
            reply => reply?,
        };
        if self.waits_for_replicas {
            // `WAIT` covers only what was written up to this connection's last write. An extend may
            // write nothing, so we write once here to have all earlier grants covered.
            link.query::<Value>(cmd("HSET").arg(options.keys.hash()).arg("wait").arg(""))?;
        }
        link.stream.set_timeout(options.node_timeout)?;
        let info = description.info.as_ref().map(|fields| Info::of(fields, papers.time));
        Ok(Greeted::Primary(Box::new(Session {
            link,
            greeting: Greeting { info, papers, asked, heard },
            is_new: true,
            told_role: description.hello_tells_role().then_some(heard),
            primary_checks: Vec::new(),
        })))
    }
}
