//! The `planwire` binary.

fn main() -> std::process::ExitCode {
    planwire::run()
}
