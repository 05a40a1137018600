//! Even tiling of a tree of splits. Pure geometry.

use std::cmp::Reverse;

use itertools::Itertools;

/// The least space that an agent is usable in, inside its border.
pub const MIN_COLUMNS: u16 = 40;
pub const MIN_ROWS: u16 = 10;

/// A divider that is this close to its place is not moved.
const NEGLIGIBLE_SHARE: f64 = 0.005;

/// Agents read best at about this many columns for each row.
const IDEAL_ASPECT: f64 = 3.0;

/// Where the second half of a split lies, seen from the first.
#[derive(Debug, Clone, Copy, PartialEq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    Right,
    Down,
}

#[derive(Debug, Clone, Copy, PartialEq, serde::Deserialize)]
pub struct TileRect {
    pub x: u16,
    pub y: u16,
    pub width: u16,
    pub height: u16,
}

/// A part of a tab: one pane, or a split into two further tiles.
#[derive(Debug, Clone)]
pub struct Tile {
    pub rect: TileRect,
    pub content: TileContent,
}

#[derive(Debug, Clone)]
pub enum TileContent {
    Pane(String),
    Split {
        direction: Direction,
        /// The first half's share.
        ratio: f64,
        halves: Box<[Tile; 2]>,
    },
}

/// Moves the divider that runs along `pane`'s right or lower edge (`forwards`), or along the opposite one.
#[derive(Debug, PartialEq)]
pub struct DividerMove {
    pub pane: String,
    pub direction: Direction,
    pub forwards: bool,
    /// How far, as a fraction of the split.
    pub amount: f64,
}

/// A way to divide a tile's space among its panes.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Sharing {
    EqualAreas,
    /// Equal columns and rows, where a pane may span several. It fits when equal areas would make one too narrow.
    Grid,
}

/// A width and a height, borders included.
type TileSize = (f64, f64);

/// How good a split is. Ratings compare field by field, and the greater is better.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SplitRating {
    allows_equal_areas: bool,
    /// The first cut decides whether three panes, the commonest number, can be equal.
    suits_three_panes: bool,
    /// Splitting the shallowest pane keeps the tree balanced, which is what makes it look like a grid.
    shallowness: Reverse<Option<usize>>,
    /// The useful width of the pane that has the worst shape.
    worst_useful_width: u32,
}

impl Tile {
    /// The ids of its panes, from left to right and top to bottom.
    pub fn panes(&self) -> Vec<&str> {
        match &self.content {
            TileContent::Pane(id) => vec![id],
            TileContent::Split { halves, .. } => halves.iter().flat_map(Self::panes).collect(),
        }
    }

    /// The largest parts that hold only the given panes. The rest of the tab is the user's.
    pub fn regions(&self, ours: &impl Fn(&str) -> bool) -> Vec<&Self> {
        match &self.content {
            _ if self.panes().into_iter().all(ours) => vec![self],
            TileContent::Pane(_) => Vec::new(),
            TileContent::Split { halves, .. } => {
                halves.iter().flat_map(|half| half.regions(ours)).collect()
            }
        }
    }

    /// Which pane to split, and how, so that all are at least `least` once they are evened out.
    pub fn best_split(&self, least: (u16, u16)) -> Option<(&str, Direction)> {
        let candidates = self
            .panes()
            .into_iter()
            .cartesian_product([Direction::Down, Direction::Right]);
        let mut best = None;
        let mut best_rating = None;
        for (pane, direction) in candidates {
            let rating = self.rate_split(pane, direction, least);
            if rating.is_some() && rating >= best_rating {
                best = Some((pane, direction));
                best_rating = rating;
            }
        }
        best
    }

    /// `None` if the split would leave a pane smaller than `least`.
    fn rate_split(
        &self,
        pane: &str,
        direction: Direction,
        least: (u16, u16),
    ) -> Option<SplitRating> {
        let after = self.with_split(pane, direction);
        let sharing = after.best_sharing(least)?;
        let worst_useful_width = after
            .sizes(sharing, self.size())
            .iter()
            .map(|(width, height)| width.min(height * IDEAL_ASPECT))
            .fold(f64::MAX, f64::min);
        let is_first_cut = self.panes().len() == 1;
        let suits_three_panes = is_first_cut
            && after.with_split("", direction).best_sharing(least) == Some(Sharing::EqualAreas);
        Some(SplitRating {
            allows_equal_areas: sharing == Sharing::EqualAreas,
            suits_three_panes,
            shallowness: Reverse(self.depth_of(pane)),
            worst_useful_width: worst_useful_width as u32,
        })
    }

    /// The moves that share the space out as evenly as `least` allows.
    pub fn moves_to_even_out(&self, least: (u16, u16)) -> Vec<DividerMove> {
        match self.best_sharing(least) {
            Some(sharing) => self.divider_moves(sharing),
            None => Vec::new(),
        }
    }

    fn size(&self) -> TileSize {
        (self.rect.width.into(), self.rect.height.into())
    }

    fn depth_of(&self, pane: &str) -> Option<usize> {
        match &self.content {
            TileContent::Pane(id) => (id == pane).then_some(0),
            TileContent::Split { halves, .. } => {
                Some(1 + halves.iter().find_map(|half| half.depth_of(pane))?)
            }
        }
    }

    /// The tree with a nameless pane beside `pane`. Only its outermost rectangle is still true.
    fn with_split(&self, pane: &str, direction: Direction) -> Self {
        let content = match &self.content {
            TileContent::Pane(id) if id == pane => {
                let new = Self {
                    rect: self.rect,
                    content: TileContent::Pane(String::new()),
                };
                TileContent::Split {
                    direction,
                    ratio: 0.5,
                    halves: Box::new([self.clone(), new]),
                }
            }
            TileContent::Pane(_) => self.content.clone(),
            TileContent::Split {
                direction: own,
                ratio,
                halves,
            } => TileContent::Split {
                direction: *own,
                ratio: *ratio,
                halves: Box::new(
                    halves
                        .each_ref()
                        .map(|half| half.with_split(pane, direction)),
                ),
            },
        };
        Self {
            rect: self.rect,
            content,
        }
    }

    /// The most even sharing that leaves every pane at least `least`.
    fn best_sharing(&self, least: (u16, u16)) -> Option<Sharing> {
        let fits = |(width, height): &TileSize| {
            *width + 0.01 >= least.0.into() && *height + 0.01 >= least.1.into()
        };
        [Sharing::EqualAreas, Sharing::Grid]
            .into_iter()
            .find(|sharing| self.sizes(*sharing, self.size()).iter().all(fits))
    }

    /// Its claim on the space along `axis`.
    fn weight(&self, sharing: Sharing, axis: Direction) -> f64 {
        let TileContent::Split {
            direction, halves, ..
        } = &self.content
        else {
            return 1.0;
        };
        let [first, second] = halves.each_ref().map(|half| half.weight(sharing, axis));
        if sharing == Sharing::Grid && *direction != axis {
            first.max(second)
        } else {
            first + second
        }
    }

    /// The size of each of its panes, if it had this size and were shared in this way.
    fn sizes(&self, sharing: Sharing, (width, height): TileSize) -> Vec<TileSize> {
        let TileContent::Split {
            direction, halves, ..
        } = &self.content
        else {
            return vec![(width, height)];
        };
        let mut sizes = Vec::new();
        for half in halves.iter() {
            let share = half.weight(sharing, *direction) / self.weight(sharing, *direction);
            let size = match direction {
                Direction::Right => (width * share, height),
                Direction::Down => (width, height * share),
            };
            sizes.extend(half.sizes(sharing, size));
        }
        sizes
    }

    /// The moves that bring its own divider, and then those inside it, to where `sharing` wants them.
    fn divider_moves(&self, sharing: Sharing) -> Vec<DividerMove> {
        let TileContent::Split {
            direction,
            ratio,
            halves,
        } = &self.content
        else {
            return Vec::new();
        };
        let [first, second] = &**halves;
        let wanted_ratio = first.weight(sharing, *direction) / self.weight(sharing, *direction);
        let change = wanted_ratio - ratio;
        let forwards = change > 0.0;
        // The last pane of the first half and the first of the second both touch the divider.
        let growing_pane = if forwards {
            first.panes().last().copied()
        } else {
            second.panes().first().copied()
        };
        let mut moves = Vec::new();
        if change.abs() > NEGLIGIBLE_SHARE
            && let Some(pane) = growing_pane
        {
            moves.push(DividerMove {
                pane: pane.to_owned(),
                direction: *direction,
                forwards,
                amount: change.abs(),
            });
        }
        moves.extend(first.divider_moves(sharing));
        moves.extend(second.divider_moves(sharing));
        moves
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pane(id: &str, width: u16, height: u16) -> Tile {
        Tile {
            rect: TileRect {
                x: 0,
                y: 0,
                width,
                height,
            },
            content: TileContent::Pane(id.into()),
        }
    }

    fn side_by_side(left: Tile, right: Tile) -> Tile {
        let rect = TileRect {
            width: left.rect.width + right.rect.width,
            ..left.rect
        };
        Tile {
            rect,
            content: TileContent::Split {
                direction: Direction::Right,
                ratio: 0.5,
                halves: Box::new([left, right]),
            },
        }
    }

    #[test]
    fn a_pane_is_split_along_the_side_that_has_space() {
        assert_eq!(
            pane("a", 200, 50).best_split((43, 12)),
            Some(("a", Direction::Right))
        );
        assert_eq!(
            pane("a", 80, 50).best_split((43, 12)),
            Some(("a", Direction::Down))
        );
        assert_eq!(
            pane("a", 94, 39).best_split((43, 12)),
            Some(("a", Direction::Down))
        );
        assert_eq!(pane("a", 80, 23).best_split((43, 12)), None);
    }

    #[test]
    fn dividers_move_until_areas_are_equal_and_only_among_our_panes() {
        let tab = side_by_side(
            pane("a", 100, 50),
            side_by_side(pane("b", 50, 50), pane("c", 50, 50)),
        );
        let [step] = &tab.moves_to_even_out((43, 12))[..] else {
            panic!("expected one move")
        };
        assert_eq!(
            (
                step.pane.as_str(),
                step.forwards,
                (step.amount * 600.0).round()
            ),
            ("b", false, 100.0)
        );
        assert_eq!(
            tab.regions(&|pane| pane != "a")
                .iter()
                .map(|region| region.panes())
                .collect::<Vec<_>>(),
            [["b", "c"]]
        );
    }
}
