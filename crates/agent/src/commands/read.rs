use anyhow::ensure;
use serde_json::json;
use stillup_agent::{Config, sensors};
use stillup_gateway::Outcome;
use stillup_shell::{print, table};

use super::{describe, socket};

pub async fn run(config: &Config, json: bool) -> anyhow::Result<()> {
    let observations = sensors::read_once(config).await;
    let results = config.sensors.iter().map(|sensor| {
        (sensor, observations.iter().find(|it| it.sensor == sensor.name).map(|it| &it.outcome))
    });
    if json {
        let items = results.filter_map(|(sensor, outcome)| {
            Some(json!({ "name": sensor.name, "values": outcome?.values, "fault": outcome?.fault }))
        });
        print(json!({ "sensors": items.collect::<Vec<_>>() }))?;
    } else {
        let rows = results.map(|(sensor, outcome)| {
            let (result, details) = match outcome {
                None => {
                    ("not polled".to_owned(), "it publishes by itself; see `status`".to_owned())
                }
                Some(Outcome { values, fault, .. }) => {
                    let result = fault.as_ref().map_or("ok", |fault| fault.cause.as_str());
                    let detail = fault.as_ref().map(|fault| fault.detail.to_string());
                    let parts =
                        [detail.unwrap_or_default(), describe(values, Some(&sensor.values))];
                    let parts: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).collect();
                    (result.replace('_', " "), parts.join("; "))
                }
            };
            [sensor.name.to_string(), result, details]
        });
        print(table(["SENSOR", "RESULT", "READING"], rows))?;
    }
    let failed = observations.iter().filter(|it| it.outcome.fault.is_some()).count();
    let hint = match failed > 0 && socket::connect(config).is_ok() {
        true => {
            "; the agent is running and holds its serial ports, so use `stillup-agent status`, or stop it first"
        }
        false => "",
    };
    ensure!(failed == 0, "{failed} of {} sensors gave no good reading{hint}", observations.len());
    Ok(())
}
