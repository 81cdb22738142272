//! The words for a held removal, which conditions, `explain`, `plan` and the commands all use.

use crate::{Brake, Hold, ObjectId, Removal, Work};

/// The command that lets one held copy go.
pub fn confirm_command(cluster: &str, template: &ObjectId) -> String {
    format!(
        "flotilla deletions confirm {cluster} {}",
        template.as_arguments()
    )
}

impl Removal {
    /// What holds it, if that is something for a person to know. `work` carries this mark.
    pub fn holder(&self, work: &Work) -> Option<String> {
        let holder = match (self.hold, self.brake) {
            _ if self.approved.is_some() => return None,
            (Some(hold @ Hold::SuccessorRefused), _) => {
                let trial = work.origin()?.successor.as_ref().and(work.report());
                let refusal = trial.and_then(|it| it.trial.as_ref()?.refusal.as_deref());
                format!("{hold}: {}", refusal.unwrap_or("an override or a script fails on it"))
            }
            (Some(hold), _) => hold.to_string(),
            (None, Brake::Held) if self.reason.is_indirect() => {
                "the brake found that too much of the cluster would be removed at once, or was behind an edit that had stalled"
                    .to_owned()
            }
            (None, Brake::Held) => {
                "the brake found that too many objects that hold data were deleted in a short time".to_owned()
            }
            _ => return None,
        };
        Some(match work.answer_to(self).filter(|_| self.holds_data) {
            Some(data) if !data.is_clear() => format!("{holder} ({data})"),
            _ => holder,
        })
    }

    /// What stays, why, and the command that lets it go.
    pub fn why_held(&self, work: &Work) -> Option<String> {
        let holder = self.holder(work)?;
        let (stays, goes) = match (self.first_ordinal, self.replicas) {
            (Some(first), _) => (
                "it gets no edit, as an override changes its ordinals, and its pods stay",
                format!("numbers them from {first}"),
            ),
            (None, Some(replicas)) => (
                "it keeps its replicas",
                format!("lowers them to {replicas}"),
            ),
            (None, None) => ("it stays", "removes it".to_owned()),
        };
        let template = work.origin()?.template.id();
        Some(match self.awaits_confirmation() {
            true => format!(
                "{stays} because {holder}; `{}` {goes}",
                confirm_command(work.cluster()?, &template)
            ),
            false => format!("{stays} because {holder}"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_command_can_be_pasted_whatever_the_name() {
        let command = |group, kind, namespace, name| {
            let whole = confirm_command("east", &ObjectId::new(group, kind, namespace, name));
            whole.replace("flotilla deletions confirm east ", "")
        };
        assert_eq!(
            command("apps", "StatefulSet", "shop", "db"),
            "statefulset.apps/db -n shop"
        );
        assert_eq!(command("", "Namespace", "", "shop"), "namespace/shop");
        assert_eq!(command("x.io", "Role", "", "a'$b"), r"role.x.io/'a'\''$b'");
    }
}
