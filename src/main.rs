//! The `upsamp` command.

fn main() -> std::process::ExitCode {
    upsamp::cli::main(std::env::args_os()).into()
}
