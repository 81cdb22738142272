//! Arithmetic on what nodes have and pods ask for.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Container, PodSpec};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

const ONE: i128 = 1000;

/// Thousandths of a unit, by resource name.
#[derive(Clone, Debug, Default)]
pub(super) struct Resources(BTreeMap<String, i128>);

impl Resources {
    pub(super) fn of(quantities: Option<&BTreeMap<String, Quantity>>) -> Self {
        let quantities = quantities.into_iter().flatten();
        Self(
            quantities
                .filter_map(|(name, amount)| Some((name.clone(), parse(&amount.0)?)))
                .collect(),
        )
    }

    /// The most that the pod needs at once: init containers run alone, but for earlier sidecars.
    pub(super) fn requested_by(pod: &PodSpec) -> Self {
        let requests = |container: &Container| {
            Self::of(
                container
                    .resources
                    .as_ref()
                    .and_then(|resources| resources.requests.as_ref()),
            )
        };
        let (mut running, mut peak) = (Self::default(), Self::default());
        for init in pod.init_containers.iter().flatten() {
            let mut step = requests(init);
            step.merge(&running, i128::saturating_add);
            peak.merge(&step, i128::max);
            if init.restart_policy.as_deref() == Some("Always") {
                running = step;
            }
        }
        for container in &pod.containers {
            running.merge(&requests(container), i128::saturating_add);
        }
        peak.merge(&running, i128::max);
        peak.merge(&Self::of(pod.overhead.as_ref()), i128::saturating_add);
        peak.0.insert("pods".into(), ONE);
        peak
    }

    pub(super) fn subtract(&mut self, used: &Self) {
        self.merge(used, i128::saturating_sub);
    }

    pub(super) fn covers(&self, needed: &Self) -> bool {
        let mut needed = needed.0.iter().filter(|(_, amount)| **amount > 0);
        needed.all(|(name, amount)| self.0.get(name).is_some_and(|free| free >= amount))
    }

    fn merge(&mut self, other: &Self, combine: fn(i128, i128) -> i128) {
        for (name, amount) in &other.0 {
            let own = self.0.entry(name.clone()).or_default();
            *own = combine(*own, *amount);
        }
    }
}

fn parse(quantity: &str) -> Option<i128> {
    let number = quantity.trim_end_matches(char::is_alphabetic);
    let (base, power): (f64, i32) = match quantity.strip_prefix(number)? {
        "n" => (1000.0, -3),
        "u" => (1000.0, -2),
        "m" => (1000.0, -1),
        "" => (1000.0, 0),
        suffix => {
            let decimal = ["k", "M", "G", "T", "P", "E"].map(|name| (name, 1000.0));
            let binary = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].map(|name| (name, 1024.0));
            let mut known = decimal
                .into_iter()
                .zip(1..)
                .chain(binary.into_iter().zip(1..));
            known.find_map(|((name, base), power)| (name == suffix).then_some((base, power)))?
        }
    };
    Some((number.parse::<f64>().ok()? * base.powi(power) * 1000.0).round() as i128)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_are_read_in_every_notation() {
        let cases = [
            ("250m", Some(250)),
            ("1.5", Some(1500)),
            ("2k", Some(2_000_000)),
            ("1e3", Some(1_000_000)),
            ("1Gi", Some(ONE << 30)),
            ("1Zi", None),
            ("", None),
        ];
        for (text, expected) in cases {
            assert_eq!(parse(text), expected, "{text}");
        }
    }
}
