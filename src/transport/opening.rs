//! The first commands on a connection, and doing without those that a proxy will not pass.
//!
//! Locking needs only the script. A proxy may refuse `HELLO` and `INFO` with an error, by closing the
//! connection, or by never answering. So if the one round trip with all of them breaks, they are sent
//! one by one on new connections, and each that fails straight after the script has run is left out.

use std::sync::Mutex;
use std::time::Duration;

use redis::{InfoDict, Value, cmd};

use super::link::Link;
use super::login::Login;
use crate::clock;
use crate::format::fault::{Fault, NodeErrorKind};
use crate::format::info;
use crate::format::papers::Papers;
use crate::format::reply::{Rejection, accepted};
use crate::moment::Moment;
use crate::sync::lock;

/// How long a refusal is believed. A connection may also have broken by chance.
const REMEMBERED_FOR: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq)]
enum Question {
    Hello,
    Info,
}

const QUESTIONS: [Question; 2] = [Question::Hello, Question::Info];

impl Question {
    fn packed(self) -> Vec<u8> {
        match self {
            Question::Hello => hello(),
            Question::Info => info::ask(),
        }
    }
}

pub(super) fn hello() -> Vec<u8> {
    cmd("HELLO").arg(2).get_packed_command()
}

/// The questions that a node has refused, and when.
#[derive(Default)]
pub(super) struct Dialect(Mutex<Vec<(Question, Moment)>>);

impl Dialect {
    fn questions(&self) -> Vec<Question> {
        let mut refused = lock(&self.0);
        refused.retain(|(_, at)| !clock::has_passed(*at + REMEMBERED_FOR));
        let is_open = |question: &Question| refused.iter().all(|(other, _)| other != question);
        QUESTIONS.into_iter().filter(is_open).collect()
    }
}

/// What a server says of itself. `HELLO` gives the mode and the role to users who may not run `INFO`.
#[derive(Default)]
pub(super) struct Description {
    hello: Vec<(Value, Value)>,
    pub(super) info: Option<InfoDict>,
}

impl Description {
    pub(super) fn new(hello: Option<Value>, info: Option<Value>) -> Description {
        Description {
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

    pub(super) fn mode(&self) -> Option<String> {
        let by_info = || self.by_info("redis_mode").or_else(|| self.by_info("server_mode"));
        self.by_hello("mode").or_else(by_info)
    }

    pub(super) fn hello_tells_role(&self) -> bool {
        self.by_hello("role").is_some()
    }

    pub(super) fn is_replica(&self) -> bool {
        let mut roles = [self.by_hello("role"), self.by_info("role")].into_iter().flatten();
        roles.any(|role| role.contains("replica") || role == "slave")
    }
}

/// A connection, and the replies to its first commands.
pub(super) struct Opened {
    pub(super) link: Link,
    pub(super) description: Description,
    pub(super) reply: Result<Papers, Rejection>,
    /// When the script was called, and when the last reply came.
    pub(super) asked: Moment,
    pub(super) heard: Moment,
}

/// The first commands.
pub(super) struct Opening<'a> {
    pub(super) login: &'a Login,
    pub(super) database: i64,
    /// The call that reads the node's papers.
    pub(super) call: &'a [u8],
    pub(super) connect_timeout: Duration,
    pub(super) node_timeout: Duration,
}

/// Why a connection was not opened.
pub(super) struct Unopened {
    pub(super) fault: Fault,
    /// Whether the other side hung up or sent garbage before any reply, as one that wants TLS does.
    pub(super) is_mute: bool,
}

impl From<Fault> for Unopened {
    fn from(fault: Fault) -> Unopened {
        Unopened { is_mute: fault.kind == NodeErrorKind::Protocol, fault }
    }
}

impl Opening<'_> {
    /// Opens `link`, or another from `reconnect` if that breaks.
    pub(super) fn open(
        &self,
        mut link: Link,
        dialect: &Dialect,
        reconnect: &dyn Fn() -> Result<Link, Fault>,
    ) -> Result<Opened, Unopened> {
        let (mut questions, asked, mut has_answered) = (dialect.questions(), clock::now(), false);
        match self.at_once(&mut link, &questions, &mut has_answered) {
            Ok(replies) => return Ok(self.opened(link, &questions, replies, asked)),
            Err(fault) if fault.kind == NodeErrorKind::Disconnected => drop(link),
            Err(_) if link.broken && has_answered => drop(link),
            Err(fault) => return Err(fault.into()),
        }
        loop {
            let mut link = reconnect()?;
            let (asked, reply) = self
                .needed(&mut link, &mut has_answered)
                .map_err(|fault| Unopened { is_mute: !has_answered && link.broken, fault })?;
            link.stream.set_timeout(self.node_timeout + 2 * clock::now().since(asked))?;
            // An error counts as a refusal too, because the connection may be closed behind it.
            let ask = |question: &Question| {
                link.exchange(&question.packed()).and_then(accepted).map_err(|_| *question)
            };
            match questions.iter().map(ask).collect::<Result<Vec<_>, _>>() {
                Ok(answers) => {
                    link.stream.set_timeout(self.connect_timeout)?;
                    return Ok(self.opened(link, &questions, (answers, reply), asked));
                }
                Err(refused) => {
                    if let Err(Rejection::Refused(fault)) = Papers::read(reply) {
                        return Err(fault.into());
                    }
                    questions.retain(|question| *question != refused);
                    lock(&dialect.0).push((refused, clock::now()));
                }
            }
        }
    }

    /// Everything in one round trip. The script comes last, and so shows that the rest has passed.
    fn at_once(
        &self,
        link: &mut Link,
        questions: &[Question],
        has_answered: &mut bool,
    ) -> Result<(Vec<Value>, Value), Fault> {
        let select = self.select().map(|select| select.get_packed_command());
        let commands = select.into_iter().chain(questions.iter().map(|question| question.packed()));
        let commands: Vec<_> = commands.chain([self.call.to_vec()]).collect();
        let sent = clock::now();
        link.sign_in(self.login, &commands.concat())?;
        *has_answered = self.login.password.is_some();
        let first = link.receive()?;
        *has_answered = true;
        link.stream.set_timeout(self.node_timeout + 2 * clock::now().since(sent))?;
        let mut replies = vec![first];
        if self.database != 0 {
            replies.pop().map(accepted).transpose()?;
        }
        while replies.len() <= questions.len() {
            replies.push(link.receive()?);
        }
        link.stream.set_timeout(self.connect_timeout)?;
        let reply = replies.pop().ok_or_else(Fault::protocol)?;
        Ok((replies, reply))
    }

    /// What no node can do without, a command at a time. It gives the script's reply, and when it was called.
    fn needed(&self, link: &mut Link, has_answered: &mut bool) -> Result<(Moment, Value), Fault> {
        link.sign_in(self.login, &[])?;
        *has_answered |= self.login.password.is_some();
        self.select().map(|select| link.query::<Value>(&select)).transpose()?;
        let called = (clock::now(), link.exchange(self.call)?);
        *has_answered = true;
        Ok(called)
    }

    fn select(&self) -> Option<redis::Cmd> {
        (self.database != 0).then(|| cmd("SELECT").arg(self.database).take())
    }

    fn opened(
        &self,
        link: Link,
        questions: &[Question],
        (answers, reply): (Vec<Value>, Value),
        asked: Moment,
    ) -> Opened {
        let (heard, mut answers) = (clock::now(), answers.into_iter());
        let [hello, info] =
            QUESTIONS.map(|question| questions.contains(&question).then(|| answers.next())?);
        let (info, reply) = match (info.map_or(Ok(None), info::accept), Papers::read(reply)) {
            (Err(fault), Ok(_)) => (None, Err(Rejection::Refused(fault))),
            (info, reply) => (info.unwrap_or(None), reply),
        };
        Opened { link, description: Description::new(hello, info), reply, asked, heard }
    }
}
