use std::path::PathBuf;
use std::process::Command;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, date_time_ymd,
};
use tempfile::TempDir;

use crate::{Process, free_port, wait_for_port};

pub struct Mosquitto {
    pub process: Process,
    pub port: u16,
    pub tls_port: u16,
    directory: TempDir,
}

impl Mosquitto {
    pub fn start() -> Self {
        Self::on(free_port())
    }

    pub fn on(port: u16) -> Self {
        Self::with_certificate_from(port, 2020)
    }

    /// Its TLS listener's certificate becomes valid at the start of `year`.
    pub fn with_certificate_from(port: u16, year: i32) -> Self {
        let (directory, tls_port) = (tempfile::tempdir().unwrap(), free_port());
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "test authority");
        let authority =
            CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let (mut own, key) = (
            CertificateParams::new(["127.0.0.1".to_owned()]).unwrap(),
            KeyPair::generate().unwrap(),
        );
        own.not_before = date_time_ymd(year, 1, 1);
        let config = format!(
            "user root\nallow_anonymous true\nlistener {port} 127.0.0.1\n\
             listener {tls_port} 127.0.0.1\ncertfile cert.pem\nkeyfile key.pem\n"
        );
        let files = [
            ("ca.pem", authority.pem()),
            ("cert.pem", own.signed_by(&key, &authority).unwrap().pem()),
            ("key.pem", key.serialize_pem()),
            ("mosquitto.conf", config),
        ];
        files
            .iter()
            .for_each(|(name, text)| std::fs::write(directory.path().join(name), text).unwrap());
        let process = Process::spawn(
            Command::new("mosquitto").args(["-c", "mosquitto.conf"]).current_dir(&directory),
        );
        [port, tls_port].into_iter().for_each(wait_for_port);
        Self { process, port, tls_port, directory }
    }

    pub fn ca_file(&self) -> PathBuf {
        self.directory.path().join("ca.pem")
    }

    /// The lines that point an agent at the TLS listener.
    pub fn tls_settings(&self) -> String {
        format!(
            "mqtt.url = 'mqtts://127.0.0.1:{}'\nmqtt.ca_file = '{}'\n",
            self.tls_port,
            self.ca_file().display()
        )
    }
}
