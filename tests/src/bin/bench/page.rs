//! Importing 100,000 rows, and the page's views with ten devices and with that many.

use std::time::Instant;

use stillup_tests::*;

use crate::rig::aggregator;
use crate::usage::percentile;

pub fn run() {
    let broker = Mosquitto::start();
    for devices in [10, 100_000] {
        let server = aggregator(&broker, "");
        let row = |n| {
            format!("load-{:07},{0}号棚 探头,r{},k{}\n", n * 7919_u64 % devices, n % 100, n % 5)
        };
        let file = "设备编号,设备名称,区域,设备类型\n".to_owned()
            + &(0..devices).map(row).collect::<String>();
        std::fs::write(server.directory.path().join("list.csv"), file).unwrap();
        for what in ["import", "the same again"] {
            let started = Instant::now();
            stillup_tests::run(&mut server.client("devices import list.csv")).success();
            println!("{devices} devices, {what}: {:.2} s", started.elapsed().as_secs_f64());
        }
        load(broker.port, &format!("--devices {devices} --period 5s --duration 6s")).wait();
        for path in
            ["/", "/devices", "/devices?q=load&state=ONLINE&type=k1", "/devices/load-0000007"]
        {
            let time = |_| {
                let started = Instant::now();
                server.get(path);
                started.elapsed().as_secs_f64() * 1000.0
            };
            let median = percentile(&mut (0..21).map(time).collect::<Vec<_>>(), 0.5);
            println!(
                "  {path:40} {median:.1} ms, {} bytes",
                server.get(path).as_str().unwrap().len()
            );
        }
    }
}
