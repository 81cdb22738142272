//! Prometheus text, and the count of writes that an API server reports in it.

use std::collections::BTreeMap;

/// One scrape.
#[derive(Clone, Debug)]
pub struct Metrics {
    pub text: String,
}

type Labels<'a> = BTreeMap<&'a str, &'a str>;

impl Metrics {
    /// The sum of the series of `name` that have these labels, or `None` if there is none.
    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        self.series(name)
            .filter(|(own, _)| {
                labels
                    .iter()
                    .all(|(key, value)| own.get(key) == Some(value))
            })
            .map(|(_, value)| value)
            .reduce(|sum, value| sum + value)
    }

    fn series(&self, name: &str) -> impl Iterator<Item = (Labels<'_>, f64)> {
        self.text.lines().filter_map(move |line| {
            let (labels, value) = line.strip_prefix(name)?.rsplit_once(' ')?;
            let labels = match labels {
                "" => "",
                braced => braced.strip_prefix('{')?.strip_suffix("\"}")?,
            };
            let labels = labels
                .split("\",")
                .filter_map(|pair| pair.split_once("=\""));
            Some((labels.collect(), value.parse().ok()?))
        })
    }
}

/// Write requests, refused ones included, by resource (`works`, `works/status`) and verb (`POST`,
/// `PUT`, `PATCH`, `APPLY`, `DELETE`). The server counts all its clients, from its own start.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Writes(pub BTreeMap<(String, String), u64>);

impl Writes {
    pub(crate) fn of(metrics: &Metrics) -> Self {
        let mut writes = Self::default();
        for (labels, count) in metrics.series("apiserver_request_total") {
            let label = |name| labels.get(name).copied().unwrap_or_default();
            let resource = match label("subresource") {
                "" => label("resource").into(),
                subresource => format!("{}/{subresource}", label("resource")),
            };
            let verb = label("verb");
            if [
                "POST",
                "PUT",
                "PATCH",
                "APPLY",
                "DELETE",
                "DELETECOLLECTION",
            ]
            .contains(&verb)
            {
                *writes.0.entry((resource, verb.into())).or_default() += count as u64;
            }
        }
        writes
    }

    /// What was written after `earlier`. Panics if a count fell, as it does across a restart.
    #[must_use]
    #[track_caller]
    pub fn since(mut self, earlier: &Self) -> Self {
        for (key, before) in &earlier.0 {
            let count = self.0.entry(key.clone()).or_default();
            assert!(
                *count >= *before,
                "the API server restarted between two counts of {key:?}"
            );
            *count -= before;
        }
        self.0.retain(|_, count| *count > 0);
        self
    }

    /// Leaves out resources, each named exactly: `["leases", "clusters/status"]`.
    #[must_use]
    pub fn without(mut self, resources: &[&str]) -> Self {
        self.0
            .retain(|(resource, _), _| !resources.contains(&resource.as_str()));
        self
    }

    pub fn count(&self, resource: &str, verb: &str) -> u64 {
        self.0
            .get(&(resource.into(), verb.into()))
            .copied()
            .unwrap_or_default()
    }

    pub fn total(&self) -> u64 {
        self.0.values().sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writes_are_summed_over_codes_and_reads_are_left_out() {
        let text = r#"
apiserver_request_total{code="200",resource="works",subresource="status",verb="PATCH"} 3
apiserver_request_total{code="409",resource="works",subresource="status",verb="PATCH"} 1
apiserver_request_total{code="200",resource="works",subresource="",verb="GET"} 9
up 1
uptime 7"#;
        let metrics = Metrics { text: text.into() };
        let writes = Writes::of(&metrics);
        assert_eq!(
            (writes.count("works/status", "PATCH"), writes.total()),
            (4, 4)
        );
        assert_eq!(writes.clone().since(&writes), Writes::default());
        assert_eq!(
            metrics.sum("apiserver_request_total", &[("code", "200")]),
            Some(12.0)
        );
        assert_eq!(
            (metrics.sum("up", &[]), metrics.sum("down", &[])),
            (Some(1.0), None)
        );
    }
}
