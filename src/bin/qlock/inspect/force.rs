//! `break`.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;
use std::{slice, thread};

use quorumlock::{Client, Holder, Mode, Status};

use super::text::{self, described};
use super::watch::until;
use crate::args::Break;
use crate::connect::Connection;
use crate::exit::{BUSY, Exit, Failure};
use crate::nodes::Nodes;
use crate::output::{print, quoted, span};
use crate::trace::connect;

pub fn force(nodes: &Nodes, order: &Break) -> Exit {
    let (Connection(client), name) = (&connect(nodes)?, order.name.as_encoded_bytes());
    let is_attended = io::stdin().is_terminal() && io::stderr().is_terminal();
    if is_attended && order.now && !order.yes && order.if_holder.is_none() {
        confirm(client, name)?;
    }
    let release = client.force_release(name);
    let release = order.if_holder.iter().fold(release, |release, id| release.if_holder(id));
    let release = order.reason.iter().fold(release, |release, reason| release.reason(reason));
    let mut ended = if order.now { release.now() } else { release }.run()?;

    // A mark renews nothing, so forbidding that does not shorten it.
    ended.retain(|holder| order.now || !holder.is_min_hold_mark());
    if ended.is_empty() {
        return unchanged(nodes, client, order);
    }
    print(ended.iter().map(|holder| outcome(name, holder, order.now)).collect::<String>())?;
    ended.retain(|holder| order.wait && !holder.is_min_hold_mark());
    if order.now {
        // With the key gone, only the end of its lease proves that a holder has stopped.
        thread::sleep(ended.iter().filter_map(Holder::expires_in).max().unwrap_or_default());
    } else if !ended.is_empty() {
        let stays = |holder: &Holder| {
            !holder.is_min_hold_mark() && ended.iter().any(|ours| ours.id() == holder.id())
        };
        until(nodes, client, &order.name, Duration::MAX, |status| {
            !status.holders().iter().any(stays)
        })?;
    }
    Ok(0)
}

fn outcome(name: &[u8], holder: &Holder, now: bool) -> String {
    let (name, who) = (quoted(name), described(holder));
    let sequel = match holder.expires_in() {
        _ if holder.is_min_hold_mark() => "its --min-hold is over, and it is free now".into(),
        Some(left) if !now => format!(
            "it is free when the holder notices, in {} at the latest",
            span(left + Duration::from_secs(1))
        ),
        _ => "it is free now, and the holder may still be at work".into(),
    };
    match holder.is_broken() && !now {
        true => format!("{name}, held by {who}, was broken already: {sequel}\n"),
        false => format!("broke {name}, held by {who}: {sequel}\n"),
    }
}

/// Says why nothing was broken. Only a lock that really is free is no failure.
fn unchanged(nodes: &Nodes, client: &Client, order: &Break) -> Exit {
    let name = order.name.as_encoded_bytes();
    if let Some(holder) = client.status(name)?.holders().first() {
        let why = match holder.is_min_hold_mark() {
            true => format!(
                "only the --min-hold of {} keeps it, and only --now ends that",
                described(holder)
            ),
            false => format!("it is held by {}", described(holder)),
        };
        return Err(Failure::new(BUSY, format!("{} was left alone: {why}", quoted(name))));
    }
    let prefix = &nodes.settings()?.prefix.unwrap_or_default()[..];
    if let Some(rest) =
        name.strip_prefix(prefix).filter(|rest| !prefix.is_empty() && !rest.is_empty())
        && client.status(rest)?.is_held()
    {
        let [name, prefix, rest] = [name, prefix, rest].map(quoted);
        return Err(Failure::usage(format!(
            "nothing was broken: {name} is not held, but {rest} is. Give the name without the prefix {prefix}"
        )));
    }
    print(format!("nothing was broken: {} is not held\n", quoted(name)))
}

/// Asks before more goes than the user may have in mind, and again if others have come meanwhile.
fn confirm(client: &Client, name: &[u8]) -> Result<(), Failure> {
    let mut agreed: Option<Status> = None;
    loop {
        let status = client.status(name)?;
        let is_surprising = |holder: &Holder| {
            (holder.is_foreign() || holder.mode() != Mode::Exclusive)
                && !agreed.iter().flat_map(Status::holders).any(|known| known.id() == holder.id())
        };
        if !status.holders().iter().any(is_surprising) {
            return Ok(());
        }
        let what = match status.holders() {
            [holder] if holder.is_foreign() => "another program's key".into(),
            [_] => "this holder's share".into(),
            holders => {
                format!("the shares of all {} holders (--if-holder picks one)", holders.len())
            }
        };
        let question = format!("{}Delete {what}? [y/N] ", text::holders(slice::from_ref(&status)));
        let mut answer = String::new();
        let _ = io::stderr()
            .write_all(question.as_bytes())
            .and_then(|()| io::stdin().read_line(&mut answer));
        if !["y", "yes"].contains(&&*answer.trim().to_lowercase()) {
            return Err(Failure::new(BUSY, format!("{} was left alone", quoted(name))));
        }
        agreed = Some(status);
    }
}
