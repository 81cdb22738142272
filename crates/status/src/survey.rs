//! What the status controller would say of a binding now, for `flotilla explain`.

use flotilla_api::{Problem, ResourceBinding};
use flotilla_runtime::{Unknown, View};

use crate::binding::with_status;
use crate::copies::Copies;
use crate::copy::Copy;
use crate::template::Template;

pub struct Survey {
    /// With a status that is as fresh as its Works and Clusters.
    pub binding: ResourceBinding,
    /// Every target and every cluster that still has a Work, by name.
    pub copies: Vec<Copy>,
    /// Those of each copy, which the binding's conditions only sum up.
    pub problems: Vec<Problem>,
}

pub fn survey(view: View<'_>, binding: &ResourceBinding) -> Result<Survey, Unknown> {
    let template = Template::of(binding, view)?;
    let copies = Copies::of(binding, template.as_ref(), view)?;
    Ok(Survey {
        binding: with_status(binding, &copies, None, view.now()),
        problems: copies.problems(),
        copies: copies.all,
    })
}
