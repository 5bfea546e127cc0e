//! The `upsamp` command.

fn main() -> std::process::ExitCode {
    upsamp::cli::main()
}
