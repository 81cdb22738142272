//! What the hub shows of its members.

use anyhow::Result;
use flotilla_e2e::Fleet;

#[test]
fn joined_members_are_listed_by_kubectl() -> Result<()> {
    let fleet = Fleet::shared();
    let names = fleet
        .hub()
        .run(&["get", "clusters", "-o=jsonpath={.items[*].metadata.name}"])?;
    assert_eq!(names, "cluster1 cluster2 cluster3");
    Ok(())
}
