//! Makes and reads a pool's certificates.

use std::net::IpAddr;

use anyhow::{Context as _, Result};
use dorsal_crds::pool as names;
use jiff::{SignedDuration, Timestamp};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer,
    KeyPair, KeyUsagePurpose,
};
use time::OffsetDateTime;
use x509_parser::extensions::GeneralName;
use x509_parser::pem::{Pem, parse_x509_pem};

const CA_LIFETIME: SignedDuration = SignedDuration::from_hours(3650 * 24);
/// Allows for nodes whose clocks are behind.
const BACKDATE: SignedDuration = SignedDuration::from_hours(1);

/// A certificate and its key, in PEM.
#[derive(Clone)]
pub struct Identity {
    pub certificate: String,
    pub key: String,
}

fn decode(certificate: &str) -> Result<Pem> {
    let decoded = parse_x509_pem(certificate.as_bytes()).ok();
    Ok(decoded.context("one of the pool's Secrets holds no certificate; delete it to have it made again")?.1)
}

pub fn is_two_thirds_spent(certificate: &str, now: Timestamp) -> Result<bool> {
    let validity = decode(certificate)?.parse_x509()?.validity().clone();
    let (from, to) = (validity.not_before.timestamp(), validity.not_after.timestamp());
    Ok(to - now.as_second() < (to - from) / 3)
}

pub fn expiry_and_whether_from(certificate: &str, ca: &str) -> Result<(Timestamp, bool)> {
    let (certificate, ca) = (decode(certificate)?, decode(ca)?);
    let (certificate, ca) = (certificate.parse_x509()?, ca.parse_x509()?);
    let expires = Timestamp::from_second(certificate.validity().not_after.timestamp())?;
    Ok((expires, certificate.verify_signature(Some(ca.public_key())).is_ok()))
}

fn params(
    subject: &str,
    hosts: Vec<String>,
    now: Timestamp,
    lifetime: SignedDuration,
) -> Result<CertificateParams> {
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, subject);
    params.not_before = OffsetDateTime::from_unix_timestamp((now - BACKDATE).as_second())?;
    params.not_after = OffsetDateTime::from_unix_timestamp((now + lifetime).as_second())?;
    Ok(params)
}

pub fn authority(namespace: &str, pool: &str, now: Timestamp) -> Result<Identity> {
    let mut params = params(&format!("Dorsal pool CA {now:.3}"), Vec::new(), now, CA_LIFETIME)?;
    params.distinguished_name.push(DnType::OrganizationName, namespace);
    params.distinguished_name.push(DnType::OrganizationalUnitName, pool);
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    let key = KeyPair::generate()?;
    Ok(Identity { certificate: params.self_signed(&key)?.pem(), key: key.serialize_pem() })
}

/// All the names and addresses that a pool's certificate is for.
pub fn hosts(namespace: &str, pool: &str, more: &[String]) -> Vec<String> {
    let (service, server) = (names::service_name(pool), names::server_name(namespace, pool));
    // The last two are how a client reaches a forwarded port.
    let own = [
        format!("{server}.cluster.local"),
        server,
        format!("{service}.{namespace}"),
        service,
        "localhost".into(),
        "127.0.0.1".into(),
    ];
    own.into_iter().chain(more.iter().cloned()).collect()
}

pub fn is_for(certificate: &str, hosts: &[String]) -> Result<bool> {
    let pem = decode(certificate)?;
    let certificate = pem.parse_x509()?;
    let listed = certificate.subject_alternative_name()?.map_or(&[][..], |names| &names.value.general_names);
    let is_same = |(listed, host): (&GeneralName<'_>, &String)| match (listed, host.parse()) {
        (GeneralName::IPAddress(octets), Ok(IpAddr::V4(address))) => *octets == address.octets(),
        (GeneralName::IPAddress(octets), Ok(IpAddr::V6(address))) => *octets == address.octets(),
        (GeneralName::DNSName(name), _) => name == host,
        _ => false,
    };
    Ok(listed.len() == hosts.len() && listed.iter().zip(hosts).all(is_same))
}

pub fn issue(
    ca: &Identity,
    hosts: Vec<String>,
    now: Timestamp,
    lifetime: SignedDuration,
) -> Result<Identity> {
    let mut params = params("Dorsal worker", hosts, now, lifetime)?;
    params.use_authority_key_identifier_extension = true;
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages =
        vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
    let issuer = Issuer::from_ca_cert_pem(&ca.certificate, KeyPair::from_pem(&ca.key)?)?;
    let key = KeyPair::generate()?;
    Ok(Identity { certificate: params.signed_by(&key, &issuer)?.pem(), key: key.serialize_pem() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_certificate_is_for_just_the_hosts_that_it_was_issued_for() {
        let (now, more) = (Timestamp::now(), ["*.Example.org", "10.0.0.7", "fd00:0::7"].map(String::from));
        let ca = authority("a", "b", now).unwrap();
        let issued = issue(&ca, hosts("a", "b", &more), now, BACKDATE).unwrap().certificate;
        assert!(is_for(&issued, &hosts("a", "b", &more)).unwrap());
        assert!(!is_for(&issued, &hosts("a", "b", &more[..2])).unwrap());
        assert!(!is_for(&issued, &hosts("a", "c", &more)).unwrap());
    }
}
