//! `stillup certificate`: an authority of one's own, and certificates from it.

use std::path::Path;

use anyhow::{Context, ensure};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    date_time_ymd,
};
use stillup_protocol::DeviceId;
use stillup_shell::print;

use crate::process::write_private;

/// From long ago, because a gateway may boot without a clock.
const VALID_FROM_YEAR: i32 = 2020;
const VALID_YEARS: i32 = 20;

#[derive(clap::Args)]
pub struct Options {
    /// Each name or address by which this machine is reached
    #[arg(required_unless_present = "client", value_name = "HOST")]
    hosts: Vec<String>,
    /// Make a client certificate for this device instead
    #[arg(long, value_name = "ID", conflicts_with = "hosts")]
    client: Option<DeviceId>,
    /// An authority that is already there is used again
    #[arg(long, value_name = "DIR", default_value = "tls")]
    out: std::path::PathBuf,
}

fn parameters(name: &str, hosts: Vec<String>) -> anyhow::Result<CertificateParams> {
    let mut parameters = CertificateParams::new(hosts)?;
    let year = i32::from(jiff::tz::TimeZone::UTC.to_datetime(jiff::Timestamp::now()).year());
    (parameters.not_before, parameters.not_after) =
        (date_time_ymd(VALID_FROM_YEAR, 1, 1), date_time_ymd(year + VALID_YEARS, 1, 1));
    parameters.distinguished_name.push(DnType::CommonName, name);
    Ok(parameters)
}

fn authority(directory: &Path) -> anyhow::Result<Issuer<'static, KeyPair>> {
    let mut authority = parameters("stillup authority", Vec::new())?;
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    let [certificate, key_file] = ["ca.pem", "ca-key.pem"].map(|name| directory.join(name));
    if certificate.exists() {
        let key = std::fs::read_to_string(&key_file)
            .with_context(|| format!("cannot read {}", key_file.display()))?;
        return Ok(Issuer::new(authority, KeyPair::from_pem(&key)?));
    }
    let key = KeyPair::generate()?;
    write_private(&key_file, &key.serialize_pem())?;
    std::fs::write(certificate, authority.self_signed(&key)?.pem())?;
    Ok(Issuer::new(authority, key))
}

pub fn run(Options { hosts, client, out }: Options) -> anyhow::Result<()> {
    let is_host = |host: &String| {
        !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || ".-:*".contains(c))
    };
    ensure!(hosts.iter().all(is_host), "a host is a name or an address, such as farm.example.org");
    let stem = client.as_ref().map_or_else(|| "server".to_owned(), |id| format!("client-{id}"));
    let mut own = parameters(client.as_deref().unwrap_or("stillup"), hosts)?;
    own.extended_key_usages = vec![if client.is_some() {
        ExtendedKeyUsagePurpose::ClientAuth
    } else {
        ExtendedKeyUsagePurpose::ServerAuth
    }];
    std::fs::create_dir_all(&out).with_context(|| format!("cannot make {}", out.display()))?;
    let (key, [cert_file, key_file]) =
        (KeyPair::generate()?, ["", "-key"].map(|end| out.join(format!("{stem}{end}.pem"))));
    let certificate = own.signed_by(&key, &authority(&out)?)?;
    write_private(&key_file, &key.serialize_pem())?;
    std::fs::write(&cert_file, certificate.pem())?;
    eprintln!(
        "Gateways need a copy of {}. ca-key.pem signs new certificates, so keep it safe.",
        out.join("ca.pem").display()
    );
    print(format!(
        "{}cert_file = {cert_file:?}\nkey_file = {key_file:?}",
        if client.is_some() { "" } else { "[tls]\n" }
    ))
}
