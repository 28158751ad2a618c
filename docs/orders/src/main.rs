//! The service: `igo run`.

fn main() -> std::process::ExitCode {
    igo_core::App::run(orders::assemble)
}
