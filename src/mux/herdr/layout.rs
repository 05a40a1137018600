//! Herdr's account of a tab, rebuilt as a tree.

use serde::Deserialize;

use crate::mux::tiling::{Direction, Tile, TileContent, TileRect};

/// A tab's panes and splits, each in a flat list.
#[derive(Deserialize)]
pub struct TabLayout {
    pub tab_id: String,
    #[serde(default)]
    pub zoomed: bool,
    panes: Vec<PaneRect>,
    #[serde(default)]
    splits: Vec<SplitRect>,
}

#[derive(Deserialize)]
struct PaneRect {
    pane_id: String,
    rect: TileRect,
}

#[derive(Deserialize)]
struct SplitRect {
    /// `split_0_root`, `split_2_10`: it ends in the path from the root, `0` for a first half and `1` for a second.
    id: String,
    direction: Direction,
    ratio: f64,
    rect: TileRect,
}

impl TabLayout {
    /// `None` if the reply does not add up to a tree; the caller then leaves that tab alone.
    pub fn tree(&self) -> Option<Tile> {
        let mut panes = self.panes.iter();
        let tree = self.subtree("", &mut panes)?;
        let has_used_all = panes.next().is_none();
        has_used_all.then_some(tree)
    }

    /// Builds the part of the tree at `path`. Herdr lists panes in the order of the tree's leaves.
    fn subtree<'a>(
        &self,
        path: &str,
        panes: &mut impl Iterator<Item = &'a PaneRect>,
    ) -> Option<Tile> {
        let name = if path.is_empty() { "root" } else { path };
        let Some(split) = self
            .splits
            .iter()
            .find(|split| split.id.rsplit('_').next() == Some(name))
        else {
            return panes.next().map(|pane| Tile {
                rect: pane.rect,
                content: TileContent::Pane(pane.pane_id.clone()),
            });
        };
        let halves = Box::new([
            self.subtree(&format!("{path}0"), panes)?,
            self.subtree(&format!("{path}1"), panes)?,
        ]);
        Some(Tile {
            rect: split.rect,
            content: TileContent::Split {
                direction: split.direction,
                ratio: split.ratio,
                halves,
            },
        })
    }
}
