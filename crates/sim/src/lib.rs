//! Simulated fields, in virtual and in real time, and the replay of real arrival traces.

mod link;
pub mod live;
pub mod load;
pub mod random;
mod report;
mod scenario;
pub mod trace;
pub mod virtual_time;

pub use report::Report;
pub use scenario::{BUILT_IN, Scenario, sensor_name};
