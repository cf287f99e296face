//! The names that users' programs rely on: routes, configuration keys, commands and flags.

use std::path::Path;

use serde_json::{Map, Value, json};

use crate::{Server, program, run};

/// It is like no real key, so the refusal lists them all.
const BOGUS: &str = "zzzzzzzzzz";

pub fn observe(_: &Path) -> Value {
    let document = Server::embedded().get("/openapi.json");
    let of_program = |name| json!({ "keys": keys(name, "", ""), "commands": commands(name, &[]) });
    json!({
        "openapi": resolved(&document["paths"], &document),
        "stillup": of_program("stillup"),
        "stillup-agent": of_program("stillup-agent"),
    })
}

/// With references followed, prose left out, and each list that may grow as an object.
fn resolved(part: &Value, document: &Value) -> Value {
    if let Some(reference) = part["$ref"].as_str() {
        return resolved(document.pointer(&reference[1..]).unwrap(), document);
    }
    match part {
        Value::Object(fields) => {
            let is_prose = |key: &str, value: &Value| {
                value.is_string() && ["description", "summary"].contains(&key)
            };
            let kept = fields.iter().filter(|(key, value)| !is_prose(key, value));
            kept.map(|(key, value)| (key.clone(), resolved(value, document))).collect()
        }
        Value::Array(items) => {
            let named = items.iter().enumerate().map(|(index, item)| {
                match (item.as_str(), item["name"].as_str()) {
                    (Some(word), _) => (word.to_owned(), true.into()),
                    (_, Some(name)) => (name.to_owned(), resolved(item, document)),
                    _ => (index.to_string(), resolved(item, document)),
                }
            });
            named.collect()
        }
        plain => plain.clone(),
    }
}

/// The keys of the table at `path`, learnt from the refusal of an unknown one. `opened` is the
/// TOML that leads into that table.
fn keys(name: &str, opened: &str, path: &str) -> Option<Map<String, Value>> {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("a.toml"), format!("{opened}{BOGUS} = 1\n")).unwrap();
    let refusal = run(program(name).args(["check", "--config", "a.toml"]).current_dir(&directory));
    let (_, known) = refusal.stderr.split_once(&format!("key `{BOGUS}`; use one of: "))?;
    let inner = |key: &str| {
        let table = format!("{path}{key}");
        let entry = format!("{table}.{BOGUS}");
        let shapes = [
            (format!("[{table}]"), &table),
            (format!("[[{table}]]"), &table),
            (format!("[{entry}]"), &entry),
        ];
        let found = shapes.iter().find_map(|(header, inner)| {
            keys(name, &format!("{opened}{header}\n"), &format!("{inner}."))
        });
        (key.to_owned(), found.unwrap_or_default().into())
    };
    Some(known.trim().split(", ").map(inner).collect())
}

/// The flags of a command, and its subcommands with theirs.
fn commands(name: &str, words: &[&str]) -> Map<String, Value> {
    let help = run(program(name).args(words).arg("-h")).success();
    let section = |title: &str| {
        let lines = help.lines().skip_while(|line| *line != title).skip(1);
        lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>()
    };
    let subcommands =
        section("Commands:").into_iter().filter_map(|it| it.split_whitespace().next());
    let subcommands = subcommands
        .filter(|word| *word != "help")
        .map(|word| (word.to_owned(), commands(name, &[words, &[word]].concat()).into()));
    let flags = help
        .lines()
        .filter_map(|line| line.split_whitespace().take(2).find(|it| it.starts_with("--")));
    subcommands.chain(flags.map(|flag| (flag.to_owned(), true.into()))).collect()
}
