//! Reading a connection URL. No message quotes it, as any part of a mistyped one may be a password.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::Host;

use crate::tls::{Mode, Tls};

const TLS_PARAMETERS: [&str; 4] = ["sslmode", "sslrootcert", "sslcert", "sslkey"];
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const DEFAULT_PORT: u16 = 5432;

pub(crate) struct Settings {
    pub(crate) config: Config,
    pub(crate) tls: Tls,
    /// The hosts and the database, for messages.
    pub(crate) name: String,
}

impl Settings {
    /// `environment` looks up the variables that libpq falls back on.
    pub(crate) fn parse(
        url: &str,
        environment: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, String> {
        let (mut config, mut parameters) = split(url.trim())?;
        if config.get_hosts().is_empty() {
            return Err("the PostgreSQL URL names no host".to_owned());
        }
        if let (None, Some(password)) = (config.get_password(), environment("PGPASSWORD")) {
            config.password(password);
        }
        if config.get_application_name().is_none() {
            config.application_name("steward");
        }
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(CONNECT_TIMEOUT);
        }

        let mut parameter = |name: &str| {
            let given = parameters.remove(name);
            given.or_else(|| environment(&format!("PG{}", name.to_uppercase())))
        };
        let mode = parameter("sslmode").map(|mode| mode.parse()).transpose()?;
        let [roots, certificate, key] =
            ["sslrootcert", "sslcert", "sslkey"].map(|name| parameter(name).map(PathBuf::from));
        let defaults = environment("HOME").map(|home| PathBuf::from(home).join(".postgresql"));
        // As in libpq, a Unix socket is never encrypted.
        let tls = if config.get_hosts().iter().any(|host| matches!(host, Host::Tcp(_))) {
            Tls::new(mode, roots, certificate, key, defaults)?
        } else {
            Tls::new(Some(Mode::Disable), None, None, None, None)?
        };
        Ok(Self { name: name(&config), config, tls })
    }

    /// How long every way of connecting to every host may take together.
    pub(crate) fn connect_timeout(&self) -> Duration {
        let each = *self.config.get_connect_timeout().unwrap_or(&CONNECT_TIMEOUT);
        each.saturating_mul(self.config.get_hosts().len() as u32)
    }
}

/// Parts the TLS parameters, which `tokio-postgres` does not know, from the rest.
fn split(url: &str) -> Result<(Config, HashMap<&str, String>), String> {
    let rest = ["postgres://", "postgresql://"].iter().find_map(|scheme| url.strip_prefix(scheme));
    let rest = rest.ok_or("a PostgreSQL URL starts with postgres:// or postgresql://")?;
    if let Some((credentials, server)) = rest.rsplit_once('@')
        && (credentials.contains(['@', '/', '?']) || server.is_empty())
    {
        return Err("the PostgreSQL URL is ambiguous; in a name or password, write `@` as %40, \
                    `/` as %2F and `?` as %3F"
            .to_owned());
    }
    let (base, query) = url.split_once('?').unwrap_or((url, ""));
    let (mut kept, mut parameters) = (format!("{base}?"), HashMap::new());
    let malformed = "the PostgreSQL URL is not postgres://USER:PASSWORD@HOST:PORT/DATABASE";
    let mut config = kept.parse::<Config>().map_err(|_| malformed)?;
    for (pair, place) in query.split('&').zip(1..).filter(|(pair, _)| !pair.is_empty()) {
        let bad =
            || format!("parameter {place} of the PostgreSQL URL is unknown or has a bad value");
        let (key, value) = pair.split_once('=').ok_or_else(bad)?;
        if TLS_PARAMETERS.contains(&key) {
            parameters.insert(key, percent_decode_str(value).decode_utf8_lossy().into_owned());
        } else if key.contains('%') {
            // Decoded, it could be a TLS parameter that would then be overruled.
            return Err(bad());
        } else {
            kept = format!("{kept}{pair}&");
            config = kept.parse().map_err(|_| bad())?;
        }
    }
    Ok((config, parameters))
}

fn name(config: &Config) -> String {
    let ports =
        config.get_ports().iter().chain([&DEFAULT_PORT]).take(config.get_ports().len().max(1));
    let hosts = config.get_hosts().iter().zip(ports.cycle()).map(|(host, port)| match host {
        Host::Tcp(name) => format!("{name}:{port}"),
        #[cfg(unix)]
        Host::Unix(directory) => format!("{}:{port}", directory.display()),
    });
    let database = config.get_dbname().map(|name| format!("/{name}")).unwrap_or_default();
    format!("postgres://{}{database}", hosts.collect::<Vec<_>>().join(","))
}

#[cfg(test)]
mod tests {
    use tokio_postgres::config::SslMode;

    use super::*;

    fn parse(url: &str) -> Result<Settings, String> {
        Settings::parse(url, |_| None)
    }

    #[test]
    fn a_mistyped_url_is_refused_without_quoting_any_of_it() {
        for (url, cause) in [
            ("host=db password=hunter2", "starts with postgres://"),
            ("postgres://me:a@hunter2@db/x", "%40"),
            ("postgres://me:a/hunter2@db/x", "%2F"),
            ("postgres://db:5432/x?password=a@hunter2", "%40"),
            ("postgres://me:hunter2/x", "HOST:PORT"),
            ("postgres://db/x?password=a&hunter2=b", "parameter 2"),
            ("postgres://db/x?password=a&hunter2", "parameter 2"),
            ("postgres://db/x?ssl%6dode=require", "parameter 1"),
            ("postgres://db/x?sslmode=hunter2", "sslmode is one of"),
            ("postgres://me:hunter2@/x", "no host"),
        ] {
            let error = parse(url).err().unwrap();
            assert!(error.contains(cause) && !error.contains("hunter2"), "{url}: {error}");
        }
    }

    #[test]
    fn messages_name_the_server_and_the_database_alone() {
        let settings = parse(" postgresql://me:hunter2@a:1,b/x?password=hunter2\n").unwrap();
        assert_eq!(settings.name, "postgres://a:1,b:5432/x");
    }

    #[test]
    fn the_url_comes_before_the_environment() {
        let environment = |name: &str| match name {
            "PGPASSWORD" => Some("outer".to_owned()),
            "PGSSLMODE" => Some("require".to_owned()),
            _ => None,
        };
        let bare = Settings::parse("postgres://db/x", environment).unwrap();
        assert_eq!(bare.config.get_password(), Some(&b"outer"[..]));
        assert_eq!(bare.tls.attempts, [SslMode::Require]);
        let full =
            Settings::parse("postgres://me:a%40b@db/x?sslmode=disable", environment).unwrap();
        assert_eq!(full.config.get_password(), Some(&b"a@b"[..]));
        assert_eq!(full.tls.attempts, [SslMode::Disable]);
    }

    #[test]
    fn verifying_needs_something_to_verify_against() {
        for query in [
            "sslmode=verify-ca",
            "sslmode=verify-full",
            "sslmode=require&sslrootcert=/no/such/file",
            "sslmode=require&sslrootcert=system",
        ] {
            let error = parse(&format!("postgres://db/x?{query}")).err().unwrap();
            assert!(error.contains("sslrootcert"), "{query}: {error}");
        }
    }
}
