//! When the token and the certificates in a member's Secret expire.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use x509_parser::pem::Pem;

use super::check::{Finding, failed, ok, warning};
use crate::members::join_command;

/// Time enough to arrange a renewal with whoever runs the cluster.
const NOTICE: SignedDuration = SignedDuration::from_hours(30 * 24);

#[derive(Deserialize)]
struct Claims {
    exp: Option<i64>,
}

pub(super) fn token(cluster: &str, token: &[u8], now: Timestamp) -> Finding {
    let payload = token.split(|byte| *byte == b'.').nth(1);
    let claims = payload
        .and_then(|payload| URL_SAFE_NO_PAD.decode(payload).ok())
        .and_then(|json| serde_json::from_slice::<Claims>(&json).ok());
    let fix = format!("run `{}` for a new one", join_command(cluster));
    match claims.and_then(|claims| Timestamp::from_second(claims.exp?).ok()) {
        Some(end) => expiry("it", end, now, &fix),
        None => ok("it states no expiry"),
    }
}

/// While a CA is rotated the bundle holds both, so the last to expire counts.
pub(super) fn authority(cluster: &str, bundle: &[u8], now: Timestamp) -> Finding {
    let ends = Pem::iter_from_buffer(bundle)
        .map_while(Result::ok)
        .filter_map(|pem| {
            let end = pem.parse_x509().ok()?.validity().not_after.timestamp();
            // Some authorities never expire, which X.509 writes as the year 9999's last second.
            Some(Timestamp::from_second(end).unwrap_or(Timestamp::MAX))
        });
    let join = join_command(cluster);
    // A join only copies the CA from the kubeconfig, so by itself it would store the same one.
    let fix = format!(
        "Flotilla cannot renew it. Rotate the CA in the member itself, then run `{join}` with a kubeconfig that trusts the new one"
    );
    match ends.max() {
        Some(end) => expiry("its CA", end, now, &fix),
        None if bundle.is_empty() => ok("the system's CAs are trusted"),
        None => failed(format!(
            "the Secret's caBundle holds no certificate: run `{join}`"
        )),
    }
}

fn expiry(what: &str, end: Timestamp, now: Timestamp, fix: &str) -> Finding {
    let day = end.strftime("%F");
    if end <= now {
        failed(format!("{what} expired on {day}: {fix}"))
    } else if end.duration_since(now) < NOTICE {
        warning(format!("{what} expires soon, on {day}: {fix}"))
    } else {
        ok(format!("{what} expires on {day}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::doctor::check::Outcome;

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
        for (day, outcome) in [
            ("2029-11-01", Outcome::Ok),
            ("2029-12-15", Outcome::Warning),
            ("2030-01-02", Outcome::Failed),
        ] {
            assert_eq!(token("eu", jwt.as_bytes(), on(day)).0, outcome);
            assert_eq!(
                authority("eu", bundle.concat().as_bytes(), on(day)).0,
                outcome
            );
        }
        let now = on("2030-01-02");
        assert_eq!(token("eu", b"opaque", now).1, "it states no expiry");
        assert_eq!(authority("eu", b"garbage", now).0, Outcome::Failed);
    }

    #[test]
    fn a_ca_that_is_about_to_expire_must_be_rotated_before_a_join_can_help() {
        let mut params = rcgen::CertificateParams::default();
        params.not_after = rcgen::date_time_ymd(2030, 1, 1);
        let key = rcgen::KeyPair::generate().unwrap();
        let bundle = params.self_signed(&key).unwrap().pem();
        assert_eq!(
            authority("eu", bundle.as_bytes(), on("2029-12-15")).1,
            "its CA expires soon, on 2030-01-01: Flotilla cannot renew it. Rotate the CA in the member itself, \
             then run `flotilla join eu --cluster-kubeconfig FILE` with a kubeconfig that trusts the new one"
        );
    }
}
