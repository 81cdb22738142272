//! Faults that no controller can survive, which show that the search finds what there is to find.

#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(not(test), expect(dead_code, reason = "only tests sabotage"))]
pub(crate) enum Sabotage {
    None,
    /// No watch tells of a binding's removal.
    DeafToBindings,
    /// Members report a copy as ready though its new pods never start.
    FalseHealth,
    /// The policy leaves out the soak that the user meant it to have.
    NoSoak,
    /// The policy lets more clusters update at once than the user meant it to.
    NoLimit,
    /// The policy leaves out the failover that the user meant it to have.
    NoFailover,
    /// Members list no claims, so that asking them is no better than a list of kinds.
    HiddenClaims,
    /// A gateway's 404 is taken to mean that the object is gone.
    BelievedGateway,
    /// Nothing keeps the templates of a deleted policy for its successor.
    NoVacancy,
    /// The copy that an eviction makes does not wait for the evicted one.
    UnorderedEvictions,
    /// The brake's thresholds are out of reach.
    NoBrake,
    /// Members keep no record of the hub's changes.
    NoRecord,
    /// A Work loses its status when its Job is cleaned up.
    ForgottenJob,
    /// An apply takes the fields of other writers away.
    GreedyApply,
}
