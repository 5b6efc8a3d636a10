//! The client's side of a connection. It stands where the transport does, and decides as little.

use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use redis::Value;

use crate::executor::{now, until, wake_at};
use crate::format::call::Call;
use crate::format::fault::{Fault, NodeErrorKind};
use crate::format::greeting::{Greeting, Role, Way};
use crate::format::info::{self, Info};
use crate::format::papers::Papers;
use crate::format::reply::{Reply, accepted};
use crate::host::Host;
use crate::moment::Moment;
use crate::network::Network;
use crate::pipe::{Connection, Request};
use crate::protocol::node::io::LaneIo;
use crate::protocol::node::listener::Subscriber;
use crate::protocol::node::role;
use crate::protocol::quorum::Quorum;
use crate::protocol::time::Time;
use crate::protocol::vote::request::Message;

/// How often a subscription that hears nothing says so, and after how long it checks the connection.
const LISTENING_STEP: Duration = Duration::from_millis(500);
const PING_EVERY: Duration = Duration::from_secs(5);

pub struct Socket {
    pub network: Rc<Network>,
    pub host: Arc<Host>,
    pub quorum: Rc<Quorum>,
    /// The node's place in the client's list, and among the world's nodes.
    pub node: usize,
    pub server: usize,
    pub connection: Option<Rc<Connection>>,
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.hang_up();
    }
}

impl Socket {
    fn write(&self, request: Request) {
        self.connection
            .iter()
            .zip([request])
            .for_each(|(connection, request)| self.network.send(connection, request));
    }

    fn take_reply(&self, waker: &Waker) -> Option<Result<Value, Fault>> {
        let reply = self.network.take_reply(self.connection.as_ref()?, waker)?;
        Some(
            reply.ok_or_else(|| {
                Fault::new(NodeErrorKind::Disconnected, "the connection was closed")
            }),
        )
    }

    /// The next reply, until `deadline` or `grace` after the client has closed.
    async fn read(&self, deadline: Duration, grace: Duration) -> Result<Value, Fault> {
        let reply = until(deadline, |waker| {
            let end = self.host.closed_at().map(|at| at.saturating_add(grace));
            end.into_iter().for_each(wake_at);
            self.take_reply(waker)
                .or_else(|| end.filter(|end| now() >= *end).map(|_| Err(Fault::timeout())))
        });
        reply.await.unwrap_or_else(|| Err(Fault::timeout()))
    }

    /// Opens a connection, and greets the server.
    pub async fn greet(&mut self, grace: Duration) -> Result<Greeting, Fault> {
        self.hang_up();
        self.connection = Some(self.network.open(self.host.machine, self.server));
        let (host, settings) = (&*self.host, &self.quorum.settings);
        let (asked, deadline) = (host.now(), now() + settings.connect_timeout);
        for packed in [info::ask(), Papers::ask(&settings.keys)] {
            self.write(Request::Command(packed, now()));
        }
        let refused = |fault: Fault| match fault.kind {
            NodeErrorKind::Disconnected => {
                Fault::new(NodeErrorKind::Unreachable, "connection refused")
            }
            _ => fault,
        };
        let info = self.read(deadline, grace).await.map_err(refused)?;
        let papers = Papers::read(self.read(deadline, grace).await?);
        let info = info::accept(info)?.and_then(|info| Info::read(&info, Duration::ZERO));
        let role = Role {
            mode: Some("standalone".into()),
            is_replica: false,
            tells_info: info.is_some(),
            has_run_the_script: papers.is_ok(),
            way: Way::Direct,
            primaries: None,
            list_sizes: Vec::new(),
        };
        role::judge(&role, &settings.keys)?;
        Ok(Greeting { info, papers: papers?, asked, heard: host.now() })
    }

    pub async fn run(
        &self,
        call: &Call,
        deadline: Duration,
        grace: Duration,
    ) -> Result<Reply, Fault> {
        self.write(Request::Command(call.aside(), now()));
        Ok(call.read(self.read(deadline, grace).await?)?)
    }
}

impl LaneIo for Socket {
    async fn wait(&mut self, deadline: Moment, _: usize) -> Option<Message> {
        until(self.host.when(deadline), |waker| self.host.take(self.node, Some(waker))).await
    }

    fn take(&mut self) -> Option<Message> {
        self.host.take(self.node, None)
    }

    async fn connect(&mut self, grace: Duration) -> Result<Option<Greeting>, Fault> {
        match self.connection {
            Some(_) => Ok(None),
            None => self.greet(grace).await.map(Some),
        }
    }

    fn send(&mut self, packed: &[u8]) -> Result<(), Fault> {
        self.write(Request::Command(packed.to_vec(), now()));
        Ok(())
    }

    async fn receive(&mut self) -> Result<Value, Fault> {
        let reply =
            until(now() + self.quorum.settings.node_timeout, |waker| self.take_reply(waker)).await;
        reply.unwrap_or_else(|| Err(Fault::timeout()))
    }

    fn hang_up(&mut self) {
        self.write(Request::HangUp);
        self.connection = None;
    }
}

impl Subscriber for Socket {
    async fn subscribe(&mut self, channel: &[u8]) -> Result<Option<String>, Fault> {
        if !self.host.may_subscribe {
            return Err(Fault::new(NodeErrorKind::Auth, "NOPERM channels are denied"));
        }
        let subscribed = async {
            let greeting = self.greet(Duration::ZERO).await?;
            self.write(Request::Subscribe(channel.to_vec()));
            accepted(self.receive().await?).map(|_| greeting.run_id().map(str::to_owned))
        };
        subscribed.await.inspect_err(|_| self.hang_up())
    }

    async fn relay(&mut self, mut hear: impl FnMut(&[u8]) -> bool) -> Result<(), Fault> {
        let (mut heard, mut is_pinging, mut text) = (now(), false, None::<Vec<u8>>);
        let ended = loop {
            if !hear(&text.take().unwrap_or_default()) {
                break Ok(());
            }
            match until(now() + LISTENING_STEP, |waker| self.take_reply(waker)).await {
                Some(Ok(Value::BulkString(message))) => text = Some(message),
                Some(Ok(_)) => (heard, is_pinging) = (now(), false),
                Some(Err(fault)) => break Err(fault),
                None if now()
                    > heard + PING_EVERY + LISTENING_STEP + self.quorum.settings.node_timeout
                    && is_pinging =>
                {
                    break Err(Fault::timeout());
                }
                None if now() > heard + PING_EVERY && !std::mem::replace(&mut is_pinging, true) => {
                    self.write(Request::Ping)
                }
                None => {}
            }
        };
        self.hang_up();
        ended
    }
}
