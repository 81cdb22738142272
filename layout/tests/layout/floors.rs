//! Which crate may use which.

use crate::source::Source;
use crate::workspace::crates;

/// From the bottom up. A crate may use only those of earlier rows.
const FLOORS: &[&[&str]] = &[
    &["api"],
    &["client", "sandbox"],
    &["runtime"],
    &["interpreter", "overrides"],
    &["lookup"],
    &["copies"],
    &[
        "binding",
        "cluster",
        "detector",
        "execution",
        "rollout",
        "scheduler",
        "status",
    ],
    &["model"],
    &["explain", "preview", "simulation"],
    &["admin", "server"],
    &["cli"],
];

fn floor(name: &str) -> usize {
    let floor = FLOORS.iter().position(|floor| floor.contains(&name));
    floor.unwrap_or_else(|| panic!("give the crate `{name}` a floor in {}", file!()))
}

#[test]
fn a_crate_uses_only_the_floors_below_it() {
    let mut faults = Vec::new();
    for user in crates() {
        let own = floor(&user.name);
        let too_high = user.uses.iter().filter(|used| floor(used) >= own);
        faults.extend(too_high.map(|used| format!("{} uses {used}", user.name)));
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn the_machinery_names_no_kind_of_karmada() {
    const KINDS: &[&str] = &[
        "Cluster",
        "ClusterTaintPolicy",
        "OverridePolicy",
        "PropagationPolicy",
        "ResourceBinding",
        "ResourceInterpreterCustomization",
        "Work",
        "WorkloadRebalancer",
    ];
    let mut faults = Vec::new();
    for machinery in crates() {
        if !["client", "runtime"].contains(&machinery.name.as_str()) {
            continue;
        }
        for file in Source::read(&machinery.root).files() {
            let named = KINDS
                .iter()
                .filter(|kind| file.names_from("flotilla_api", kind));
            faults.extend(named.map(|kind| format!("{} names {kind}", file.path.display())));
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}
