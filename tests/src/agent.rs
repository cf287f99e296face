use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::{Output, Process, program, run};

/// The configuration and data directory of gateway `gh1`, whose T is 1 s.
pub struct Agent {
    directory: TempDir,
    mqtt_port: u16,
}

/// A bus with Renke probes `soil-1` and onwards.
pub fn soil_probes(url: &str, count: usize) -> String {
    let sensor = |n| {
        format!("[[sensor]]\nname = 'soil-{n}'\nbus = 'rs485'\nunit = {n}\nmodel = 'renke-soil'\n")
    };
    format!("[bus.rs485]\nurl = '{url}'\ntimeout = '400ms'\n")
        + &(1..=count).map(sensor).collect::<String>()
}

impl Agent {
    pub fn new(mqtt_port: u16, config: &str) -> Self {
        let agent = Self { directory: tempfile::tempdir().unwrap(), mqtt_port };
        agent.configure(config);
        agent
    }

    /// `config` follows the defaults, and replaces those whose keys it names.
    pub fn configure(&self, config: &str) {
        let url = format!("'mqtt://127.0.0.1:{}'", self.mqtt_port);
        let defaults = [
            ("id", "'gh1'"),
            ("data_dir", "'data'"),
            ("mqtt.url", &url),
            ("heartbeat.period", "'1s'"),
        ];
        let unset = defaults
            .iter()
            .filter(|(key, _)| !config.lines().any(|line| line.starts_with(&format!("{key} ="))));
        let head: String = unset.map(|(key, value)| format!("{key} = {value}\n")).collect();
        self.write("agent.toml", &(head + config));
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), text).unwrap();
    }

    pub fn command(&self, verb: &str) -> Command {
        let mut command = program("stillup-agent");
        command
            .args([verb, "--config"])
            .arg(self.path("agent.toml"))
            .current_dir(self.directory.path());
        command
    }

    pub fn start(&self) -> Process {
        Process::spawn(&mut self.command("run"))
    }

    pub fn run(&self, verb: &str) -> Output {
        run(&mut self.command(verb))
    }

    /// What `read` or `status` prints with `--json`.
    pub fn json(&self, verb: &str) -> Value {
        let output = run(self.command(verb).arg("--json"));
        serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{verb}: {}", output.stderr))
    }
}
