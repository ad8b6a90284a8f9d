//! Turning a URL into a resource.

use url::{Host, Url};

use crate::path::{PathError, normalize_resource};

/// Why a URL is not a resource. A request for it is to be denied.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum UrlError {
    /// It is not an absolute URL.
    #[error("the url cannot be read: {0}")]
    Invalid(String),
    /// Its scheme is not one whose hosts have a normal form.
    #[error("the url's scheme is not http, https, ws or wss")]
    Scheme,
    /// Its host has an empty label.
    #[error("the url's host has an empty part")]
    Host,
    /// Servers disagree on what its path means.
    #[error(
        "the url's path has an encoded slash or percent escape, a `;` after dots, or bytes that are not utf-8"
    )]
    Ambiguous,
    /// Its path, once decoded, is not a valid resource.
    #[error(transparent)]
    Path(#[from] PathError),
}

/// The resource that a URL names: `RESOURCE_ID/HOST/PATH`, or `RESOURCE_ID/HOST:PORT/PATH` where the
/// port is not the scheme's default.
///
/// The URL is read as a browser reads it, so the host is the one that would be contacted: lower
/// case, in Punycode, without user name or final dot, and an address in its usual form. The path is
/// percent-decoded. Scheme, query and fragment are left out; pass them as parameters if rules need
/// them. Each redirect is a request of its own, and names are not resolved to addresses.
///
/// ```
/// use steward_policy::url_resource;
///
/// assert_eq!(url_resource("web", "https://Docs.example/a/../%62?q=1")?, "web/docs.example/b");
/// assert_eq!(url_resource("web", "https://good.example@evil.example:8443")?, "web/evil.example:8443");
/// # Ok::<(), steward_policy::UrlError>(())
/// ```
///
/// # Errors
/// If the text is not an `http`, `https`, `ws` or `wss` URL, or servers disagree on its path.
pub fn url_resource(resource_id: &str, url: &str) -> Result<String, UrlError> {
    let url = Url::parse(url).map_err(|error| UrlError::Invalid(error.to_string()))?;
    let host = url
        .host_str()
        .filter(|_| matches!(url.scheme(), "http" | "https" | "ws" | "wss"))
        .ok_or(UrlError::Scheme)?;
    let host = host.strip_suffix('.').unwrap_or(host);
    if host.split('.').any(str::is_empty) {
        return Err(UrlError::Host);
    }
    // An IPv4 address written as IPv6 is still that address.
    let mapped =
        if let Some(Host::Ipv6(address)) = url.host() { address.to_ipv4_mapped() } else { None };
    let host = mapped.map_or_else(|| host.to_owned(), |address| address.to_string());
    let mut resource = format!("{}/{host}", normalize_resource(resource_id)?);
    resource.extend(url.port().map(|port| format!(":{port}")));
    for segment in url.path().split('/') {
        let decoded = decode(segment)?;
        // Some servers decode twice, and some drop `;...` before they resolve `..`.
        let twice = decode(&decoded).is_ok_and(|again| again == decoded);
        if !twice
            || decoded.contains('/')
            || decoded.starts_with("..;")
            || decoded.starts_with(".;")
        {
            return Err(UrlError::Ambiguous);
        }
        resource.extend(["/", &decoded]);
    }
    Ok(normalize_resource(&resource)?.into_owned())
}

fn decode(segment: &str) -> Result<std::borrow::Cow<'_, str>, UrlError> {
    percent_encoding::percent_decode_str(segment).decode_utf8().map_err(|_| UrlError::Ambiguous)
}
