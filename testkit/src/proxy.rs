//! A company's proxy: it wants a password, and opens TLS with a certificate from an authority of
//! its own.
//!
//! It passes the plain traffic on to the same port. So `https://` in front of a stand-in's address
//! works only for a client that both uses the proxy and trusts its authority.

use std::net::SocketAddr;
use std::sync::Arc;

use base64::Engine;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;

pub const PASSWORD: &str = "let-me-through";
const USER: &str = "planwire";

pub struct Proxy {
    /// With the user and password.
    pub url: String,
    /// The authority's certificate, as PEM.
    pub authority: String,
}

impl Proxy {
    pub async fn start() -> Self {
        let (tls, authority) = own_authority();
        let listener = crate::server::bind().await;
        let url = format!(
            "http://{USER}:{PASSWORD}@{}",
            listener.local_addr().unwrap()
        );
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(tunnel(BufReader::new(client), tls.clone()));
            }
        });
        Self { url, authority }
    }
}

/// TLS for loopback, and the certificate of the authority that vouches for it, as PEM.
pub(crate) fn own_authority() -> (TlsAcceptor, String) {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority
        .distinguished_name
        .push(DnType::CommonName, "Acme's own authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let certificate = CertificateParams::new(["127.0.0.1".to_owned()])
        .unwrap()
        .signed_by(&key, &authority)
        .unwrap();
    let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
    let tls = ServerConfig::builder_with_provider(Arc::new(default_provider()))
        .with_safe_default_protocol_versions();
    let tls = tls
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certificate.into()], key)
        .unwrap();
    (TlsAcceptor::from(Arc::new(tls)), authority.pem())
}

async fn tunnel(mut client: BufReader<TcpStream>, tls: TlsAcceptor) -> Option<()> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        client
            .read_line(&mut head)
            .await
            .ok()
            .filter(|&length| length > 0)?;
    }
    let destination: SocketAddr = head
        .strip_prefix("CONNECT ")?
        .split_once(' ')?
        .0
        .parse()
        .ok()?;
    let credentials =
        base64::engine::general_purpose::STANDARD.encode(format!("{USER}:{PASSWORD}"));
    if !head.contains(&format!(": Basic {credentials}\r\n")) {
        let refusal = "HTTP/1.1 407 Proxy Authentication Required\r\nProxy-Authenticate: Basic realm=\"acme\"\r\n\
                       Content-Length: 0\r\nConnection: close\r\n\r\n";
        return client.write_all(refusal.as_bytes()).await.ok();
    }
    let mut server = TcpStream::connect(destination.ip().is_loopback().then_some(destination)?)
        .await
        .ok()?;
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.ok()?;
    copy_bidirectional(&mut tls.accept(client).await.ok()?, &mut server)
        .await
        .ok()
        .map(drop)
}
