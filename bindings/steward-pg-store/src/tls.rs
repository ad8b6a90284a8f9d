//! `sslmode` and its files, with the meanings that libpq gives them.

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{
    WebPkiSupportedAlgorithms, ring, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Mode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

impl FromStr for Mode {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "disable" => Ok(Self::Disable),
            "allow" => Ok(Self::Allow),
            "prefer" => Ok(Self::Prefer),
            "require" => Ok(Self::Require),
            "verify-ca" => Ok(Self::VerifyCa),
            "verify-full" => Ok(Self::VerifyFull),
            _ => {
                Err("sslmode is one of disable, allow, prefer, require, verify-ca and verify-full")
            }
        }
    }
}

pub(crate) struct Tls {
    /// The ways to connect, in the order that they are tried.
    pub(crate) attempts: &'static [SslMode],
    pub(crate) connector: MakeRustlsConnect,
}

impl Tls {
    /// A file that is not named is looked for in `defaults`. One that is named must be there.
    pub(crate) fn new(
        mode: Option<Mode>,
        roots: Option<PathBuf>,
        certificate: Option<PathBuf>,
        key: Option<PathBuf>,
        defaults: Option<PathBuf>,
    ) -> Result<Self, String> {
        let system = roots.as_deref() == Some(Path::new("system"));
        let mode = mode.unwrap_or(if system { Mode::VerifyFull } else { Mode::Prefer });
        if system && mode != Mode::VerifyFull {
            return Err("sslrootcert=system needs sslmode=verify-full".to_owned());
        }
        let file = |named: Option<PathBuf>, name: &str| {
            let default = || Some(defaults.as_ref()?.join(name)).filter(|path| path.exists());
            named.or_else(default).filter(|_| mode != Mode::Disable)
        };
        let roots = match file(roots, "root.crt") {
            Some(_) if system => Some(rustls_native_certs::load_native_certs().certs),
            Some(path) => Some(certificates("sslrootcert", &path)?),
            None if mode < Mode::VerifyCa => None,
            None => return Err("this sslmode needs sslrootcert: a file, or `system`".to_owned()),
        };

        #[allow(deprecated, reason = "it lacks post-quantum key exchange, but builds in seconds")]
        let provider = Arc::new(ring::default_provider());
        let verifier = Verifier {
            roots: roots.map(Roots::new),
            checks_name: mode == Mode::VerifyFull,
            algorithms: provider.signature_verification_algorithms,
        };
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match file(certificate, "postgresql.crt") {
            None => builder.with_no_client_auth(),
            Some(path) => {
                let key = file(key, "postgresql.key").ok_or("sslcert needs sslkey")?;
                // The parser's own message could quote the key.
                let key = PrivateKeyDer::from_pem_file(&key)
                    .map_err(|_| format!("sslkey {} is no readable PEM key", key.display()))?;
                let config = builder.with_client_auth_cert(certificates("sslcert", &path)?, key);
                config.map_err(|error| format!("sslcert {}: {error}", path.display()))?
            }
        };
        config.alpn_protocols = vec![b"postgresql".to_vec()];

        let attempts: &[_] = match mode {
            Mode::Disable => &[SslMode::Disable],
            Mode::Allow => &[SslMode::Disable, SslMode::Require],
            Mode::Prefer => &[SslMode::Prefer, SslMode::Disable],
            Mode::Require | Mode::VerifyCa | Mode::VerifyFull => &[SslMode::Require],
        };
        Ok(Self { attempts, connector: MakeRustlsConnect::new(config) })
    }
}

fn certificates(parameter: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let read = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    read.ok().filter(|certificates| !certificates.is_empty()).ok_or_else(|| {
        format!("{parameter} {} is no readable file of PEM certificates", path.display())
    })
}

#[derive(Debug)]
struct Roots {
    anchors: RootCertStore,
    certificates: Vec<CertificateDer<'static>>,
}

impl Roots {
    fn new(certificates: Vec<CertificateDer<'static>>) -> Self {
        let mut anchors = RootCertStore::empty();
        anchors.add_parsable_certificates(certificates.iter().cloned());
        Self { anchors, certificates }
    }
}

/// Checks the chain if there are roots, and the name if asked to. The stock verifier does both or
/// nothing, and only `verify-full` means both.
#[derive(Debug)]
struct Verifier {
    roots: Option<Roots>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(roots) = &self.roots else { return Ok(ServerCertVerified::assertion()) };
        let parsed = ParsedCertificate::try_from(end_entity)?;
        let (anchors, all) = (&roots.anchors, self.algorithms.all);
        match verify_server_cert_signed_by_trust_anchor(&parsed, anchors, intermediates, now, all) {
            // A self-signed certificate that is its own root, as PostgreSQL's manual makes one,
            // calls itself an authority. That is refused only after its dates have been checked.
            Err(Error::InvalidCertificate(CertificateError::Other(_)))
                if roots.certificates.contains(end_entity) => {}
            outcome => outcome?,
        }
        if self.checks_name {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
