//! Sends commands over a stream, signs in, and keeps the password out of the server's errors.

use redis::{Arg, Cmd, FromRedisValue, Value, cmd};

use super::redaction::hide_password;
use super::stream::Stream;
use crate::clock;
use crate::format::advice::Advice;
use crate::format::call::Call;
use crate::format::fault::{Fault, NodeErrorKind};
use crate::format::reply::{Reply, accepted};
use crate::moment::Moment;
use crate::transport::url::login::{Login, Secret};

const HEROKU: &str = "the user h in Heroku's older URLs is only a placeholder: leave it out, as in \
    redis://:password@host";

/// A stream to one server, with what we must remember between commands.
pub(crate) struct Link {
    pub(crate) stream: Box<dyn Stream>,
    pub(crate) last_used: Moment,
    /// A failed read or write sets this. Replies can then no longer be paired with requests, so the
    /// link must not be used again.
    pub(crate) broken: bool,
    /// This says which of the node's servers the link leads to, such as `its primary
    /// 10.0.0.1:6379`. Errors begin with it. It is `None` if the node's name says enough.
    pub(crate) part: Option<String>,
    /// The password is kept in order to hide it, because a server may repeat it in an error.
    password: Option<Secret>,
}

impl Link {
    pub(crate) fn over(stream: impl Stream + 'static) -> Link {
        Link {
            stream: Box::new(stream),
            last_used: clock::now(),
            broken: false,
            part: None,
            password: None,
        }
    }

    /// Signs in, and sends `more` with the login to save a round trip. The caller must receive the
    /// replies to `more`.
    pub(crate) fn sign_in(&mut self, login: &Login, more: &[u8]) -> Result<(), Fault> {
        if !login.is_given() {
            return if more.is_empty() { Ok(()) } else { self.send(more) };
        }
        self.password.clone_from(&login.password);
        let username = login.username.as_ref().map(|name| &name.0);
        let password = login.password.as_ref().map_or("", |word| &word.0);
        self.send(&[&cmd("AUTH").arg(username).arg(password).get_packed_command(), more].concat())?;
        accepted(self.receive()?).map(drop).map_err(|fault| sign_in_fault(fault, login))
    }

    /// Runs one command. A proxy may refuse it by closing the connection, so the fault for a broken
    /// connection names the command.
    pub(crate) fn query<T: FromRedisValue>(&mut self, command: &Cmd) -> Result<T, Fault> {
        let named = |fault: Fault| match command.args_iter().next() {
            Some(Arg::Simple(name)) => fault.with_hint(&format!("on {}", name.escape_ascii())),
            _ => fault,
        };
        let reply = accepted(self.exchange(&command.get_packed_command()).map_err(named)?)?;
        redis::from_redis_value(reply).map_err(|_| Fault::protocol())
    }

    /// Runs a call of the batch script.
    pub(crate) fn run(&mut self, call: &Call) -> Result<Reply, Fault> {
        Ok(call.read(self.exchange(&call.aside())?)?)
    }

    pub(crate) fn exchange(&mut self, packed: &[u8]) -> Result<Value, Fault> {
        self.send(packed)?;
        self.receive()
    }

    pub(crate) fn send(&mut self, packed: &[u8]) -> Result<(), Fault> {
        self.stream.send(packed).map_err(|fault| self.fail(fault))
    }

    pub(crate) fn receive(&mut self) -> Result<Value, Fault> {
        let mut reply = self.stream.receive().map_err(|fault| self.fail(fault));
        if let (Ok(reply), Some(password)) = (&mut reply, &self.password) {
            hide_password(reply, &password.0);
        }
        self.last_used = clock::now();
        reply
    }

    fn fail(&mut self, fault: Fault) -> Fault {
        self.broken = true;
        match &self.part {
            Some(part) => fault.of(part),
            None => fault,
        }
    }
}

/// Explains a refused login, with a hint if it looks like a common mistake.
fn sign_in_fault(fault: Fault, login: &Login) -> Fault {
    let fault = match fault.to_string() {
        // A server that has no password refuses one with a plain `ERR`.
        text if text.contains("without any password") => Fault::new(
            NodeErrorKind::Auth,
            "it was given a password, and has none: leave the password out, or set one on the server",
        ),
        text if text.contains("password") => {
            Fault::new(NodeErrorKind::Auth, text).advised(Advice::WrongLogin)
        }
        _ => fault,
    };
    let is_padded = login.password.as_ref().is_some_and(|word| word.0.trim() != word.0);
    let is_herokus = login.username.as_ref().is_some_and(|name| name.0 == "h");
    let hint = login.hint.or(is_padded.then_some("the password starts or ends with a space"));
    match hint.or(is_herokus.then_some(HEROKU)) {
        Some(hint) if fault.kind == NodeErrorKind::Auth => fault.with_hint(hint),
        _ => fault,
    }
}
