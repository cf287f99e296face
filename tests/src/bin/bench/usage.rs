//! What a process has used, from `/proc`.

use stillup_tests::Process;

pub fn proc_number(process: &Process, file: &str, name: &str) -> u64 {
    let text = std::fs::read_to_string(format!("/proc/{}/{file}", process.id())).unwrap();
    let line = text.lines().find_map(|line| line.strip_prefix(name)).unwrap();
    line.split_whitespace().next().unwrap().parse().unwrap()
}

/// Of all its threads, those that have ended too.
pub fn cpu_s(process: &Process) -> f64 {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", process.id())).unwrap();
    let ticks = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2);
    ticks.map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / 100.0
}

pub fn rss_bytes(process: &Process) -> f64 {
    proc_number(process, "status", "VmRSS:") as f64 * 1024.0
}

pub fn peak_rss_bytes(process: &Process) -> f64 {
    proc_number(process, "status", "VmHWM:") as f64 * 1024.0
}

pub fn written_bytes(process: &Process) -> f64 {
    proc_number(process, "io", "write_bytes:") as f64
}

pub fn percentile(values: &mut [f64], share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[((values.len() - 1) as f64 * share).round() as usize]
}
