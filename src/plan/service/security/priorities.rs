//! Hands out the priorities that no security rule has.

use std::collections::BTreeSet;
use std::iter::Peekable;
use std::ops::RangeBounds;

use crate::model::Owner;

/// The lowest that Azure takes.
const FIRST: i32 = 100;

type Candidates<'p> = Peekable<Box<dyn Iterator<Item = i32> + 'p>>;

pub struct Priorities<'p> {
    taken: &'p BTreeSet<i32>,
    allow: Candidates<'p>,
    deny: Candidates<'p>,
    /// The two kinds draw from one range where there is no class.
    given: BTreeSet<i32>,
}

impl<'p> Priorities<'p> {
    pub fn new(owner: &Owner, taken: &'p BTreeSet<i32>) -> Self {
        let free = |all: Box<dyn Iterator<Item = u16>>| -> Candidates<'p> {
            let free: Box<dyn Iterator<Item = i32>> = Box::new(all.map(i32::from).filter(|it| !taken.contains(it)));
            free.peekable()
        };
        Self {
            taken,
            allow: free(Box::new(owner.allow_priorities())),
            deny: free(Box::new(owner.deny_priorities().into_iter())),
            given: BTreeSet::new(),
        }
    }

    /// The next one for an allow or a deny rule, if that lies `within` these bounds.
    pub fn take(&mut self, allow: bool, within: impl RangeBounds<i32>) -> Option<i32> {
        let candidates = if allow { &mut self.allow } else { &mut self.deny };
        while candidates.next_if(|it| self.given.contains(it)).is_some() {}
        candidates.next_if(|it| within.contains(it)).inspect(|it| _ = self.given.insert(*it))
    }

    /// Puts an allow rule before a deny rule. The deny rule moves only if it must, and never if it `stays`.
    pub fn order(&mut self, allow: &mut i32, deny: &mut i32, stays: bool) -> Option<()> {
        if *allow > *deny {
            match self.take(true, ..*deny) {
                Some(earlier) => *allow = earlier,
                None if stays => *allow = self.take_nearest_before(*deny)?,
                None => *deny = self.take(false, *deny..)?,
            }
        }
        Some(())
    }

    fn take_nearest_before(&mut self, priority: i32) -> Option<i32> {
        (FIRST..priority).rev().find(|it| !self.taken.contains(it) && self.given.insert(*it))
    }
}
