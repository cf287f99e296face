use serde::{Deserialize, Serialize};

/// An exact set of sequence numbers, as inclusive `[first, last]` pairs.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SeqRanges(Vec<(u32, u32)>);

impl SeqRanges {
    pub fn contains(&self, seq: u32) -> bool {
        self.iter().any(|(first, last)| (first..=last).contains(&seq))
    }

    pub fn iter(&self) -> impl Iterator<Item = (u32, u32)> + '_ {
        self.0.iter().copied()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl FromIterator<u32> for SeqRanges {
    fn from_iter<I: IntoIterator<Item = u32>>(seqs: I) -> Self {
        let mut seqs: Vec<u32> = seqs.into_iter().collect();
        seqs.sort_unstable();
        let mut ranges: Vec<(u32, u32)> = Vec::new();
        for seq in seqs {
            match ranges.last_mut() {
                Some((_, last)) if seq <= last.saturating_add(1) => *last = seq,
                _ => ranges.push((seq, seq)),
            }
        }
        Self(ranges)
    }
}
