//! Where the replicas of a Deployment are, as the members themselves have them.

use anyhow::{Result, ensure};

use crate::{Fleet, eventually};

impl Fleet {
    /// The replicas of the copy in each member, or `None` where there is none.
    pub fn shares(&self, namespace: &str, deployment: &str) -> Result<Vec<Option<i64>>> {
        let members = self.members();
        let shares = members.iter().map(|member| {
            let copy = member.ns(namespace).get("deploy", deployment)?;
            Ok(copy.and_then(|copy| copy["spec"]["replicas"].as_i64()))
        });
        shares.collect()
    }

    /// Waits until [`Fleet::shares`] are these.
    #[track_caller]
    pub fn await_shares(&self, namespace: &str, deployment: &str, expected: &[Option<i64>]) {
        eventually(&format!("{deployment} has the shares {expected:?}"), || {
            let found = self.shares(namespace, deployment)?;
            let binding = self
                .hub()
                .ns(namespace)
                .object("rb", &format!("{deployment}-deployment"))?;
            ensure!(
                found == expected,
                "they are {found:?}, and the binding is {binding}"
            );
            Ok(())
        });
    }
}
