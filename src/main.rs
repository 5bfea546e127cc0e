//! The `upsamp` command.

#[global_allocator]
static ALLOCATOR: upsamp::cli::Allocator = upsamp::cli::Allocator;

fn main() -> std::process::ExitCode {
    upsamp::cli::main()
}
