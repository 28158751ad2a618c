use std::process::ExitCode;

use {{crate_name}}::assemble;

fn main() -> ExitCode {
    igo_core::App::run(assemble)
}
