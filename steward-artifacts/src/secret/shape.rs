//! The shapes of secrets, and the scan for them.

use std::ops::Range;

use memchr::memmem;

/// What has to follow a prefix.
#[derive(Clone, Copy)]
enum Body {
    /// At least this many letters and digits.
    Plain(usize),
    /// At least this many letters, digits, `-` and `_`, too random to be words.
    Random(usize),
    /// Exactly sixteen capitals and digits.
    AwsKeyId,
    /// The rest of three dotted parts.
    WebToken,
    /// The rest of a PEM label for a private key.
    KeyBlock,
    /// A user, a password and an `@`.
    UserInfo,
}

struct Shape {
    prefix: &'static str,
    /// Whether ordinary words end in the prefix, as `task-` does in `sk-`.
    starts_word: bool,
    body: Body,
    kind: &'static str,
}

const fn anywhere(prefix: &'static str, body: Body, kind: &'static str) -> Shape {
    Shape { prefix, starts_word: false, body, kind }
}

const fn word(prefix: &'static str, body: Body, kind: &'static str) -> Shape {
    Shape { prefix, starts_word: true, body, kind }
}

const SHAPES: &[Shape] = &[
    anywhere("-----BEGIN ", Body::KeyBlock, "private key"),
    anywhere("AGE-SECRET-KEY-1", Body::Plain(50), "private key"),
    anywhere("://", Body::UserInfo, "password in a URL"),
    anywhere("ghp_", Body::Plain(20), "GitHub token"),
    anywhere("gho_", Body::Plain(20), "GitHub token"),
    anywhere("ghu_", Body::Plain(20), "GitHub token"),
    anywhere("ghs_", Body::Plain(30), "GitHub token"),
    anywhere("ghr_", Body::Plain(20), "GitHub token"),
    anywhere("github_pat_", Body::Random(22), "GitHub token"),
    anywhere("glpat-", Body::Random(20), "GitLab token"),
    anywhere("xoxb-", Body::Random(20), "Slack token"),
    anywhere("xoxp-", Body::Random(20), "Slack token"),
    anywhere("xoxa-", Body::Random(20), "Slack token"),
    anywhere("xoxr-", Body::Random(20), "Slack token"),
    anywhere("xoxs-", Body::Random(20), "Slack token"),
    word("xapp-", Body::Random(30), "Slack token"),
    word("AKIA", Body::AwsKeyId, "AWS access key"),
    word("ASIA", Body::AwsKeyId, "AWS access key"),
    word("AIza", Body::Random(35), "Google API key"),
    word("GOCSPX-", Body::Random(28), "Google client secret"),
    word("ya29.", Body::Random(30), "Google access token"),
    word("sk-", Body::Random(20), "API key"),
    word("gsk_", Body::Plain(40), "API key"),
    word("xai-", Body::Plain(40), "API key"),
    word("sk_live_", Body::Plain(16), "Stripe key"),
    word("sk_test_", Body::Plain(16), "Stripe key"),
    word("rk_live_", Body::Plain(16), "Stripe key"),
    word("whsec_", Body::Plain(24), "webhook secret"),
    word("hf_", Body::Plain(30), "Hugging Face token"),
    word("npm_", Body::Plain(36), "npm token"),
    word("pypi-AgE", Body::Random(50), "PyPI token"),
    word("dop_v1_", Body::Plain(64), "DigitalOcean token"),
    word("shpat_", Body::Plain(32), "Shopify token"),
    word("hvs.", Body::Random(24), "Vault token"),
    word("eyJ", Body::WebToken, "JSON web token"),
];

/// For each of a prefix's first three bytes, the shapes that can have a given byte there, a bit
/// each. Their intersection is empty almost everywhere, so the scan has one predictable branch.
static STARTS: [[u64; 256]; 3] = {
    let mut starts = [[0; 256]; 3];
    let mut n = 0;
    while n < SHAPES.len() * 3 {
        let (shape, place) = (n / 3, n % 3);
        starts[place][SHAPES[shape].prefix.as_bytes()[place] as usize] |= 1 << shape;
        n += 1;
    }
    starts
};

/// The first secret in a text. Both its ends are character boundaries.
pub(super) fn first(text: &[u8]) -> Option<(Range<usize>, &'static str)> {
    for (start, three) in text.windows(3).enumerate() {
        let mut candidates = STARTS[0][usize::from(three[0])]
            & STARTS[1][usize::from(three[1])]
            & STARTS[2][usize::from(three[2])];
        while candidates != 0 {
            let shape = &SHAPES[candidates.trailing_zeros() as usize];
            if let Some(range) = shape.at(text, start) {
                return Some((range, shape.kind));
            }
            candidates &= candidates - 1;
        }
    }
    None
}

impl Shape {
    /// A miss reads a bounded stretch, or one that few other misses read, so the scan is linear.
    #[inline(never)]
    fn at(&self, text: &[u8], start: usize) -> Option<Range<usize>> {
        let rest = text[start..].strip_prefix(self.prefix.as_bytes())?;
        if self.starts_word && !ends_between_words(&text[..start]) {
            return None;
        }
        let body = start + self.prefix.len();
        let len = match self.body {
            Body::Plain(min) => {
                (run(rest, u8::is_ascii_alphanumeric) >= min).then(|| run(rest, is_token))?
            }
            Body::Random(min) => is_random(rest, min).then(|| run(rest, is_token))?,
            Body::AwsKeyId => {
                let capitals = |b: &u8| b.is_ascii_uppercase() || b.is_ascii_digit();
                let whole = !rest.get(16).is_some_and(capitals);
                (whole && rest.get(..16)?.iter().all(capitals)).then_some(16)?
            }
            Body::WebToken => web_token(rest)?,
            Body::KeyBlock => key_block(rest)?,
            Body::UserInfo => return user_info(rest).map(|len| body..body + len),
        };
        // A token must not swallow the start of a key block, which would leave the key bare.
        let secret = &text[start..body + len];
        Some(start..start + secret.strip_suffix(b"-----BEGIN").unwrap_or(secret).len())
    }
}

fn run(text: &[u8], belongs: impl Fn(&u8) -> bool) -> usize {
    text.iter().take_while(|b| belongs(b)).count()
}

fn is_token(b: &u8) -> bool {
    b.is_ascii_alphanumeric() || matches!(b, b'-' | b'_')
}

/// Tools print escapes and colours, whose last letter is no part of the next word.
fn ends_between_words(before: &[u8]) -> bool {
    match before {
        [.., b'\\', b'n' | b'r' | b't'] | [.., b'%', _, _] => true,
        [colour @ .., b'm'] => {
            let mut earlier = colour.iter().rev().take(24);
            earlier.find(|b| !b.is_ascii_digit() && **b != b';') == Some(&b'[')
        }
        [.., last] => !last.is_ascii_alphanumeric(),
        [] => true,
    }
}

/// Words joined by hyphens have short runs, and seldom capitals, small letters and digits at once.
fn is_random(rest: &[u8], min: usize) -> bool {
    let window = &rest[..rest.len().min(64)];
    let body = &window[..run(window, is_token)];
    let has = |class: fn(&u8) -> bool| body.iter().any(class);
    let is_long =
        |part: &[u8]| part.len() >= 20 || (part.len() >= 10 && part.iter().any(u8::is_ascii_digit));
    body.len() >= min
        && (body.split(|b| !b.is_ascii_alphanumeric()).any(is_long)
            || (has(u8::is_ascii_uppercase)
                && has(u8::is_ascii_lowercase)
                && has(u8::is_ascii_digit)))
}

fn web_token(rest: &[u8]) -> Option<usize> {
    // Stopping at the next possible start keeps `eyJ-eyJ-...` linear.
    let header = (0..rest.len())
        .take_while(|&n| is_token(&rest[n]))
        .take_while(|&n| rest[n].is_ascii_alphanumeric() || !rest[n + 1..].starts_with(b"eyJ"))
        .count();
    let claims = rest[header..].strip_prefix(b".eyJ")?;
    let signature = claims[run(claims, is_token)..].strip_prefix(b".")?;
    let len = run(signature, is_token);
    (len >= 16).then_some(rest.len() - signature.len() + len)
}

/// The length of a label that names a private key, with its closing dashes.
fn key_label(rest: &[u8]) -> Option<usize> {
    let label = run(&rest[..rest.len().min(48)], |b| b.is_ascii_alphanumeric() || *b == b' ');
    memmem::find(&rest[..label], b"PRIVATE KEY")?;
    Some(label + run(&rest[label..], |b| *b == b'-').min(5))
}

/// A block that was cut off is secret to the end of the text.
fn key_block(rest: &[u8]) -> Option<usize> {
    const END: &[u8] = b"-----END ";
    key_label(rest)?;
    let mut labels = memmem::find_iter(rest, END).map(|at| at + END.len());
    Some(labels.find_map(|at| Some(at + key_label(&rest[at..])?)).unwrap_or(rest.len()))
}

/// The user is included, since it is often a token itself.
fn user_info(rest: &[u8]) -> Option<usize> {
    let authority = &rest[..run(rest, |b| *b > b' ' && !b"/\\\"<>`".contains(b))];
    let end = memchr::memrchr(b'@', authority)?;
    let colon = memchr::memchr(b':', &authority[..end])?;
    let (user, password) = (&authority[..colon], &authority[colon + 1..end]);
    let digits = run(password, u8::is_ascii_digit);
    let is_port = digits > 0 && password.get(digits).is_some_and(|b| b"?,;|)'".contains(b));
    let is_host = is_port || user.iter().any(|b| b"?#[".contains(b));
    (!is_host && !is_placeholder(password)).then_some(end)
}

fn is_placeholder(password: &[u8]) -> bool {
    match password {
        [b'{', .., b'}'] | [b'$', b'{', .., b'}'] | [b'$', b'(', .., b')'] | b"%s" => true,
        [b'$', name @ ..] => name.iter().all(|b| b.is_ascii_uppercase() || *b == b'_'),
        _ => password.iter().all(|b| *b == b'*'),
    }
}
