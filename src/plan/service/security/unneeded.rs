//! Lets plain internal Services do without a security group that the identity may not read.

use crate::intent::Intent;
use crate::model::resource::SecurityGroup;
use crate::plan::service::case::Case;
use crate::plan::service::survey::Survey;

/// Whether the group is out of sight, and nothing suggests that it holds a rule of azlb's that could concern them.
pub fn can_be_ignored(survey: &Survey, cases: &[Case]) -> bool {
    let id = &survey.settings.security_group;
    // Its deny rule would stand in the way of whoever shares its address.
    let may_deny = |case: &Case| {
        let mut balancers = survey.balancers.iter().filter(|it| it.internal);
        let denies = |intent: &Intent| intent.access.as_ref().is_some_and(|access| access.deny_others);
        case.service.intent().map_or(case.service.needs_security_group, denies)
            && balancers.any(|it| !it.rules_of(case.service.base).is_empty())
    };
    let has_our_rules =
        |group: &SecurityGroup| group.rules.iter().any(|it| survey.owner.manages_security_rule(&it.name));
    survey.azure.may_not_read(id)
        && !survey.azure.known::<SecurityGroup>(id).present().is_some_and(has_our_rules)
        && !cases.iter().any(may_deny)
}

pub fn is_plain(case: &Case) -> bool {
    !case.service.needs_security_group && case.public_ips.is_empty()
}
