//! Reading and writing quantities.

use flotilla_api::quantity::{NANO, format_milli, format_nano, parse_milli, parse_nano};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const CAP: i128 = i64::MAX as i128 * NANO;

#[test]
fn every_notation_is_read() {
    for (text, nano) in [
        ("0", 0),
        ("+2", 2 * NANO),
        ("-1.5", -1_500_000_000),
        (".5", 500_000_000),
        ("5.", 5 * NANO),
        ("100m", 100_000_000),
        ("3u", 3000),
        ("1.5Gi", (3 << 29) * NANO),
        ("0.0000000001Ki", 103),
        ("2k", 2000 * NANO),
        ("1E", NANO * NANO * NANO),
        ("12E2", 1200 * NANO),
        ("1e-3", 1_000_000),
        ("0.1n", 1),
        ("1e-2000000000", 1),
        ("0e2000000000", 0),
        ("1e2000000000", CAP),
        ("-99999999999999999999999999999999999999999999Ei", -CAP),
    ] {
        assert_eq!(parse_nano(text), Ok(nano), "{text}");
    }
}

#[test]
fn malformed_text_is_an_error() {
    for text in [
        "", ".", "Gi", "1GB", "1K", "1 m", "1.2.3", "--1", "1e", "1e1.5", "١",
    ] {
        assert!(parse_nano(text).is_err(), "{text}");
    }
}

#[test]
fn milli_units_round_away_from_zero() {
    assert_eq!(
        ["1", "1001u", "-1u"].map(|text| parse_milli(text).unwrap()),
        [1000, 2, -1]
    );
}

#[test]
fn formatting_picks_the_shortest_spelling() {
    for (text, shortest) in [
        ("1.5", "1500m"),
        ("2000m", "2"),
        ("4096Mi", "4Gi"),
        ("5000M", "5G"),
        ("110", "110"),
        ("0Gi", "0"),
    ] {
        assert_eq!(format_milli(parse_milli(text).unwrap()).0, shortest);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn formatting_loses_nothing(text in r"-?[0-9]{1,45}(\.[0-9]{0,45})?([KMGTPE]i|[numkMGTPE]|e-?[0-9]{1,9})?") {
        let nano = parse_nano(&text).unwrap();
        prop_assert_eq!(parse_nano(&format_nano(nano).0), Ok(nano));
    }
}
