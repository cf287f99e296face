//! Simulated fields: scenarios, the links that they run over, and ways to run them.

mod link;
pub mod live;
mod scenario;

pub use scenario::Scenario;
