//! Tells a ResourceQuota's refusal from others.

/// Kubernetes gives it the code and the reason of any other refusal by admission, and no cause, and
/// a workload's conditions and events quote only its message. So the words are read, here alone.
/// They choose the advice that is shown, and never a write.
pub(crate) fn is_the_cause_of(refusal: &str) -> bool {
    // As in "exceeded quota: NAME" and "failed quota: NAME".
    refusal.contains("quota: ")
}
