//! Even tiling of a tree of splits. Pure geometry.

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
    Split { direction: Direction, ratio: f64, halves: Box<[Tile; 2]> },
}

/// Moves the divider that runs along `pane`'s right or lower edge (`grow`), or along the opposite one.
#[derive(Debug, PartialEq)]
pub struct Nudge {
    pub pane: String,
    pub direction: Direction,
    pub grow: bool,
    pub amount: f64,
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
            Content::Split { halves, .. } => halves.iter().flat_map(|half| half.regions(ours)).collect(),
        }
    }

    /// Which pane to split, and how, so that all are at least `least` once they share the area equally.
    pub fn best_split(&self, least: (u16, u16)) -> Option<(&str, Direction)> {
        let area = (f64::from(self.rect.width), f64::from(self.rect.height));
        let candidates =
            self.panes().into_iter().flat_map(|pane| [(pane, Direction::Down), (pane, Direction::Right)]);
        let rated = candidates.filter_map(|split| {
            let sizes = self.sizes_after(split, area);
            let fits =
                |(width, height): &Size| width.floor() >= least.0.into() && height.floor() >= least.1.into();
            let worst_shape =
                sizes.iter().map(|(width, height)| width.min(height * IDEAL_ASPECT)).fold(f64::MAX, f64::min);
            sizes.iter().all(fits).then(|| (split, self.depth_of(split.0), worst_shape))
        });
        // Splitting the shallowest pane keeps the tree balanced, which is what makes it look like a grid.
        rated.max_by(|a, b| b.1.cmp(&a.1).then(a.2.total_cmp(&b.2))).map(|(split, ..)| split)
    }

    fn depth_of(&self, pane: &str) -> Option<usize> {
        match &self.content {
            Content::Pane(id) => (id == pane).then_some(0),
            Content::Split { halves, .. } => Some(1 + halves.iter().find_map(|half| half.depth_of(pane))?),
        }
    }

    fn sizes_after(&self, split: (&str, Direction), area: Size) -> Vec<Size> {
        let share = |direction, part: f64| match direction {
            Direction::Right => (area.0 * part, area.1),
            Direction::Down => (area.0, area.1 * part),
        };
        let count = |tile: &Self| (tile.panes().len() + usize::from(tile.depth_of(split.0).is_some())) as f64;
        match &self.content {
            Content::Pane(id) if id == split.0 => vec![share(split.1, 0.5); 2],
            Content::Pane(_) => vec![area],
            Content::Split { direction, halves, .. } => halves
                .iter()
                .flat_map(|half| half.sizes_after(split, share(*direction, count(half) / count(self))))
                .collect(),
        }
    }

    /// The moves that give every pane the same area.
    pub fn evening_out(&self) -> Vec<Nudge> {
        let Content::Split { direction, ratio, halves } = &self.content else { return Vec::new() };
        let [first, second] = [halves[0].panes(), halves[1].panes()];
        let change = first.len() as f64 / (first.len() + second.len()) as f64 - ratio;
        // The last pane of the first half and the first of the second both touch the divider.
        let neighbour = if change > 0.0 { first.last() } else { second.first() };
        let own = neighbour.filter(|_| change.abs() > 0.005).map(|pane| Nudge {
            pane: (*pane).to_owned(),
            direction: *direction,
            grow: change > 0.0,
            amount: change.abs(),
        });
        own.into_iter().chain(halves.iter().flat_map(Self::evening_out)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pane(id: &str, width: u16, height: u16) -> Tile {
        Tile { rect: Rect { x: 0, y: 0, width, height }, content: Content::Pane(id.into()) }
    }

    fn side_by_side(left: Tile, right: Tile) -> Tile {
        let rect = Rect { width: left.rect.width + right.rect.width, ..left.rect };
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
        assert_eq!(pane("a", 200, 50).best_split((43, 12)), Some(("a", Direction::Right)));
        assert_eq!(pane("a", 80, 50).best_split((43, 12)), Some(("a", Direction::Down)));
        assert_eq!(pane("a", 80, 23).best_split((43, 12)), None);
    }

    #[test]
    fn dividers_move_until_areas_are_equal_and_only_among_our_panes() {
        let tab = side_by_side(pane("a", 100, 50), side_by_side(pane("b", 50, 50), pane("c", 50, 50)));
        let [nudge] = &tab.evening_out()[..] else { panic!("expected one move") };
        assert_eq!((nudge.pane.as_str(), nudge.grow, (nudge.amount * 600.0).round()), ("b", false, 100.0));
        assert_eq!(
            tab.regions(&|pane| pane != "a").iter().map(|region| region.panes()).collect::<Vec<_>>(),
            [["b", "c"]]
        );
    }
}
