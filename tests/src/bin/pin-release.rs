//! Run by `tests/pin-release`, which builds the release's programs first.

fn main() {
    stillup_tests::release::pin(&std::env::args().nth(1).expect("the release's name"));
}
