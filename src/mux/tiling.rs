//! Even tiling of a tree of splits. Pure geometry.

use std::cmp::Reverse;

/// The least room that an agent is usable in, inside its border.
pub const MIN_COLUMNS: u16 = 40;
pub const MIN_ROWS: u16 = 10;

/// Agents read best at about this many columns for each row.
const IDEAL_ASPECT: f64 = 3.0;

#[derive(Debug, Clone, Copy, PartialEq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    Right,
    Down,
}

#[derive(Debug, Clone, Copy, PartialEq, serde::Deserialize)]
pub struct Rect {
    pub x: u16,
    pub y: u16,
    pub width: u16,
    pub height: u16,
}

#[derive(Debug, Clone)]
pub struct Tile {
    pub rect: Rect,
    pub content: Content,
}

#[derive(Debug, Clone)]
pub enum Content {
    Pane(String),
    Split {
        direction: Direction,
        ratio: f64,
        halves: Box<[Tile; 2]>,
    },
}

/// Moves the divider that runs along `pane`'s right or lower edge (`grow`), or along the opposite one.
#[derive(Debug, PartialEq)]
pub struct Nudge {
    pub pane: String,
    pub direction: Direction,
    pub grow: bool,
    pub amount: f64,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Sharing {
    EqualAreas,
    /// Equal columns and rows, where a pane may span several. It fits when equal areas would make one too narrow.
    Grid,
}

/// A pane's outer size.
type Size = (f64, f64);

impl Tile {
    pub fn panes(&self) -> Vec<&str> {
        match &self.content {
            Content::Pane(id) => vec![id],
            Content::Split { halves, .. } => halves.iter().flat_map(Self::panes).collect(),
        }
    }

    /// The largest parts that hold only the given panes. The rest of the tab is the user's.
    pub fn regions(&self, ours: &impl Fn(&str) -> bool) -> Vec<&Self> {
        match &self.content {
            _ if self.panes().into_iter().all(ours) => vec![self],
            Content::Pane(_) => Vec::new(),
            Content::Split { halves, .. } => {
                halves.iter().flat_map(|half| half.regions(ours)).collect()
            }
        }
    }

    /// Which pane to split, and how, so that all are at least `least` once they are evened out.
    pub fn best_split(&self, least: (u16, u16)) -> Option<(&str, Direction)> {
        let candidates = self
            .panes()
            .into_iter()
            .flat_map(|pane| [(pane, Direction::Down), (pane, Direction::Right)]);
        let rated = candidates.filter_map(|(pane, direction)| {
            let after = self.with_split(pane, direction);
            let sharing = after.best_sharing(least)?;
            let worst_shape = after
                .sizes(sharing, self.size())
                .iter()
                .map(|(width, height)| width.min(height * IDEAL_ASPECT))
                .fold(f64::MAX, f64::min);
            // The first cut decides whether three panes, the commonest number, can be equal.
            let suits_three = self.panes().len() == 1
                && after.with_split("", direction).best_sharing(least) == Some(Sharing::EqualAreas);
            // Splitting the shallowest pane keeps the tree balanced, which is what makes it look like a grid.
            Some((
                (
                    sharing == Sharing::EqualAreas,
                    suits_three,
                    Reverse(self.depth_of(pane)),
                    worst_shape as u32,
                ),
                (pane, direction),
            ))
        });
        rated
            .max_by_key(|(rating, _)| *rating)
            .map(|(_, split)| split)
    }

    /// The moves that share the room out as evenly as `least` allows.
    pub fn evening_out(&self, least: (u16, u16)) -> Vec<Nudge> {
        self.best_sharing(least)
            .map(|sharing| self.nudges(sharing))
            .unwrap_or_default()
    }

    fn size(&self) -> Size {
        (self.rect.width.into(), self.rect.height.into())
    }

    fn depth_of(&self, pane: &str) -> Option<usize> {
        match &self.content {
            Content::Pane(id) => (id == pane).then_some(0),
            Content::Split { halves, .. } => {
                Some(1 + halves.iter().find_map(|half| half.depth_of(pane))?)
            }
        }
    }

    /// The tree with a nameless pane beside `pane`. Only its outermost rectangle is still true.
    fn with_split(&self, pane: &str, direction: Direction) -> Self {
        let content = match &self.content {
            Content::Pane(id) if id == pane => {
                let new = Self {
                    rect: self.rect,
                    content: Content::Pane(String::new()),
                };
                Content::Split {
                    direction,
                    ratio: 0.5,
                    halves: Box::new([self.clone(), new]),
                }
            }
            Content::Pane(_) => self.content.clone(),
            Content::Split {
                direction: own,
                ratio,
                halves,
            } => Content::Split {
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

    fn best_sharing(&self, least: (u16, u16)) -> Option<Sharing> {
        let fits = |(width, height): &Size| {
            *width + 0.01 >= least.0.into() && *height + 0.01 >= least.1.into()
        };
        [Sharing::EqualAreas, Sharing::Grid]
            .into_iter()
            .find(|sharing| self.sizes(*sharing, self.size()).iter().all(fits))
    }

    /// Its claim on the room along `axis`.
    fn weight(&self, sharing: Sharing, axis: Direction) -> f64 {
        let Content::Split {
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

    fn sizes(&self, sharing: Sharing, (width, height): Size) -> Vec<Size> {
        let Content::Split {
            direction, halves, ..
        } = &self.content
        else {
            return vec![(width, height)];
        };
        let sizes_of = |half: &Self| {
            let part = half.weight(sharing, *direction) / self.weight(sharing, *direction);
            half.sizes(
                sharing,
                if *direction == Direction::Right {
                    (width * part, height)
                } else {
                    (width, height * part)
                },
            )
        };
        halves.iter().flat_map(sizes_of).collect()
    }

    fn nudges(&self, sharing: Sharing) -> Vec<Nudge> {
        let Content::Split {
            direction,
            ratio,
            halves,
        } = &self.content
        else {
            return Vec::new();
        };
        let change =
            halves[0].weight(sharing, *direction) / self.weight(sharing, *direction) - ratio;
        // The last pane of the first half and the first of the second both touch the divider.
        let neighbour = if change > 0.0 {
            halves[0].panes().pop()
        } else {
            halves[1].panes().first().copied()
        };
        let nudge = |pane: &str| Nudge {
            pane: pane.into(),
            direction: *direction,
            grow: change > 0.0,
            amount: change.abs(),
        };
        let own = neighbour.filter(|_| change.abs() > 0.005).map(nudge);
        own.into_iter()
            .chain(halves.iter().flat_map(|half| half.nudges(sharing)))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pane(id: &str, width: u16, height: u16) -> Tile {
        Tile {
            rect: Rect {
                x: 0,
                y: 0,
                width,
                height,
            },
            content: Content::Pane(id.into()),
        }
    }

    fn side_by_side(left: Tile, right: Tile) -> Tile {
        let rect = Rect {
            width: left.rect.width + right.rect.width,
            ..left.rect
        };
        Tile {
            rect,
            content: Content::Split {
                direction: Direction::Right,
                ratio: 0.5,
                halves: Box::new([left, right]),
            },
        }
    }

    #[test]
    fn a_pane_is_split_along_the_side_that_has_room() {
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
        let [nudge] = &tab.evening_out((43, 12))[..] else {
            panic!("expected one move")
        };
        assert_eq!(
            (
                nudge.pane.as_str(),
                nudge.grow,
                (nudge.amount * 600.0).round()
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
