//! The parts of a range that nobody has. The cost grows with the ranges that are taken, never with the size of the pool.

use std::collections::BTreeSet;

use ipnet::IpNet;

/// Disjoint blocks.
pub struct Free(BTreeSet<IpNet>);

impl Free {
    pub fn new(pool: IpNet, taken: &[IpNet]) -> Self {
        let mut free = Self(BTreeSet::from([pool]));
        // In the fewest blocks there are, none of which holds another.
        for range in IpNet::aggregate(&taken.to_vec()) {
            if range.contains(&pool) {
                free.0.clear();
            }
            free.remove(range);
        }
        free
    }

    /// The lowest free range of this prefix length.
    pub fn first(&self, length: u8) -> Option<IpNet> {
        self.0.iter().find_map(|block| block.subnets(length).ok()?.next())
    }

    /// Splits the block that holds the range, if there is one.
    pub fn remove(&mut self, range: IpNet) {
        let Some(block) = around(range).find(|block| self.0.contains(block)) else { return };
        self.0.remove(&block);
        for part in around(range).take_while(|part| *part != block) {
            let halves = part.supernet().and_then(|whole| whole.subnets(part.prefix_len()).ok());
            self.0.extend(halves.into_iter().flatten().filter(|half| *half != part));
        }
    }
}

/// A range, and each that holds it, from the inside out.
pub fn around(range: IpNet) -> impl Iterator<Item = IpNet> {
    std::iter::successors(Some(range), IpNet::supernet)
}
