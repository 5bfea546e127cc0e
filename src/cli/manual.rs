//! The man page.

use std::io::Write;

use anyhow::Result;
use clap::CommandFactory;
use clap_mangen::Man;

use super::args::Cli;

/// One page, with a section for each subcommand.
pub(super) fn page() -> Result<Vec<u8>> {
    // The renderer leaves out the text of flags that `-h` hides.
    let unhidden = |subcommand: clap::Command| subcommand.mut_args(|flag| flag.hide_short_help(false));
    let mut command = Cli::command().disable_help_subcommand(true).mut_subcommands(unhidden);
    command.build();
    let (top, mut page) = (Man::new(command.clone()), Vec::new());
    top.render_title(&mut page)?;
    top.render_name_section(&mut page)?;
    top.render_description_section(&mut page)?;
    for subcommand in command.get_subcommands() {
        let (manual, mut section) = (Man::new(subcommand.clone()), Vec::new());
        manual.render_synopsis_section(&mut section)?;
        manual.render_description_section(&mut section)?;
        manual.render_options_section(&mut section)?;
        writeln!(page, ".SH \"UPSAMP {}\"", subcommand.get_name().to_uppercase())?;
        page.extend(String::from_utf8(section)?.replace(".SH ", ".SS ").bytes());
    }
    top.render_extra_section(&mut page)?;
    Ok(page)
}
