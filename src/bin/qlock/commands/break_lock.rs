//! `break` takes a lock away from its holders.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;
use std::{slice, thread};

use quorumlock::{Client, Holder, Mode, Status};

use super::watch::wait_for_status;
use crate::cli::arguments::BreakOptions;
use crate::cli::nodes::NodeOptions;
use crate::client::connect::connect;
use crate::exit::{BUSY, Exit, Failure};
use crate::output::lock_text::{self, describe_holder};
use crate::output::{print, quoted, short_duration};

pub fn break_lock(nodes: &NodeOptions, options: &BreakOptions) -> Exit {
    let client = &connect(nodes)?;
    let name = options.name.as_encoded_bytes();
    let is_attended = io::stdin().is_terminal() && io::stderr().is_terminal();
    if is_attended && options.now && !options.yes && options.if_holder.is_none() {
        confirm(client, name)?;
    }
    let mut release = client.force_release(name);
    if let Some(id) = &options.if_holder {
        release = release.if_holder(id);
    }
    if let Some(reason) = &options.reason {
        release = release.reason(reason);
    }
    if options.now {
        release = release.now();
    }
    let mut broken = release.run()?;

    // Without --now, a break only forbids renewals. A min-hold needs none, so it is not shortened.
    broken.retain(|holder| options.now || !holder.is_min_hold_mark());
    if broken.is_empty() {
        return explain_nothing_broken(nodes, client, options);
    }
    print(
        broken.iter().map(|holder| describe_break(name, holder, options.now)).collect::<String>(),
    )?;
    broken.retain(|holder| options.wait && !holder.is_min_hold_mark());
    if options.now {
        // With the key gone, only the end of its lease proves that a holder has stopped.
        thread::sleep(broken.iter().filter_map(Holder::expires_in).max().unwrap_or_default());
    } else if !broken.is_empty() {
        let stays = |holder: &Holder| {
            !holder.is_min_hold_mark() && broken.iter().any(|ours| ours.id() == holder.id())
        };
        wait_for_status(nodes, client, &options.name, Duration::MAX, |status| {
            if !status.is_held() {
                // This fails while the nodes may only have forgotten the holder.
                client.is_free(status.name())?;
            }
            Ok(!status.holders().iter().any(stays))
        })?;
    }
    Ok(0)
}

fn describe_break(name: &[u8], holder: &Holder, now: bool) -> String {
    let (name, who) = (quoted(name), describe_holder(holder));
    let sequel = match holder.expires_in() {
        _ if holder.is_min_hold_mark() => "its --min-hold is over, and it is free now".into(),
        Some(left) if !now => format!(
            "it is free when the holder notices, in {} at the latest",
            short_duration(left + Duration::from_secs(1))
        ),
        _ => "it is free now, and the holder may still be at work".into(),
    };
    if holder.is_broken() && !now {
        format!("{name}, held by {who}, was broken already: {sequel}\n")
    } else {
        format!("broke {name}, held by {who}: {sequel}\n")
    }
}

/// Says why nothing was broken. That is a failure, unless the lock really is free.
fn explain_nothing_broken(nodes: &NodeOptions, client: &Client, options: &BreakOptions) -> Exit {
    let name = options.name.as_encoded_bytes();
    if let Some(holder) = client.status(name)?.holders().first() {
        let who = describe_holder(holder);
        let why = if holder.is_min_hold_mark() {
            format!("only the --min-hold of {who} keeps it, and only --now ends that")
        } else {
            format!("it is held by {who}")
        };
        return Err(Failure::new(BUSY, format!("{} was left alone: {why}", quoted(name))));
    }
    // The user may have given the key as Redis shows it, with the prefix.
    let prefix = &nodes.settings()?.prefix.unwrap_or_default()[..];
    if !prefix.is_empty()
        && let Some(rest) = name.strip_prefix(prefix)
        && !rest.is_empty()
        && client.status(rest)?.is_held()
    {
        let [name, prefix, rest] = [name, prefix, rest].map(quoted);
        return Err(Failure::usage(format!(
            "nothing was broken: {name} is not held, but {rest} is. Give the name without the prefix {prefix}"
        )));
    }
    print(format!("nothing was broken: {} is not held\n", quoted(name)))
}

/// Asks before deleting shared locks, permits or another program's key, because the user may not
/// expect that. It asks again if other holders have come meanwhile.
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
        let question =
            format!("{}Delete {what}? [y/N] ", lock_text::holders_table(slice::from_ref(&status)));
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
