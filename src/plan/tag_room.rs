//! Shares out the room in a load balancer's tags. A change that needs a note waits for others' notes to go.

use std::collections::BTreeMap;

use super::case::Case;
use super::delta::Delta;
use super::pool;
use super::survey::{Balancer, Survey};
use crate::model::{Tags, tag};

/// For the load balancer's other tags.
const RESERVE: usize = 3;

/// Takes the deltas that have to wait out of a write.
pub fn share(survey: &Survey, balancer: &Balancer, cases: &[Case], deltas: &mut BTreeMap<usize, Delta>) {
    let tags = balancer.doc.map(|doc| doc.meta.tags.clone()).unwrap_or_default();
    share_notes(balancer, &tags, cases, deltas);
    let mut filling: Vec<&str> = tags.list(tag::FILLING).collect();
    deltas.retain(|number, _| {
        let Some(target) = cases[*number].target().filter(|it| survey.balancers[it.balancer].id == balancer.id) else {
            return true;
        };
        let idle =
            target.fronts.iter().flat_map(|front| front.next_pool.iter().chain(target.gated.then_some(&front.pool)));
        let new = idle.filter(|name| pool::is_named_after_a_service(survey, name) && balancer.pool(name).is_none());
        let all: Vec<&str> = filling.iter().copied().chain(new.map(String::as_str)).collect();
        let fits = all.len() == filling.len() || Tags::fitting(all.iter().copied()).len() == all.len();
        if fits {
            filling = all;
        }
        fits
    });
}

fn share_notes(balancer: &Balancer, tags: &Tags, cases: &[Case], deltas: &mut BTreeMap<usize, Delta>) {
    let has_note = |case: &Case| !balancer.note_of(case.service.base).is_empty();
    let mut room = (Tags::MOST - RESERVE).saturating_sub(tags.iter().count());
    let noted: Vec<&str> =
        cases.iter().filter(|it| it.is_active()).flat_map(|it| balancer.note_of(it.service.base)).copied().collect();
    // Where other tags take all the room, waiting would never end.
    let can_wait = room > 0 || !noted.is_empty();
    for is_essential in [true, false] {
        deltas.retain(|number, delta| {
            if delta.note.is_none() || delta.needs_note != is_essential || has_note(&cases[*number]) {
                return true;
            }
            if room == 0 {
                // A sharer that has noted the same sees it removed, and may be waiting for this one's rules to go.
                let is_covered = delta.note.take().into_iter().flatten().all(|entry| noted.contains(&entry.as_str()));
                return is_covered || !(is_essential && can_wait);
            }
            room -= 1;
            true
        });
    }
}
