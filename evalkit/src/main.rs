//! The `evalkit` command.

fn main() -> std::process::ExitCode {
    evalkit::cli::main()
}
