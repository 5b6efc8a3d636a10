//! `completions` and `man` print what clap makes from the same definitions as the help.

use std::io;

use clap::{Arg, Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};

use crate::cli::arguments::Arguments;
use crate::exit::Exit;
use crate::output::print;

pub fn completions(shell: Shell) -> Exit {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "qlock", &mut script);
    print(script)
}

/// Prints one page, with a section for each command.
pub fn man() -> Exit {
    let (qlock, mut page) = (Arguments::command(), Vec::new());
    let man = Man::new(qlock.clone());
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    man.render_options_section(&mut page)?;
    Roff::new().control("SH", ["USAGE"]).to_writer(&mut page)?;
    examples(&qlock, &mut page)?;
    for command in qlock.get_subcommands() {
        let name = format!("qlock {}", command.get_name());
        let about = command.get_about().map(ToString::to_string).unwrap_or_default();
        Roff::new()
            .control("SH", [&*name.to_uppercase()])
            .text([roman(about)])
            .to_writer(&mut page)?;
        let shown_command = command.clone().mut_args(with_aliases);
        let man = Man::new(shown_command.bin_name(name).disable_help_flag(true));
        let mut part = Vec::new();
        man.render_synopsis_section(&mut part)?;
        man.render_options_section(&mut part)?;
        page.extend(String::from_utf8_lossy(&part).replace(".SH ", ".SS ").bytes());
        examples(command, &mut page)?;
    }
    print(page)
}

/// Adds an option's aliases to its text, because clap lists them in the help but not in the man
/// page.
fn with_aliases(option: Arg) -> Arg {
    let (Some(help), Some(aliases)) = (option.get_help(), option.get_visible_aliases()) else {
        return option;
    };
    let mut help = help.to_string();
    for alias in aliases {
        help += &format!(" [alias: --{alias}]");
    }
    option.help(help)
}

fn examples(command: &Command, page: &mut Vec<u8>) -> io::Result<()> {
    let text = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    Roff::new()
        .control("PP", [])
        .control("nf", [])
        .text([roman(text)])
        .control("fi", [])
        .to_writer(page)
}
