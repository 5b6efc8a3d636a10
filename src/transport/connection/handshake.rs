//! Sends the first commands on a connection, and does without those that a proxy will not pass.
//!
//! Locking needs only scripts, so `HELLO` and `INFO` are optional. A proxy may refuse them with an
//! error, by closing the connection, or by never answering.
//!
//! | step | what is sent | if the connection breaks |
//! |---|---|---|
//! | all at once | The login, the optional commands and the script go in one round trip. | The next step runs on a new connection. |
//! | required | The login and the script go one at a time. | The handshake fails. |
//! | optional | Each optional command goes alone. | That command is left out, and the step before runs on a new connection. |

use std::sync::Mutex;
use std::time::Duration;

use redis::{InfoDict, Value, cmd};

use super::link::Link;
use crate::clock;
use crate::format::fault::{Fault, NodeErrorKind};
use crate::format::info;
use crate::format::papers::Papers;
use crate::format::reply::{Rejection, accepted};
use crate::moment::Moment;
use crate::sync::lock;
use crate::transport::url::login::Login;

/// A refused command is tried again after this long, because the connection may have broken by
/// chance.
const REMEMBERED_FOR: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq)]
enum OptionalCommand {
    Hello,
    Info,
}

const OPTIONAL_COMMANDS: [OptionalCommand; 2] = [OptionalCommand::Hello, OptionalCommand::Info];

impl OptionalCommand {
    fn packed(self) -> Vec<u8> {
        match self {
            OptionalCommand::Hello => hello(),
            OptionalCommand::Info => info::ask(),
        }
    }
}

pub(crate) fn hello() -> Vec<u8> {
    cmd("HELLO").arg(2).get_packed_command()
}

/// Remembers which optional commands a node has refused and when, so that the next connection needs
/// only one round trip.
#[derive(Default)]
pub(crate) struct RefusedCommands(Mutex<Vec<(OptionalCommand, Moment)>>);

impl RefusedCommands {
    /// Returns the optional commands that the node has not refused lately.
    fn worth_sending(&self) -> Vec<OptionalCommand> {
        let mut refused = lock(&self.0);
        refused.retain(|(_, at)| !clock::has_passed(*at + REMEMBERED_FOR));
        let is_allowed =
            |command: &OptionalCommand| refused.iter().all(|(other, _)| other != command);
        OPTIONAL_COMMANDS.into_iter().filter(is_allowed).collect()
    }
}

/// Holds the replies to `HELLO` and `INFO`. Both are asked, because many users may not run `INFO`,
/// and `HELLO` still tells them the server's mode and role.
#[derive(Default)]
pub(crate) struct ServerDescription {
    hello: Vec<(Value, Value)>,
    pub(crate) info: Option<InfoDict>,
}

impl ServerDescription {
    pub(crate) fn new(hello: Option<Value>, info: Option<Value>) -> ServerDescription {
        ServerDescription {
            hello: hello
                .and_then(|hello| hello.into_map_iter().ok())
                .into_iter()
                .flatten()
                .collect(),
            info: info.and_then(|info| redis::from_redis_value(info).ok()),
        }
    }

    fn by_hello(&self, field: &str) -> Option<String> {
        let text = |value| redis::from_redis_value_ref::<String>(value).ok();
        text(&self.hello.iter().find(|(key, _)| text(key).as_deref() == Some(field))?.1)
    }

    fn by_info(&self, field: &str) -> Option<String> {
        self.info.as_ref()?.get(field)
    }

    pub(crate) fn mode(&self) -> Option<String> {
        let by_info = || self.by_info("redis_mode").or_else(|| self.by_info("server_mode"));
        self.by_hello("mode").or_else(by_info)
    }

    pub(crate) fn hello_tells_role(&self) -> bool {
        self.by_hello("role").is_some()
    }

    pub(crate) fn is_replica(&self) -> bool {
        let mut roles = [self.by_hello("role"), self.by_info("role")].into_iter().flatten();
        roles.any(|role| role.contains("replica") || role == "slave")
    }
}

/// A link whose handshake is over, with what the server replied.
pub(crate) struct FirstReplies {
    pub(crate) link: Link,
    pub(crate) description: ServerDescription,
    pub(crate) reply: Result<Papers, Rejection>,
    /// The node read its clock between `asked` and `heard`, which lets us compare it with ours.
    pub(crate) asked: Moment,
    pub(crate) heard: Moment,
}

/// Holds what a handshake sends, and how long it waits.
pub(crate) struct Handshake<'a> {
    pub(crate) login: &'a Login,
    pub(crate) database: i64,
    /// This is the packed script call that reads the node's papers.
    pub(crate) ask_papers: &'a [u8],
    pub(crate) connect_timeout: Duration,
    pub(crate) node_timeout: Duration,
}

/// Says why a handshake failed.
pub(crate) struct HandshakeError {
    pub(crate) fault: Fault,
    /// This is true if the other side hung up or sent garbage before any reply, as a TLS port does.
    pub(crate) may_want_tls: bool,
}

impl From<Fault> for HandshakeError {
    fn from(fault: Fault) -> HandshakeError {
        HandshakeError { may_want_tls: fault.kind == NodeErrorKind::Protocol, fault }
    }
}

impl Handshake<'_> {
    /// Does the handshake on `link`, or on new links from `reconnect` if that one breaks.
    pub(crate) fn open(
        &self,
        mut link: Link,
        refused_commands: &RefusedCommands,
        reconnect: &dyn Fn() -> Result<Link, Fault>,
    ) -> Result<FirstReplies, HandshakeError> {
        let (mut optional, asked, mut has_answered) =
            (refused_commands.worth_sending(), clock::now(), false);
        match self.at_once(&mut link, &optional, &mut has_answered) {
            Ok(replies) => return Ok(self.opened(link, &optional, replies, asked)),
            Err(fault) if fault.kind == NodeErrorKind::Disconnected => drop(link),
            Err(_) if link.broken && has_answered => drop(link),
            Err(fault) => return Err(fault.into()),
        }
        loop {
            let mut link = reconnect()?;
            let (asked, reply) = self.required(&mut link, &mut has_answered).map_err(|fault| {
                HandshakeError { may_want_tls: !has_answered && link.broken, fault }
            })?;
            link.stream.set_timeout(self.timeout_after_reply(asked))?;
            // An error reply counts as a refusal too, because a proxy may hang up after sending it.
            let ask = |command: &OptionalCommand| {
                link.exchange(&command.packed()).and_then(accepted).map_err(|_| *command)
            };
            match optional.iter().map(ask).collect::<Result<Vec<_>, _>>() {
                Ok(answers) => {
                    link.stream.set_timeout(self.connect_timeout)?;
                    return Ok(self.opened(link, &optional, (answers, reply), asked));
                }
                Err(refused) => {
                    if let Err(Rejection::Refused(fault)) = Papers::read(reply) {
                        return Err(fault.into());
                    }
                    optional.retain(|command| *command != refused);
                    lock(&refused_commands.0).push((refused, clock::now()));
                }
            }
        }
    }

    /// Sends everything in one round trip. The script comes last, so its reply shows that the
    /// connection has survived the rest.
    fn at_once(
        &self,
        link: &mut Link,
        optional: &[OptionalCommand],
        has_answered: &mut bool,
    ) -> Result<(Vec<Value>, Value), Fault> {
        let select = self.select().map(|select| select.get_packed_command());
        let commands = select.into_iter().chain(optional.iter().map(|command| command.packed()));
        let commands: Vec<_> = commands.chain([self.ask_papers.to_vec()]).collect();
        let sent = clock::now();
        link.sign_in(self.login, &commands.concat())?;
        *has_answered = self.login.is_given();
        let first = link.receive()?;
        *has_answered = true;
        link.stream.set_timeout(self.timeout_after_reply(sent))?;
        let mut replies = Vec::new();
        if self.database == 0 {
            replies.push(first);
        } else {
            // This is the reply to `SELECT`, which matters only if it is an error.
            accepted(first)?;
        }
        while replies.len() <= optional.len() {
            replies.push(link.receive()?);
        }
        link.stream.set_timeout(self.connect_timeout)?;
        let reply = replies.pop().ok_or_else(Fault::protocol)?;
        Ok((replies, reply))
    }

    /// Sends the required commands one at a time, so that a failure shows which one was refused. It
    /// returns when the script was called, and its reply.
    fn required(&self, link: &mut Link, has_answered: &mut bool) -> Result<(Moment, Value), Fault> {
        link.sign_in(self.login, &[])?;
        *has_answered |= self.login.is_given();
        if let Some(select) = self.select() {
            link.query::<Value>(&select)?;
        }
        let called = (clock::now(), link.exchange(self.ask_papers)?);
        *has_answered = true;
        Ok(called)
    }

    /// Returns how long to wait for each further reply, now that a command which was sent at `sent`
    /// has been answered. A proxy may never answer an optional command, and waiting the whole
    /// connect timeout for it would leave no time to try again without it.
    fn timeout_after_reply(&self, sent: Moment) -> Duration {
        self.node_timeout + 2 * clock::now().since(sent)
    }

    fn select(&self) -> Option<redis::Cmd> {
        (self.database != 0).then(|| cmd("SELECT").arg(self.database).take())
    }

    /// Reads the replies of a handshake that is over. `answers` has one for each of `optional`.
    fn opened(
        &self,
        link: Link,
        optional: &[OptionalCommand],
        (answers, reply): (Vec<Value>, Value),
        asked: Moment,
    ) -> FirstReplies {
        let (heard, mut answers) = (clock::now(), answers.into_iter());
        let [hello, info] =
            OPTIONAL_COMMANDS.map(|command| optional.contains(&command).then(|| answers.next())?);
        let (info, reply) = match (info.map_or(Ok(None), info::accept), Papers::read(reply)) {
            (Err(fault), Ok(_)) => (None, Err(Rejection::Refused(fault))),
            (info, reply) => (info.unwrap_or(None), reply),
        };
        FirstReplies { link, description: ServerDescription::new(hello, info), reply, asked, heard }
    }
}
