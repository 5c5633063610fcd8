//! Stands in for Intel in tests: an authority that signs quotes and collateral, and a quote library.

#![forbid(unsafe_code)]

mod certificates;
mod library;

use certificates::{FMSPC, Holder};
use jiff::{SignedDuration, Timestamp};
pub use library::QuoteLibrary;
use serde_json::json;

const QE_VENDOR: &str = "939a7233f79c4ca9940a0db3957f0607";
const QE_SIGNER: [u8; 32] = [0x8c; 32];
const DAY: SignedDuration = SignedDuration::from_hours(24);

/// A root, and one platform under it.
pub struct Authority {
    root: Holder,
    platforms: Holder,
    collateral: Holder,
    platform: Holder,
    attestation_key: Holder,
}

/// What collateral says.
#[derive(Clone, Copy)]
pub struct Terms {
    /// The platform's status.
    pub status: &'static str,
    /// Days since it was issued. It lasts 30.
    pub age: i32,
    /// Whether the platform's certificate is revoked.
    pub is_revoked: bool,
}

impl Default for Terms {
    fn default() -> Self {
        Self { status: "UpToDate", age: 1, is_revoked: false }
    }
}

impl Default for Authority {
    fn default() -> Self {
        let root = Holder::authority("root", None);
        let (platforms, collateral) = (Holder::authority("platforms", Some(&root)), Holder::leaf("collateral", &root));
        let (platform, attestation_key) = (Holder::leaf("platform", &platforms), Holder::leaf("key", &root));
        Self { root, platforms, collateral, platform, attestation_key }
    }
}

/// The `sgx_report_body_t` of an enclave on hardware, with MRENCLAVE 0101…, MRSIGNER 0202…, product 3 and version 4.
pub fn report_body(data: &[u8; 64], is_debuggable: bool) -> [u8; 384] {
    let mut body = [0; 384];
    body[48] = if is_debuggable { 7 } else { 5 };
    body[64..96].fill(1);
    body[128..160].fill(2);
    (body[256], body[258]) = (3, 4);
    body[320..].copy_from_slice(data);
    body
}

impl Authority {
    /// The root's certificate, in DER.
    pub fn root(&self) -> Vec<u8> {
        self.root.certificate.der().to_vec()
    }

    /// A quote of version 3, by Intel's "ECDSA Quote Library API", appendix A.
    pub fn quote(&self, body: &[u8]) -> Vec<u8> {
        let header = [&[3, 0, 2, 0, 0, 0, 0, 0, 1, 0, 1, 0], &hex::decode(QE_VENDOR).unwrap()[..], &[0; 20]].concat();
        let (signed, key, authentication) =
            ([&header, body].concat(), &self.attestation_key.public_key()[1..], [9; 32]);
        let mut own_report = [0; 384];
        (own_report[48], own_report[256], own_report[258]) = (0x11, 1, 1);
        own_report[128..160].copy_from_slice(&QE_SIGNER);
        own_report[320..352]
            .copy_from_slice(ring::digest::digest(&ring::digest::SHA256, &[key, &authentication].concat()).as_ref());
        let chain = chain(&[&self.platform, &self.platforms, &self.root]);
        let signature: [&[u8]; _] = [
            &self.attestation_key.sign(&signed),
            key,
            &own_report,
            &self.platform.sign(&own_report),
            &[32, 0],
            &authentication,
            &[5, 0],
            &(chain.len() as u32).to_le_bytes(),
            chain.as_bytes(),
        ];
        let signature = signature.concat();
        [&signed[..], &(signature.len() as u32).to_le_bytes(), &signature].concat()
    }

    /// Collateral for the platform, as JSON.
    pub fn collateral(&self, Terms { status, age, is_revoked }: Terms) -> String {
        let issued = Timestamp::from_second(Timestamp::now().as_second()).unwrap() - DAY * age;
        let (from, until) = (issued.to_string(), (issued + DAY * 30).to_string());
        let tcb = json!({
            "id": "SGX", "version": 3, "issueDate": from, "nextUpdate": until, "fmspc": hex::encode_upper(FMSPC),
            "pceId": "0000", "tcbType": 0, "tcbEvaluationDataNumber": 1,
            "tcbLevels": [{
                "tcb": { "sgxtcbcomponents": vec![json!({ "svn": 1 }); 16], "pcesvn": 1 },
                "tcbDate": from, "tcbStatus": status, "advisoryIDs": Vec::from_iter((status != "UpToDate").then_some("TEST-SA-1")),
            }],
        });
        let qe = json!({
            "id": "QE", "version": 2, "issueDate": from, "nextUpdate": until, "tcbEvaluationDataNumber": 1,
            "miscselect": "00000000", "miscselectMask": "FFFFFFFF", "attributes": format!("{:0<32}", "11"),
            "attributesMask": format!("{:0<32}", "FBFFFFFFFFFFFFFF"), "mrsigner": hex::encode_upper(QE_SIGNER), "isvprodid": 1,
            "tcbLevels": [{ "tcb": { "isvsvn": 1 }, "tcbDate": from, "tcbStatus": "UpToDate" }],
        });
        let (tcb, qe, signers) = (tcb.to_string(), qe.to_string(), chain(&[&self.collateral, &self.root]));
        let list = |issuer: &Holder, revoked| hex::encode(issuer.revocations(issued, DAY * 30, revoked));
        json!({
            "pck_crl_issuer_chain": chain(&[&self.platforms, &self.root]),
            "root_ca_crl": list(&self.root, None),
            "pck_crl": list(&self.platforms, is_revoked.then_some(&self.platform)),
            "tcb_info_issuer_chain": signers,
            "tcb_info_signature": hex::encode(self.collateral.sign(tcb.as_bytes())),
            "tcb_info": tcb,
            "qe_identity_issuer_chain": signers,
            "qe_identity_signature": hex::encode(self.collateral.sign(qe.as_bytes())),
            "qe_identity": qe,
        })
        .to_string()
    }
}

fn chain(holders: &[&Holder]) -> String {
    holders.iter().map(|holder| holder.certificate.pem()).collect()
}
