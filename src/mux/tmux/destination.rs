//! Decides where in a tmux session the next pane goes. It calls nothing.

use itertools::Itertools;

use crate::mux::PaneSlot;
use crate::mux::tiling::{Direction, MIN_COLUMNS, MIN_ROWS};

/// What [`slot_in`] needs to know of a pane. A pane in a zoomed window has no width to offer.
pub const SLOT_FIELDS: &str =
    "#{window_id} #{?window_zoomed_flag,zoomed,#{pane_width}} #{pane_height}";

const DOWN_FIRST: [Direction; 2] = [Direction::Down, Direction::Right];
const RIGHT_FIRST: [Direction; 2] = [Direction::Right, Direction::Down];

/// One pane of the session. Sizes are columns and rows.
pub struct ListedPane {
    pub id: String,
    pub window: String,
    pub size: (u16, u16),
    pub window_size: (u16, u16),
    /// Whether it is a standby, or `None` if it is not ours.
    pub standby: Option<bool>,
}

/// Where a pane goes.
pub enum PaneDestination {
    Split(PaneSplit),
    NewWindow { session: String },
    NewSession,
}

/// A split of an open pane, whose new half is for ours.
#[derive(Debug, PartialEq)]
pub struct PaneSplit {
    pub pane: String,
    pub direction: Direction,
    pub then: AfterSplit,
}

/// What is done to the layout once the new pane is in.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum AfterSplit {
    /// The window holds only our panes, so all of it is tiled.
    TileWindow,
    /// The window has the user's panes too, so only the new pane's column is evened out.
    EvenOutColumn,
    Nothing,
    /// The pane that was split is closed at once, which leaves the new one all of its space.
    CloseOldPane,
}

impl PaneDestination {
    pub fn after_split(&self) -> AfterSplit {
        match self {
            Self::Split(split) => split.then,
            Self::NewWindow { .. } | Self::NewSession => AfterSplit::TileWindow,
        }
    }
}

impl PaneSplit {
    /// The flags for `split-window` and `join-pane`.
    pub fn flags(&self) -> &'static str {
        // A closing pane leaves its space to the one before it, so its successor goes before it.
        match (self.direction, self.then) {
            (Direction::Down, AfterSplit::CloseOldPane) => "-bv",
            (Direction::Right, AfterSplit::CloseOldPane) => "-bh",
            (Direction::Down, _) => "-v",
            (Direction::Right, _) => "-h",
        }
    }
}

/// Chooses a pane to split, in the first window that can take one more standby or one more working pane.
/// `caller` is the id of a pane of the user's that may be split too.
pub fn choose_split(
    panes: &[ListedPane],
    standby: bool,
    caller: Option<&str>,
) -> Option<PaneSplit> {
    panes
        .chunk_by(|a, b| a.window == b.window)
        .find_map(|window| split_in_window(window, standby, caller))
}

fn split_in_window(
    window: &[ListedPane],
    standby: bool,
    caller: Option<&str>,
) -> Option<PaneSplit> {
    let is_same_kind = |pane: &ListedPane| pane.standby == Some(standby);
    let largest = window
        .iter()
        .filter(|pane| is_same_kind(pane))
        .max_by_key(|pane| u32::from(pane.size.0) * u32::from(pane.size.1));
    let Some(largest) = largest else {
        let caller = window.iter().find(|pane| Some(&*pane.id) == caller)?;
        return halve(caller, RIGHT_FIRST);
    };
    if !window.iter().all(is_same_kind) {
        return halve(largest, DOWN_FIRST);
    }
    if !tiles_fit(window.len() + 1, largest.window_size) {
        return None;
    }
    Some(PaneSplit {
        pane: largest.id.clone(),
        direction: Direction::Down,
        then: AfterSplit::TileWindow,
    })
}

/// Splits a pane in a window that we share with the user.
fn halve(pane: &ListedPane, choices: [Direction; 2]) -> Option<PaneSplit> {
    let direction = first_usable_split(pane.size, choices)?;
    let then = match direction {
        Direction::Down => AfterSplit::EvenOutColumn,
        Direction::Right => AfterSplit::Nothing,
    };
    Some(PaneSplit {
        pane: pane.id.clone(),
        direction,
        then,
    })
}

/// The slot in which a new pane can replace this one, whose [`SLOT_FIELDS`] are `fields`.
pub fn slot_in(pane_id: &str, fields: &str) -> Option<PaneSlot> {
    let (window, width, height) = fields.split(' ').collect_tuple()?;
    let size = (width.parse().ok()?, height.parse().ok()?);
    Some(PaneSlot {
        tab: window.to_owned(),
        pane: pane_id.to_owned(),
        split: first_usable_split(size, DOWN_FIRST)?,
        closes_pane: true,
    })
}

/// The first of these splits that leaves both halves large enough.
fn first_usable_split((width, height): (u16, u16), choices: [Direction; 2]) -> Option<Direction> {
    choices.into_iter().find(|split| match split {
        Direction::Right => width > 2 * MIN_COLUMNS && height >= MIN_ROWS,
        Direction::Down => width >= MIN_COLUMNS && height > 2 * MIN_ROWS,
    })
}

/// Whether `count` panes are large enough in tmux's `tiled` layout, which adds a row, then a column, until
/// its grid holds them all.
fn tiles_fit(count: usize, (width, height): (u16, u16)) -> bool {
    let mut rows: u16 = 1;
    let mut columns: u16 = 1;
    while usize::from(rows * columns) < count {
        if rows == columns {
            rows += 1;
        } else {
            columns += 1;
        }
    }
    // Each pane loses a line to its border, and the top row one more to the names.
    (width + 1) / columns > MIN_COLUMNS && (height + 1) / rows > MIN_ROWS + 1
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pane(id: &str, window: &str, standby: Option<bool>) -> ListedPane {
        ListedPane {
            id: id.into(),
            window: window.into(),
            size: (100, 30),
            window_size: (100, 30),
            standby,
        }
    }

    #[test]
    fn of_the_users_panes_only_the_caller_is_ever_split() {
        let panes = [pane("%0", "@0", None), pane("%1", "@1", None)];
        assert_eq!(choose_split(&panes, false, None), None);
        let split = choose_split(&panes, false, Some("%1")).unwrap();
        assert_eq!(split.pane, "%1");
        assert_eq!(split.flags(), "-h");
    }

    #[test]
    fn standbys_and_working_panes_keep_to_their_own_windows() {
        let panes = [pane("%1", "@1", Some(false)), pane("%2", "@2", Some(true))];
        assert_eq!(choose_split(&panes, false, None).unwrap().pane, "%1");
        assert_eq!(choose_split(&panes, true, None).unwrap().pane, "%2");
    }

    #[test]
    fn a_window_is_full_when_one_more_tile_would_be_too_small() {
        assert!(tiles_fit(4, (100, 30)));
        assert!(!tiles_fit(5, (100, 30)));
    }

    #[test]
    fn a_zoomed_pane_offers_no_slot() {
        assert!(slot_in("%1", "@1 100 30").is_some());
        assert!(slot_in("%1", "@1 zoomed 30").is_none());
    }
}
