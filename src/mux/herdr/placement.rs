//! Opens Herdr panes and keeps them evenly tiled.

use std::collections::HashMap;

use itertools::Itertools;

use super::client::{HerdrPane, as_argument};
use super::identity::{PaneIdentity, record_of};
use super::receipt::create_pane;
use super::{Herdr, OwnPane};
use crate::model::error::{Code, Result};
use crate::model::pane::{LaunchMode, Layout, Pane};
use crate::mux::tiling::{Direction, MIN_COLUMNS, MIN_ROWS};
use crate::mux::{PaneGroup, PaneRequest, PaneSlot, pane_gone};

/// A border takes three columns and two rows.
const LEAST_OUTER_SIZE: (u16, u16) = (MIN_COLUMNS + 3, MIN_ROWS + 2);
/// The pane that we mean to split may close at any moment, so a move gets a second try.
const MOVE_TRIES: usize = 2;

impl Herdr {
    /// Starts the request's command with no shell. `None` if Herdr's socket cannot be used for that.
    pub(super) fn open_directly(
        &mut self,
        group: &PaneGroup,
        request: &PaneRequest,
        workspace: &str,
        record: &dyn Fn(&Pane),
    ) -> Result<Option<Pane>> {
        if group.launch != LaunchMode::Direct {
            return Ok(None);
        }
        let label = group.tab_label(request.standby);
        let Some(id) = self.client.start_in_new_tab(workspace, &label, request)? else {
            return Ok(None);
        };
        let opened = self.client.pane(&id)?.ok_or_else(pane_gone)?;
        let pane = record_of(&self.client, &opened);
        record(&pane);
        self.place(
            group,
            &pane,
            &opened,
            request.standby,
            request.room.as_ref(),
        )?;
        Ok(Some(pane))
    }

    /// Opens a shell, and types the request's command into it.
    pub(super) fn open_through_shell(
        &mut self,
        group: &PaneGroup,
        request: &PaneRequest,
        workspace: &str,
        record: &dyn Fn(&Pane),
    ) -> Result<Pane> {
        let opened = self.create_shell(group, request, workspace)?;
        let pane = record_of(&self.client, &opened);
        record(&pane);
        self.remember(&pane, request.standby);
        self.shell_panes.insert(pane.identity.clone());
        self.type_launch_line(&pane.id, request)?;
        self.client.rename(&pane.id, &request.pane_label())?;
        if request.room.is_none() {
            self.even_out(&opened, request.standby);
        }
        Ok(pane)
    }

    fn create_shell(
        &mut self,
        group: &PaneGroup,
        request: &PaneRequest,
        workspace: &str,
    ) -> Result<HerdrPane> {
        let cwd = request.cwd.to_string_lossy();
        let common = ["--cwd", &cwd, "--no-focus"];
        let slot = match &request.room {
            Some(given) => Some(given.clone()),
            None => self.find_slot(group, workspace, request.standby)?,
        };
        if let Some(slot) = slot {
            let mut split = vec!["pane", "split", &slot.pane];
            split.extend(["--direction", towards(slot.split)]);
            split.extend(common);
            match create_pane(&self.client, &split, &request.receipt) {
                // The pane that we meant to split has just closed.
                Err(error) if error.code == Code::WrongState => {}
                other => return other,
            }
        }
        let label = as_argument(&group.tab_label(request.standby));
        let mut create = vec!["tab", "create", "--workspace", workspace, "--label", &label];
        create.extend(common);
        create_pane(&self.client, &create, &request.receipt)
    }

    /// Counts `pane` as one of ours from now on.
    pub(super) fn remember(&mut self, pane: &Pane, standby: bool) {
        let identity = PaneIdentity::parse(&pane.identity);
        self.own_panes
            .insert(pane.id.clone(), OwnPane { identity, standby });
    }

    /// Moves a pane into the `given` slot, or else in among the others of its kind. If it fits nowhere, it gets
    /// a tab of its own. `found` is what Herdr says of the pane now.
    pub(super) fn place(
        &mut self,
        group: &PaneGroup,
        pane: &Pane,
        found: &HerdrPane,
        standby: bool,
        given: Option<&PaneSlot>,
    ) -> Result<()> {
        // It is forgotten for now, so that it is not chosen as its own neighbour.
        let was_standby = self.own_panes.remove(&pane.id).is_some();
        if given.is_some_and(|slot| self.move_into(found, slot)) {
            self.remember(pane, standby);
            return Ok(());
        }
        let has_moved = self.move_to_best_slot(group, found, standby)?;
        self.remember(pane, standby);
        if has_moved {
            self.even_out(found, standby);
        } else if was_standby {
            self.client.move_to_new_tab(&found.pane_id, &group.label)?;
        }
        Ok(())
    }

    /// Returns whether the pane moved.
    fn move_to_best_slot(
        &mut self,
        group: &PaneGroup,
        pane: &HerdrPane,
        standby: bool,
    ) -> Result<bool> {
        for _ in 0..MOVE_TRIES {
            let Some(slot) = self.find_slot(group, &pane.workspace_id, standby)? else {
                break;
            };
            if self.move_into(pane, &slot) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Returns whether the pane moved.
    fn move_into(&self, pane: &HerdrPane, slot: &PaneSlot) -> bool {
        self.client
            .move_beside(&pane.pane_id, &slot.tab, &slot.pane, towards(slot.split))
            .unwrap_or(false)
    }

    /// Lists our standby panes or our working ones, tab by tab, and forgets those that have closed.
    fn list_own_panes(&mut self, workspace: &str, standby: bool) -> Result<Vec<HerdrPane>> {
        if self.own_panes.is_empty() {
            return Ok(Vec::new());
        }
        let mut still_open = HashMap::new();
        let mut wanted = Vec::new();
        for found in self.client.panes(workspace)? {
            let Some(mut own) = self.own_panes.get(&found.pane_id).cloned() else {
                continue;
            };
            if !own.identity.matches(&self.client, &found)? {
                continue;
            }
            // After a live upgrade, this saves asking for the pane's process each time.
            own.identity.terminal_id.clone_from(&found.terminal_id);
            if own.standby == standby {
                wanted.push(found.clone());
            }
            still_open.insert(found.pane_id, own);
        }
        self.own_panes = still_open;
        Ok(wanted)
    }

    /// Finds a place for one more pane in a tab that is open already.
    fn find_slot(
        &mut self,
        group: &PaneGroup,
        workspace: &str,
        standby: bool,
    ) -> Result<Option<PaneSlot>> {
        let ours = self.list_own_panes(workspace, standby)?;
        // With the split layout, the first working pane goes beside the caller.
        if group.layout == Layout::Split
            && !standby
            && let Some(caller) = self.caller_pane()?
            && ours.iter().all(|pane| pane.tab_id != caller.tab_id)
            && let Some(slot) = self.slot_among(&[caller])
        {
            return Ok(Some(slot));
        }
        let mut tabs = ours.chunk_by(|a, b| a.tab_id == b.tab_id);
        Ok(tabs.find_map(|panes| self.slot_among(panes)))
    }

    /// Finds a place for one more among these panes, which are all in one tab.
    pub(super) fn slot_among(&self, panes: &[HerdrPane]) -> Option<PaneSlot> {
        let layout = self.client.layout(&panes.first()?.pane_id).ok()?;
        if layout.zoomed {
            return None;
        }
        let tree = layout.tree()?;
        let regions = tree.regions(&|id| panes.iter().any(|pane| pane.pane_id == id));
        let (pane, split) = regions
            .into_iter()
            .find_map(|region| region.best_split(LEAST_OUTER_SIZE))?;
        Some(PaneSlot {
            tab: layout.tab_id,
            pane: pane.to_owned(),
            split,
            closes_pane: false,
        })
    }

    /// Evens out each tab that has working panes of ours.
    pub(super) fn even_out_all(&mut self) -> Result<()> {
        let workspace = self.workspace()?;
        let working = self.list_own_panes(&workspace, false)?;
        for pane in working.iter().unique_by(|pane| &pane.tab_id) {
            self.even_out(pane, false);
        }
        Ok(())
    }

    /// Gives our panes in the tab of `around` equal shares. It never fails: uneven panes are no reason to fail a task.
    fn even_out(&mut self, around: &HerdrPane, standby: bool) {
        let Ok(layout) = self.client.layout(&around.pane_id) else {
            return;
        };
        let Some(tree) = layout.tree() else { return };
        let Ok(ours) = self.list_own_panes(&around.workspace_id, standby) else {
            return;
        };
        for region in tree.regions(&|id| ours.iter().any(|pane| pane.pane_id == id)) {
            for step in region.moves_to_even_out(LEAST_OUTER_SIZE) {
                let direction = if step.forwards {
                    towards(step.direction)
                } else {
                    away_from(step.direction)
                };
                let _ = self.client.resize(&step.pane, direction, step.amount);
            }
        }
    }
}

/// Herdr's word for `direction`.
fn towards(direction: Direction) -> &'static str {
    match direction {
        Direction::Right => "right",
        Direction::Down => "down",
    }
}

/// Herdr's word for the opposite of `direction`.
fn away_from(direction: Direction) -> &'static str {
    match direction {
        Direction::Right => "left",
        Direction::Down => "up",
    }
}
