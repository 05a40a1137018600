//! Opens Herdr panes and keeps them evenly tiled.

use super::Herdr;
use super::client::{HerdrPane, as_argument};
use super::layout::TabLayout;
use super::receipt::create_pane;
use crate::model::error::{Code, Result};
use crate::model::pane::{LaunchMode, Layout, Pane};
use crate::mux::tiling::{Direction, MIN_COLUMNS, MIN_ROWS};
use crate::mux::{PaneGroup, PaneRequest, PaneSlot, pane_gone};

/// A border takes three columns and two rows.
const LEAST_OUTER_SIZE: (u16, u16) = (MIN_COLUMNS + 3, MIN_ROWS + 2);

impl Herdr {
    pub(super) fn open_pane(
        &mut self,
        site: &PaneGroup,
        request: &PaneRequest,
        record: &dyn Fn(&Pane),
    ) -> Result<HerdrPane> {
        let workspace = self.workspace()?;
        if site.launch == LaunchMode::Direct
            && let Some(id) = self.client.start_in_new_tab(
                &workspace,
                &site.tab_label(request.standby),
                request,
            )?
        {
            let pane = self.client.pane(&id)?.ok_or_else(pane_gone)?;
            record(&self.handle(pane.clone()));
            self.place(site, &pane, request.standby, request.room.clone())?;
            return Ok(pane);
        }
        let pane = self.open_shell(site, request, &workspace)?;
        record(&self.handle(pane.clone()));
        self.standby_by_terminal
            .insert(pane.terminal_id.clone(), request.standby);
        self.typed_into.insert(pane.terminal_id.clone());
        self.type_launch_line(&pane.pane_id, request)?;
        self.client.rename(&pane.pane_id, &request.pane_label())?;
        if request.room.is_none() {
            self.even_out(&pane);
        }
        Ok(pane)
    }

    fn open_shell(
        &mut self,
        site: &PaneGroup,
        request: &PaneRequest,
        workspace: &str,
    ) -> Result<HerdrPane> {
        let cwd = request.cwd.to_string_lossy();
        let room = match request.room.clone() {
            None => self.find_room(site, workspace, request.standby)?,
            given => given,
        };
        if let Some(room) = room {
            let split = [
                "pane",
                "split",
                &room.pane,
                "--direction",
                word(room.split, true),
                "--cwd",
                &cwd,
                "--no-focus",
            ];
            match create_pane(&self.client, &split, &request.receipt) {
                // The pane that we meant to split has just closed.
                Err(error) if error.code == Code::WrongState => {}
                other => return other,
            }
        }
        let label = as_argument(&site.tab_label(request.standby));
        let create = [
            "tab",
            "create",
            "--workspace",
            workspace,
            "--cwd",
            &cwd,
            "--label",
            &label,
            "--no-focus",
        ];
        create_pane(&self.client, &create, &request.receipt)
    }

    /// Moves a pane in among the others of its kind. Where there is no room, it gets a tab of its own.
    pub(super) fn place(
        &mut self,
        site: &PaneGroup,
        pane: &HerdrPane,
        standby: bool,
        given: Option<PaneSlot>,
    ) -> Result<()> {
        let was_standby = self.standby_by_terminal.remove(&pane.terminal_id).is_some();
        let is_in_given = given.is_some_and(|room| self.move_into(pane, &room));
        let is_placed = is_in_given || self.move_to_best(site, pane, standby)?;
        self.standby_by_terminal
            .insert(pane.terminal_id.clone(), standby);
        match is_placed {
            true if !is_in_given => self.even_out(pane),
            false if was_standby => self.client.move_to_new_tab(&pane.pane_id, &site.label)?,
            _ => {}
        }
        Ok(())
    }

    fn move_to_best(&mut self, site: &PaneGroup, pane: &HerdrPane, standby: bool) -> Result<bool> {
        // A second try, since the pane that we meant to split may close at any moment.
        for _ in 0..2 {
            let Some(room) = self.find_room(site, &pane.workspace_id, standby)? else {
                break;
            };
            if self.move_into(pane, &room) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn move_into(&self, pane: &HerdrPane, room: &PaneSlot) -> bool {
        self.client
            .move_beside(&pane.pane_id, &room.tab, &room.pane, word(room.split, true))
            .unwrap_or(false)
    }

    fn our_panes(&mut self, workspace: &str, standby: bool) -> Result<Vec<HerdrPane>> {
        if self.standby_by_terminal.is_empty() {
            return Ok(Vec::new());
        }
        let mut panes = self.client.panes(workspace)?;
        self.standby_by_terminal
            .retain(|terminal, _| panes.iter().any(|pane| pane.terminal_id == *terminal));
        panes.retain(|pane| self.standby_by_terminal.get(&pane.terminal_id) == Some(&standby));
        Ok(panes)
    }

    fn find_room(
        &mut self,
        site: &PaneGroup,
        workspace: &str,
        standby: bool,
    ) -> Result<Option<PaneSlot>> {
        let ours = self.our_panes(workspace, standby)?;
        if site.layout == Layout::Split
            && !standby
            && let Some(caller) = self.caller_pane()?
            && ours.iter().all(|pane| pane.tab_id != caller.tab_id)
            && let Some(room) = self.room_among(&[&caller])
        {
            return Ok(Some(room));
        }
        let mut tabs: Vec<&str> = ours.iter().map(|pane| pane.tab_id.as_str()).collect();
        tabs.dedup();
        Ok(tabs.into_iter().find_map(|tab| {
            self.room_among(
                &ours
                    .iter()
                    .filter(|pane| pane.tab_id == tab)
                    .collect::<Vec<_>>(),
            )
        }))
    }

    /// PaneSlot for one more among these panes of one tab.
    pub(super) fn room_among(&self, panes: &[&HerdrPane]) -> Option<PaneSlot> {
        let layout = self
            .layout_around(panes.first()?)
            .filter(|layout| !layout.zoomed)?;
        let tree = layout.tree()?;
        let regions = tree.regions(&|id| panes.iter().any(|pane| pane.pane_id == id));
        let (pane, split) = regions
            .into_iter()
            .find_map(|region| region.best_split(LEAST_OUTER_SIZE))?;
        Some(PaneSlot {
            tab: layout.tab_id.clone(),
            pane: pane.to_owned(),
            split,
            closes_pane: false,
        })
    }

    fn layout_around(&self, pane: &HerdrPane) -> Option<TabLayout> {
        self.client.layout(&pane.pane_id).ok()
    }

    pub(super) fn even_out_all(&mut self) -> Result<()> {
        let mut one_for_each_tab = self.our_panes(&self.workspace()?, false)?;
        one_for_each_tab.dedup_by(|a, b| a.tab_id == b.tab_id);
        one_for_each_tab.iter().for_each(|pane| self.even_out(pane));
        Ok(())
    }

    /// Best effort: uneven panes are no reason to fail a task.
    fn even_out(&mut self, around: &HerdrPane) {
        let Some(tree) = self.layout_around(around).and_then(|layout| layout.tree()) else {
            return;
        };
        let standby = self.standby_by_terminal.get(&around.terminal_id) == Some(&true);
        let ours = self
            .our_panes(&around.workspace_id, standby)
            .unwrap_or_default();
        let regions = tree.regions(&|id| ours.iter().any(|pane| pane.pane_id == id));
        for nudge in regions
            .into_iter()
            .flat_map(|region| region.evening_out(LEAST_OUTER_SIZE))
        {
            let _ =
                self.client
                    .resize(&nudge.pane, word(nudge.direction, nudge.grow), nudge.amount);
        }
    }
}

fn word(direction: Direction, forwards: bool) -> &'static str {
    match (direction, forwards) {
        (Direction::Right, true) => "right",
        (Direction::Right, false) => "left",
        (Direction::Down, true) => "down",
        (Direction::Down, false) => "up",
    }
}
