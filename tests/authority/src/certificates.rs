//! Keys with their certificates, as in Intel's "SGX PCK Certificate and CRL Profile".

use jiff::{SignedDuration, Timestamp};
use rcgen::*;
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use yasna::DERWriter;
use yasna::models::ObjectIdentifier;

/// The kind of platform.
pub const FMSPC: [u8; 6] = [0, 0x90, 0x6e, 0xd5, 0, 0];
const SGX_EXTENSION: [u64; 7] = [1, 2, 840, 113_741, 1, 13, 1];

pub struct Holder {
    pub certificate: Certificate,
    issuer: Issuer<'static, KeyPair>,
    serial: SerialNumber,
}

impl Holder {
    pub fn authority(name: &str, parent: Option<&Self>) -> Self {
        let mut parameters = CertificateParams::default();
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        Self::new(name, parameters, parent)
    }

    pub fn leaf(name: &str, parent: &Self) -> Self {
        let mut parameters = CertificateParams::default();
        parameters.custom_extensions = vec![CustomExtension::from_oid_content(&SGX_EXTENSION, platform())];
        Self::new(name, parameters, Some(parent))
    }

    fn new(name: &str, mut parameters: CertificateParams, parent: Option<&Self>) -> Self {
        let (key, serial) =
            (KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).unwrap(), SerialNumber::from_slice(name.as_bytes()));
        parameters.distinguished_name.push(DnType::CommonName, format!("Test {name}"));
        parameters.serial_number = Some(serial.clone());
        let certificate = match parent {
            Some(parent) => parameters.signed_by(&key, &parent.issuer),
            None => parameters.self_signed(&key),
        };
        Self { certificate: certificate.unwrap(), issuer: Issuer::new(parameters, key), serial }
    }

    pub fn public_key(&self) -> &[u8] {
        self.issuer.key().public_key_raw()
    }

    /// The two numbers of an ECDSA signature, of 32 bytes each.
    pub fn sign(&self, message: &[u8]) -> Vec<u8> {
        let (random, secret) = (SystemRandom::new(), self.issuer.key().serialize_der());
        let key = EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, &secret, &random).unwrap();
        key.sign(&random, message).unwrap().as_ref().into()
    }

    /// A revocation list, in DER.
    pub fn revocations(&self, issued: Timestamp, life: SignedDuration, revoked: Option<&Self>) -> Vec<u8> {
        let this_update = date_time_ymd(1970, 1, 1) + issued.as_duration().unsigned_abs();
        let entry = |holder: &Self| RevokedCertParams {
            serial_number: holder.serial.clone(),
            revocation_time: this_update,
            reason_code: None,
            invalidity_date: None,
        };
        let list = CertificateRevocationListParams {
            this_update,
            next_update: this_update + life.unsigned_abs(),
            crl_number: 1.into(),
            issuing_distribution_point: None,
            revoked_certs: Vec::from_iter(revoked.map(entry)),
            key_identifier_method: KeyIdMethod::Sha256,
        };
        list.signed_by(&self.issuer).unwrap().der().to_vec()
    }
}

/// The platform's ids and patch levels.
fn platform() -> Vec<u8> {
    fn entry(writer: DERWriter<'_>, arcs: &[u64], value: impl FnOnce(DERWriter<'_>)) {
        writer.write_sequence(|pair| {
            pair.next().write_oid(&ObjectIdentifier::new([&SGX_EXTENSION, arcs].concat()));
            value(pair.next());
        });
    }
    let levels = |writer: DERWriter<'_>| {
        writer.write_sequence(|levels| {
            (1..=17).for_each(|arc| entry(levels.next(), &[2, arc], |value| value.write_u8(1)));
            entry(levels.next(), &[2, 18], |value| value.write_bytes(&[1; 16]));
        });
    };
    yasna::construct_der(|writer| {
        writer.write_sequence(|entries| {
            entry(entries.next(), &[1], |value| value.write_bytes(&[7; 16]));
            entry(entries.next(), &[2], levels);
            entry(entries.next(), &[3], |value| value.write_bytes(&[0; 2]));
            entry(entries.next(), &[4], |value| value.write_bytes(&FMSPC));
            entry(entries.next(), &[5], |value| value.write_enum(0));
        });
    })
}
