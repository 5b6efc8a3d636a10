//! Checks the certificates that plain `openssl` commands make and that rustls refuses. These are of
//! version 1, or have only a common name, or are their own authority.

use rustls::CertificateError;
use rustls::pki_types::{SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, UnixTime};
use x509_cert::der::oid::AssociatedOid;
use x509_cert::der::{Decode, Encode, EncodeValue};
use x509_cert::ext::pkix::{NameConstraints, SubjectAltName};
use x509_cert::{AlgorithmIdentifier, TbsCertificate, Version};

pub(super) type Algorithms = &'static [&'static dyn SignatureVerificationAlgorithm];

pub(super) struct Certificate(x509_cert::Certificate);

impl Certificate {
    pub(super) fn read(der: &[u8]) -> Option<Certificate> {
        x509_cert::Certificate::from_der(der).ok().map(Certificate)
    }

    fn contents(&self) -> &TbsCertificate {
        self.0.tbs_certificate()
    }

    fn has<Extension: AssociatedOid>(&self) -> bool {
        let mut extensions = self.contents().extensions().into_iter().flatten();
        extensions.any(|extension| extension.extn_id == Extension::OID)
    }

    pub(super) fn is_version_1(&self) -> bool {
        self.contents().version() == Version::V1
    }

    pub(super) fn limits_names(&self) -> bool {
        self.has::<NameConstraints>()
    }

    /// Returns the common name, unless the certificate lists alternative names, which then take its
    /// place.
    pub(super) fn only_name(&self) -> Option<String> {
        let name = self.contents().subject().common_name().ok()??;
        (!self.has::<SubjectAltName>()).then(|| name.value().into_owned())
    }

    pub(super) fn public_key(&self) -> Option<SubjectPublicKeyInfoDer<'static>> {
        Some(self.contents().subject_public_key_info().to_der().ok()?.into())
    }

    pub(super) fn check_dates(&self, now: UnixTime) -> Result<(), CertificateError> {
        let validity = self.contents().validity();
        match now.as_secs() {
            now if now < validity.not_before.to_unix_duration().as_secs() => {
                Err(CertificateError::NotValidYet)
            }
            now if now > validity.not_after.to_unix_duration().as_secs() => {
                Err(CertificateError::Expired)
            }
            _ => Ok(()),
        }
    }

    pub(super) fn is_issued_by(&self, issuer: &Certificate, algorithms: Algorithms) -> bool {
        let (Ok(signed), Some(signature)) =
            (self.contents().to_der(), self.0.signature().as_bytes())
        else {
            return false;
        };
        let named = spelled(self.0.signature_algorithm());
        let mut named =
            algorithms.iter().filter(|algorithm| *algorithm.signature_alg_id() == named[..]);
        self.contents().issuer() == issuer.contents().subject()
            && named.any(|algorithm| issuer.has_signed(&signed, signature, *algorithm))
    }

    pub(super) fn has_signed(
        &self,
        message: &[u8],
        signature: &[u8],
        algorithm: &dyn SignatureVerificationAlgorithm,
    ) -> bool {
        let key = self.contents().subject_public_key_info();
        *algorithm.public_key_alg_id() == spelled(&key.algorithm)[..]
            && algorithm
                .verify_signature(key.subject_public_key.raw_bytes(), message, signature)
                .is_ok()
    }
}

/// Encodes an algorithm as rustls identifies it. If that fails, the empty result matches none.
fn spelled(algorithm: &AlgorithmIdentifier) -> Vec<u8> {
    let mut bytes = [0; 128];
    let mut writer = x509_cert::der::SliceWriter::new(&mut bytes);
    let written = algorithm.encode_value(&mut writer).and_then(|()| writer.finish());
    written.map(<[u8]>::to_vec).unwrap_or_default()
}
