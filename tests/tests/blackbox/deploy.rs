//! What is in `deploy/`, as far as it runs without systemd and Docker.

use std::fs::{create_dir_all, read_to_string, write};
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};
use std::process::Command;

use stillup_tests::*;

fn deployed(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../deploy").join(name)
}

#[test]
fn systemd_hears_of_readiness_life_and_the_stop() {
    let (agent, mut server) = (Agent::new(free_port(), ""), Server::embedded());
    server.kill();
    for (name, mut command) in [("a", agent.command("run")), ("b", server.beside("serve"))] {
        let systemd = UnixDatagram::bind(agent.path(name)).unwrap();
        systemd.set_nonblocking(true).unwrap();
        command.env("NOTIFY_SOCKET", agent.path(name)).env("WATCHDOG_USEC", "300000");
        let process = Process::spawn(&mut command);
        let notice = || {
            let mut buffer = [0; 64];
            let length = eventually("a notice", || systemd.recv(&mut buffer).ok());
            String::from_utf8_lossy(&buffer[..length]).into_owned()
        };
        assert_eq!([notice(), notice(), notice()], ["READY=1", "WATCHDOG=1", "WATCHDOG=1"]);
        process.signal(Signal::TERM);
        until("the stop", || notice() == "STOPPING=1");
    }
}

#[test]
#[ignore = "needs dpkg, fakeroot and systemd-analyze; run tests/run"]
fn packages_install_upgrade_and_purge_and_keep_settings_and_data() {
    for (name, settings) in [("stillup", "stillup.toml"), ("stillup-agent", "agent.toml")] {
        let directory = tempfile::tempdir().unwrap();
        let (out, root) = (directory.path(), directory.path().join("root"));
        create_dir_all(root.join("etc")).unwrap();
        for file in ["passwd", "group"] {
            write(root.join("etc").join(file), "").unwrap();
        }
        let binary = out.join(name);
        run(Command::new("strip").arg(program(name).get_program()).arg("-o").arg(&binary))
            .success();
        let dpkg = |verb: &str, what: &str| {
            let mut dpkg = Command::new("fakeroot");
            dpkg.args(["dpkg", "--force-script-chrootless,depends,architecture", "--log=log"]);
            run(dpkg.arg("--root").arg(&root).args([verb, what]).current_dir(out)).success()
        };
        let install = |version: &str| {
            let mut package = Command::new(deployed("package"));
            run(package.arg(&binary).arg("x86_64").arg(out).env("VERSION", version)).success();
            dpkg("--install", &format!("{name}_{version}_amd64.deb"));
        };

        install("1.0");
        let (installed, accounts) = (root.join("usr/bin").join(name), root.join("etc/passwd"));
        assert!(run(Command::new(&installed).arg("--version")).success().starts_with(name));
        let unit = read_to_string(root.join(format!("lib/systemd/system/{name}.service"))).unwrap();
        write(
            out.join("a.service"),
            unit.replace("/usr/bin", &format!("{}/usr/bin", root.display())),
        )
        .unwrap();
        let verified =
            run(Command::new("systemd-analyze").arg("verify").arg(out.join("a.service")));
        assert!(
            verified.code == Some(0) && !verified.stderr.contains("a.service"),
            "{}",
            verified.stderr
        );
        let kept = [
            root.join("etc").join(name).join(settings),
            root.join("var/lib").join(name).join("db"),
        ];
        kept.iter().for_each(|path| write(path, "ours").unwrap());
        let are_kept = || kept.each_ref().map(|it| read_to_string(it).is_ok_and(|it| it == "ours"));

        install("1.1");
        assert!(dpkg("--status", name).contains("Version: 1.1"));
        assert_eq!(read_to_string(accounts).unwrap().lines().count(), 1);
        assert_eq!(are_kept(), [true; 2]);
        dpkg("--remove", name);
        assert_eq!((installed.exists(), are_kept()), (false, [true; 2]));
        assert!(dpkg("--purge", name).contains("is kept") && are_kept()[1]);

        let tarball = out.join(format!("{name}-1.1-x86_64.tar.gz"));
        let listing = run(Command::new("tar").arg("-tf").arg(tarball)).success();
        assert!(listing.contains(&format!("/{name}\n")) && listing.contains(".service"));
    }
}

#[test]
#[ignore = "needs Mosquitto; run tests/run"]
fn the_mosquitto_files_let_a_gateway_speak_for_itself_alone() {
    let directory = tempfile::tempdir().unwrap();
    let (root, [plain, secure]) = (directory.path(), [free_port(), free_port()]);
    let programs = Path::new(program("stillup").get_program()).parent().unwrap().to_owned();
    let enrol = |id: &str| {
        let path = format!("{}:{}", programs.display(), std::env::var("PATH").unwrap());
        let mut script = Command::new(deployed("make-secrets"));
        run(script.args(["127.0.0.1", id]).env("SECRETS", root).env("PATH", path)).success()
    };
    let [_, intruder, gateway] = ["gh1", "gh2", "gh1"].map(enrol);
    let config = read_to_string(deployed("mosquitto/mosquitto.conf"))
        .unwrap()
        .replace("/mosquitto/config/secrets", "mosquitto")
        .replace("/mosquitto/config", &deployed("mosquitto").to_string_lossy())
        .replace("listener 1883", &format!("listener {plain} 127.0.0.1"))
        .replace("listener 8883", &format!("listener {secure} 127.0.0.1"));
    write(root.join("conf"), format!("user root\n{config}")).unwrap();
    let _broker = Process::spawn(Command::new("mosquitto").args(["-c", "conf"]).current_dir(root));
    let login = format!(
        "mqtt = {{ url = 'mqtt://127.0.0.1:{plain}', username = 'stillup', password_file = '{}' }}",
        root.join("mqtt_password").display()
    );
    let server = Server::start(plain, &login).ready();

    let device = Device::start(1);
    let gateway = gateway.replace(":8883", &format!(":{secure}")).replace("ca.pem", "tls/ca.pem");
    let gateway =
        gateway.replace("/var/lib/stillup-agent", "spool") + "[heartbeat]\nperiod = '1s'\n";
    write(root.join("agent.toml"), gateway + &soil_probes(&device.url, 1)).unwrap();
    let mut agent = program("stillup-agent");
    let _agent = Process::spawn(agent.args(["run", "--config", "agent.toml"]).current_dir(root));
    until("a reading", || {
        server.call("GET", "devices/gh1.soil-1/readings", "").1["items"][0].is_object()
    });

    let secret = intruder.lines().last().unwrap().split('"').nth(1).unwrap();
    let publish = |login: &str, id: &str| {
        let arguments = format!(
            "-h 127.0.0.1 -p {secure} --cafile tls/ca.pem {login} -i gh1 -q 1 -t agri/dev/{id}/heartbeat -n"
        );
        run(Command::new("mosquitto_pub").args(arguments.split_whitespace()).current_dir(root)).code
    };
    assert_ne!(publish("", "anyone"), Some(0));
    for id in ["gh3", "gh2"] {
        assert_eq!(publish(&format!("-u gh2 -P {secret}"), id), Some(0));
    }
    server.wait_for_state("gh2", "ONLINE");
    assert_eq!((server.count("total"), &*server.story("gh1")), (3, "ONLINE"));
}
