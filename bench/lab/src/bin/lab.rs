//! Measures the experiments, has the twin trace them, and reports both.

fn main() -> std::process::ExitCode {
    lab::measure()
}
