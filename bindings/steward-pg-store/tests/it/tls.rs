//! Each `sslmode`, against servers with and without TLS.

use std::fs;

use steward_pg_store::PgStore;

use crate::server::Server;

/// Makes `NAME.crt` and `NAME.key`, signed by `issuer` or by itself, good for `localhost` alone.
fn certify(server: &Server, name: &str, issuer: Option<&str>) {
    let signing = issuer.map_or_else(String::new, |issuer| {
        format!("-CA {issuer}.crt -CAkey {issuer}.key -addext basicConstraints=CA:FALSE")
    });
    let arguments = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN={name} \
         -addext subjectAltName=DNS:localhost -keyout {name}.key -out {name}.crt {signing}"
    );
    server.run("openssl", &arguments);
}

/// Starts the server with `server.crt`, letting clients in over TCP by `rule`.
fn serve(server: &Server, rule: &str) {
    fs::write(server.path("data/pg_hba.conf"), format!("local all all trust\n{rule}\n")).unwrap();
    server.configure("ssl = on\nssl_cert_file = '../server.crt'\nssl_key_file = '../server.key'");
    server.resume();
}

/// Whether the session is encrypted, or why there is none. `DIR` stands for the server's directory.
async fn encrypted(server: &Server, host: &str, query: &str) -> Result<bool, String> {
    let name = format!("p{}", rand::random::<u64>());
    let query = query.replace("DIR/", server.path("").to_str().unwrap());
    let url =
        format!("{}?application_name={name}&{query}", server.url().replace("127.0.0.1", host));
    let store = PgStore::connect(&url, &"rel-1".parse().unwrap()).await;
    let _store = store.map_err(|error| error.to_string())?;
    let sessions = "SELECT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)";
    Ok(server.sql(&format!("{sessions} WHERE application_name = '{name}'")) == "t")
}

async fn check(server: &Server, cases: &[(&str, &str, Result<bool, &str>)]) {
    for (host, query, expected) in cases {
        match (encrypted(server, host, query).await, expected) {
            (Ok(found), Ok(expected)) if found == *expected => {}
            (Err(found), Err(cause)) if found.contains(cause) => {}
            (found, _) => panic!("{host} with {query}: {found:?} instead of {expected:?}"),
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL's server programs and openssl; run .ci/postgres"]
async fn each_sslmode_checks_what_libpq_checks() {
    let server = Server::create();
    for (name, issuer) in [("root", None), ("stranger", None), ("server", Some("root"))] {
        certify(&server, name, issuer);
    }
    serve(&server, "host all all 127.0.0.1/32 scram-sha-256");
    let (named, unnamed) = ("localhost", "127.0.0.1");
    let cases = [
        (unnamed, "sslmode=disable", Ok(false)),
        (unnamed, "sslmode=allow", Ok(false)),
        (unnamed, "", Ok(true)),
        (unnamed, "sslmode=prefer&sslrootcert=DIR/stranger.crt", Ok(false)),
        (unnamed, "sslmode=require&channel_binding=require", Ok(true)),
        (unnamed, "sslmode=require&sslrootcert=DIR/stranger.crt", Err("unknownissuer")),
        (unnamed, "sslmode=verify-ca&sslrootcert=DIR/root.crt", Ok(true)),
        (named, "sslmode=verify-ca&sslrootcert=DIR/stranger.crt", Err("unknownissuer")),
        (named, "sslmode=verify-full&sslrootcert=DIR/root.crt", Ok(true)),
        (unnamed, "sslmode=verify-full&sslrootcert=DIR/root.crt", Err("not valid for name")),
        (named, "sslrootcert=system", Err("unknownissuer")),
    ];
    check(&server, &cases).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL's server programs and openssl; run .ci/postgres"]
async fn a_self_signed_server_can_be_pinned_and_can_ask_for_a_client_certificate() {
    let server = Server::create();
    for (name, issuer) in [("server", None), ("stranger", None), ("steward", Some("server"))] {
        certify(&server, name, issuer);
    }
    server.configure("ssl_ca_file = '../server.crt'");
    serve(&server, "hostssl all all 127.0.0.1/32 cert");
    let client = |query| format!("sslcert=DIR/steward.crt&sslkey=DIR/steward.key&{query}");
    let pinned = client("sslmode=verify-full&sslrootcert=DIR/server.crt");
    let other = client("sslmode=verify-ca&sslrootcert=DIR/stranger.crt");
    let cases = [
        ("localhost", &*pinned, Ok(true)),
        ("127.0.0.1", &pinned, Err("not valid for name")),
        ("localhost", &other, Err("invalid peer certificate")),
        ("localhost", &client("sslmode=allow"), Ok(true)),
        ("localhost", "sslmode=require", Err("valid client certificate")),
    ];
    check(&server, &cases).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL's server programs; run .ci/postgres"]
async fn requiring_tls_never_falls_back_except_on_a_unix_socket() {
    let server = Server::start();
    let socket = server.path("").to_str().unwrap().replace('/', "%2F");
    let cases = [
        ("127.0.0.1", "sslmode=prefer", Ok(false)),
        ("127.0.0.1", "sslmode=require", Err("server does not support tls")),
        (&socket, "sslmode=verify-full", Ok(false)),
    ];
    check(&server, &cases).await;
}
