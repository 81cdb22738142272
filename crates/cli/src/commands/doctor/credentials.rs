//! When the token and the certificates in a member's Secret expire.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use x509_parser::pem::Pem;

use super::{Finding, Verdict};

const NOTICE: SignedDuration = SignedDuration::from_hours(30 * 24);

#[derive(Deserialize)]
struct Claims {
    exp: Option<i64>,
}

pub(super) fn token(token: &[u8], now: Timestamp) -> Finding {
    let payload = token.split(|byte| *byte == b'.').nth(1);
    let claims = payload
        .and_then(|payload| URL_SAFE_NO_PAD.decode(payload).ok())
        .and_then(|json| serde_json::from_slice::<Claims>(&json).ok());
    match claims.and_then(|claims| Timestamp::from_second(claims.exp?).ok()) {
        Some(end) => expiry("it", end, now),
        None => (Verdict::Ok, "it states no expiry".to_owned()),
    }
}

/// While a CA is rotated the bundle holds both, so the last to expire counts.
pub(super) fn authority(bundle: &[u8], now: Timestamp) -> Finding {
    let ends = Pem::iter_from_buffer(bundle)
        .map_while(Result::ok)
        .filter_map(|pem| {
            let end = pem.parse_x509().ok()?.validity().not_after.timestamp();
            // Some authorities never expire, which X.509 writes as the year 9999's last second.
            Some(Timestamp::from_second(end).unwrap_or(Timestamp::MAX))
        });
    match ends.max() {
        Some(end) => expiry("its CA", end, now),
        None if bundle.is_empty() => (Verdict::Ok, "the system's CAs are trusted".to_owned()),
        None => (
            Verdict::Failed,
            "the Secret's caBundle holds no certificate".to_owned(),
        ),
    }
}

fn expiry(what: &str, end: Timestamp, now: Timestamp) -> Finding {
    let (day, fix) = (end.strftime("%F"), "run `flotilla join` again");
    if end <= now {
        (Verdict::Failed, format!("{what} expired on {day}: {fix}"))
    } else if end.duration_since(now) < NOTICE {
        let left = crate::output::age(now, end);
        (Verdict::Warning, format!("{what} expires in {left}: {fix}"))
    } else {
        (Verdict::Ok, format!("{what} expires on {day}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on(day: &str) -> Timestamp {
        format!("{day}T00:00:00Z").parse().unwrap()
    }

    #[test]
    fn a_token_and_a_certificate_are_warned_of_a_month_before_they_expire() {
        let claims = format!(r#"{{"exp":{}}}"#, on("2030-01-01").as_second());
        let jwt = format!("e30.{}.c2ln", URL_SAFE_NO_PAD.encode(claims));
        let bundle = [2020, 2030].map(|year| {
            let mut params = rcgen::CertificateParams::default();
            params.not_after = rcgen::date_time_ymd(year, 1, 1);
            params
                .self_signed(&rcgen::KeyPair::generate().unwrap())
                .unwrap()
                .pem()
        });
        for (day, verdict) in [
            ("2029-11-01", Verdict::Ok),
            ("2029-12-15", Verdict::Warning),
            ("2030-01-02", Verdict::Failed),
        ] {
            assert_eq!(token(jwt.as_bytes(), on(day)).0, verdict);
            assert_eq!(authority(bundle.concat().as_bytes(), on(day)).0, verdict);
        }
        let now = on("2030-01-02");
        assert_eq!(token(b"opaque", now).1, "it states no expiry");
        assert_eq!(authority(b"garbage", now).0, Verdict::Failed);
    }
}
