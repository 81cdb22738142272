//! Reading and writing quantities, and what a pod requests.

use flotilla_api::quantity::{NANO, format_nano, parse_milli, parse_nano};
use flotilla_api::{InvalidAmount, PodResources, ResourceList};
use k8s_openapi::api::core::v1::PodSpec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::yaml;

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
        assert_eq!(format_nano(parse_nano(text).unwrap()).0, shortest);
    }
}

#[test]
fn a_pod_requests_the_most_that_it_needs_at_once() {
    let cpu = |amount: &str| format!("resources: {{requests: {{cpu: {amount}}}}}");
    let (zero, one, three) = (cpu("0"), cpu("1"), cpu("3"));
    let sidecar = format!("restartPolicy: Always, {one}");
    let pages = "resources: {limits: {hugepages-2Mi: 2Mi}}";
    for (pod, expected) in [
        ("containers: [{}]".to_owned(), "{}"),
        (
            format!("containers: [{{{one}}}, {{{}}}]", cpu("0.5")),
            "{cpu: 1500m}",
        ),
        (
            format!("initContainers: [{{{three}}}, {{{one}}}], containers: [{{{one}}}]"),
            "{cpu: 3}",
        ),
        (
            format!("initContainers: [{{{sidecar}}}, {{{three}}}], containers: [{{{one}}}]"),
            "{cpu: 4}",
        ),
        (
            format!("initContainers: [{{{three}}}, {{{sidecar}}}], containers: [{{{one}}}]"),
            "{cpu: 3}",
        ),
        (
            format!(
                "initContainers: [{{{sidecar}}}], containers: [{{{one}}}], overhead: {{cpu: 1}}"
            ),
            "{cpu: 3}",
        ),
        (
            "containers: [{resources: {requests: {cpu: 0}, limits: {cpu: 2, gpu: 1}}}]".into(),
            "{gpu: 1}",
        ),
        (format!("{three}, containers: [{{{one}}}]"), "{cpu: 3}"),
        (
            format!("resources: {{limits: {{cpu: 2, memory: 1Gi}}}}, containers: [{{{zero}}}]"),
            "{memory: 1Gi}",
        ),
        (
            format!("resources: {{limits: {{hugepages-2Mi: 8Mi}}}}, containers: [{{{pages}}}]"),
            "{hugepages-2Mi: 8Mi}",
        ),
    ] {
        let pod = format!("{{{pod}}}");
        for read in [yaml(&pod), PodResources::from(&yaml::<PodSpec>(&pod))] {
            let requests = read.requests().unwrap().to_list();
            assert_eq!(requests, yaml::<ResourceList>(expected), "{pod}");
        }
    }
}

#[test]
fn a_bad_amount_is_named_by_its_resource() {
    for amount in ["-1", "1GB"] {
        let pod: PodResources = yaml(&format!("overhead: {{memory: {amount}}}"));
        assert_eq!(pod.requests(), Err(InvalidAmount("memory".into())));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_plus_sign_changes_nothing(text in r"[0-9]{1,21}(m|Ki|Mi|Gi)?") {
        prop_assert_eq!(parse_nano(&text), parse_nano(&format!("+{text}")));
        prop_assert_eq!(parse_milli(&text), parse_milli(&format!("+{text}")));
    }

    #[test]
    fn formatting_loses_nothing(text in r"-?[0-9]{1,45}(\.[0-9]{0,45})?([KMGTPE]i|[numkMGTPE]|e-?[0-9]{1,9})?") {
        let nano = parse_nano(&text).unwrap();
        prop_assert_eq!(parse_nano(&format_nano(nano).0), Ok(nano));
    }
}
