//! The benchmarks. `tests/bench` builds the programs as they ship, and runs this.

#![allow(clippy::unwrap_used)]

mod availability;
mod footprint;
mod traffic;

use std::process::ExitCode;

fn main() -> ExitCode {
    match std::env::args().nth(1).as_deref() {
        Some("footprint") => footprint::run(),
        Some("availability") => availability::run(),
        Some("traffic") => traffic::run(),
        Some("kills") => {
            let audit = stillup_tests::kills::run(200, 1);
            println!("200 kills: {audit:?}");
            return ExitCode::from(u8::from(audit.lost + audit.doubled > 0));
        }
        _ => {
            eprintln!("usage: tests/bench footprint | traffic | kills | availability");
            return ExitCode::from(2);
        }
    }
    ExitCode::SUCCESS
}
