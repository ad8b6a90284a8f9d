use steward_policy::{PathError, UrlError, url_resource};

#[test]
fn a_url_names_the_host_that_would_be_contacted() {
    for (url, resource) in [
        ("https://good.example@evil.example", "evil.example"),
        ("https://good.example:pw@evil.example/a", "evil.example/a"),
        ("https://evil.example#@good.example", "evil.example"),
        ("https://evil.example?@good.example/", "evil.example"),
        ("https://evil.example\\@good.example/", "evil.example/@good.example"),
        ("HTTPS://Good.Example.:443/A//b/", "good.example/A/b"),
        ("http://good.example:443", "good.example:443"),
        (" wss://go\tod%2Eexample", "good.example"),
        ("https://bücher.example", "xn--bcher-kva.example"),
        ("http://0xc0.0.2.01", "192.0.2.1"),
        ("http://[2001:DB8:0::1]:81", "[2001:db8::1]:81"),
        ("http://[::ffff:192.0.2.1]", "192.0.2.1"),
        ("https://good.example/a/%2e%2E/../../%61dmin", "good.example/admin"),
        ("https://good.example/cafe%CC%81/100%25", "good.example/café/100%"),
    ] {
        assert_eq!(url_resource("web", url), Ok(format!("web/{resource}")), "{url}");
    }
}

#[test]
fn a_url_that_could_be_read_in_two_ways_is_refused() {
    for path in ["a%2Fb", "a/..%2fb", "%252e%252e/b", "a/..;/b", "%ff"] {
        assert_eq!(
            url_resource("web", &format!("https://good.example/{path}")),
            Err(UrlError::Ambiguous),
            "{path}"
        );
    }
    assert_eq!(url_resource("web", "https://good.example/a%5Cb"), Err(PathError::Backslash.into()));
    assert_eq!(url_resource("web", "https://good.example/a%00"), Err(PathError::Control.into()));
    for url in ["https://./good.example", "https://../a", "https://good.example../"] {
        assert!(url_resource("web", url).is_err(), "{url}");
    }
    for url in ["file:///a", "git://Good.Example/a", "mailto:a@good.example"] {
        assert_eq!(url_resource("web", url), Err(UrlError::Scheme), "{url}");
    }
    assert!(matches!(url_resource("web", "good.example/a"), Err(UrlError::Invalid(_))));
}
