//! No data is lost or left behind without a direct reason or a confirmation.

use flotilla_api::{Removal, keys};

use crate::fleet::Fleet;
use crate::history::Action;
use crate::kubernetes::{MOST_CLAIMS, Unused};
use crate::manifests::replicas;
use crate::setup::Claims;

/// What the user would say of losing a claim.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Worth {
    /// It is empty, or the user has asked for it to go.
    #[default]
    Nothing,
    MayBeLeftBehind,
    Precious,
}

/// By cluster and ordinal.
#[derive(Default)]
pub(crate) struct Data([[Worth; MOST_CLAIMS]; 3]);

impl Data {
    /// The running pods write to their claims, but for those that Flotilla may be stopping.
    pub(crate) fn write(&mut self, fleet: &Fleet) {
        let (setup, web) = (fleet.setup, &fleet.objects.web);
        let Some(template) = fleet
            .living(&web.template)
            .filter(|_| setup.claims != Claims::None)
        else {
            return;
        };
        let meta = &template["metadata"];
        for (cluster, member) in fleet.members.iter().enumerate() {
            let Some((copy, work)) = fleet.copy(cluster).zip(fleet.work(&web.works[cluster]))
            else {
                continue;
            };
            let is_at_rest = work.mark().is_none()
                && !work.is_terminating()
                && work.origin().is_some_and(|it| {
                    meta["generation"] == it.template.revision.generation
                        && it.may_shrink_from.or(it.scaled_to).is_none()
                })
                && work.spec.workload.manifests[0]["spec"] == copy["spec"]
                && copy["metadata"]["annotations"][keys::TEMPLATE_UID] == meta["uid"];
            if is_at_rest {
                let used = member.claims_used.min(member.pods as usize);
                self.0[cluster][..used].fill(match setup.asks_for_moves || setup.fails_over {
                    true => Worth::MayBeLeftBehind,
                    false => Worth::Precious,
                });
            }
        }
    }

    /// Before the action is carried out: what it gives up.
    pub(crate) fn give_up(&mut self, action: Action, fleet: &Fleet) {
        match action {
            Action::Delete(_) | Action::Recreate(_) => *self = Self::default(),
            Action::Scale { replicas: fewer }
                if i64::from(fewer) < fleet.template().map_or(0, replicas)
                    && fleet.setup.claims != Claims::Owned =>
            {
                *self = Self::default();
            }
            Action::DeleteCopy(cluster) => self.0[cluster] = Default::default(),
            Action::Confirm(cluster) => {
                let mark = fleet
                    .work(&fleet.objects.web.works[cluster])
                    .and_then(|it| it.mark());
                let Some(mark) = mark.filter(Removal::awaits_confirmation) else {
                    return;
                };
                for worth in &mut self.0[cluster] {
                    let stays = *worth != Worth::Nothing && !mark.holds_data;
                    *worth = if stays {
                        Worth::MayBeLeftBehind
                    } else {
                        Worth::Nothing
                    };
                }
            }
            _ => {}
        }
    }

    pub(crate) fn check(
        &mut self,
        cluster: usize,
        unused: Vec<(usize, Unused)>,
        fleet: &Fleet,
    ) -> Result<(), String> {
        for (ordinal, outcome) in unused {
            let claim = || fleet.objects.claim(cluster, ordinal);
            match (std::mem::take(&mut self.0[cluster][ordinal]), outcome) {
                (Worth::Nothing, _) | (Worth::MayBeLeftBehind, Unused::LeftBehind) => {}
                (_, Unused::Deleted) => return Err(format!("data was lost: {}", claim())),
                (_, Unused::LeftBehind) => {
                    return Err(format!("data was left behind: {}", claim()));
                }
            }
        }
        Ok(())
    }
}
