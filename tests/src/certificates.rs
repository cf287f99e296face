use std::path::Path;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, date_time_ymd,
};

/// Writes `ca.pem`, and `cert.pem` and `key.pem` for 127.0.0.1, valid from the start of `year`.
pub fn write_certificates(directory: &Path, year: i32) {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "test authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let mut own = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    own.not_before = date_time_ymd(year, 1, 1);
    let key = KeyPair::generate().unwrap();
    let files = [
        ("ca.pem", authority.pem()),
        ("cert.pem", own.signed_by(&key, &authority).unwrap().pem()),
        ("key.pem", key.serialize_pem()),
    ];
    files.iter().for_each(|(name, text)| std::fs::write(directory.join(name), text).unwrap());
}
