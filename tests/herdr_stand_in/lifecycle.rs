//! Opening and closing panes, and with them tabs and workspaces.

use std::io;

use crate::failure::Failure;
use crate::launch::Launch;
use crate::layout::Tree;
use crate::session::{Pane, Session, Tab, id_digits, workspace_of};

impl Session {
    /// Starts a pane that is meant for `tab`. The caller puts it there.
    pub fn start_pane(&mut self, tab: &str, mut launch: Launch) -> io::Result<String> {
        let neighbour = self
            .tab(tab)
            .ok()
            .or(self.focused_tab())
            .map(|tab| &self.panes[&tab.focused_pane]);
        launch.cwd = launch.cwd.or(neighbour.map(|pane| pane.cwd.clone()));
        let workspace = self.workspace_mut(workspace_of(tab));
        let id = format!(
            "{}:p{}",
            workspace.id,
            id_digits(workspace.panes_opened + 1)
        );
        let terminal = launch.start(tab, &id)?;
        workspace.panes_opened += 1;
        self.terminals.insert(id.clone(), terminal);
        self.panes.insert(
            id.clone(),
            Pane {
                cwd: launch.directory(),
                label: launch.label,
                ..Pane::default()
            },
        );
        Ok(id)
    }

    /// Returns the ids of the new tab and of its pane.
    pub fn start_tab(
        &mut self,
        workspace: &str,
        label: Option<&str>,
        launch: Launch,
    ) -> io::Result<(String, String)> {
        let tab = self.next_tab_id(workspace);
        // In Herdr a failed start uses up its tab number.
        let pane = self
            .start_pane(&tab, launch)
            .inspect_err(|_| self.workspace_mut(workspace).tabs_opened += 1)?;
        Ok((self.add_tab(label, &pane), pane))
    }

    /// Gives a pane that is in no tab one of its own.
    pub fn add_tab(&mut self, label: Option<&str>, pane: &str) -> String {
        let id = self.next_tab_id(workspace_of(pane));
        let workspace = self.workspace_mut(workspace_of(pane));
        workspace.tabs_opened += 1;
        let number = workspace.tabs_opened;
        self.tabs.push(Tab {
            id: id.clone(),
            number,
            label: label.map(String::from),
            tree: Tree::Pane(pane.to_owned()),
            focused_pane: pane.to_owned(),
            previous_pane: None,
            zoomed: false,
        });
        self.repair_focus();
        id
    }

    fn next_tab_id(&mut self, workspace: &str) -> String {
        format!(
            "{workspace}:t{}",
            id_digits(self.workspace_mut(workspace).tabs_opened + 1)
        )
    }

    /// Takes a pane out of its tab, and closes the tab if that empties it. The pane keeps running.
    pub fn detach_pane(&mut self, pane: &str) -> Result<(), Failure> {
        let tab = self.tab_of_mut(pane)?;
        let before = tab.tree.pane_ids();
        if before.len() == 1 {
            let id = tab.id.clone();
            self.remove_tab(&id);
            return Ok(());
        }
        tab.tree.remove(pane);
        tab.zoomed = false;
        if tab.focused_pane == pane {
            let next = before
                .iter()
                .skip_while(|id| *id != pane)
                .nth(1)
                .unwrap_or(&before[before.len() - 2]);
            tab.focused_pane = tab
                .previous_pane
                .take()
                .filter(|id| tab.tree.contains(id))
                .unwrap_or(next.clone());
        }
        Ok(())
    }

    fn remove_tab(&mut self, id: &str) {
        let siblings: Vec<_> = self
            .tabs_in(Some(workspace_of(id)))
            .iter()
            .map(|tab| tab.id.clone())
            .collect();
        let workspace = self.workspace_mut(workspace_of(id));
        if workspace.active_tab == id {
            let left = siblings.iter().take_while(|tab| *tab != id).last();
            workspace.active_tab = left.or(siblings.get(1)).cloned().unwrap_or_default();
        }
        self.tabs.retain(|tab| tab.id != id);
    }

    pub fn close_pane(&mut self, id: &str) -> Result<(), Failure> {
        self.detach_pane(id)?;
        self.panes.remove(id);
        self.terminals.remove(id);
        self.repair_focus();
        Ok(())
    }

    pub fn remove_exited_panes(&mut self) {
        let terminals = self.terminals.iter_mut();
        let exited: Vec<_> = terminals
            .filter_map(|(id, each)| each.leader.has_exited().then(|| id.clone()))
            .collect();
        for id in exited {
            self.close_pane(&id).expect("every terminal has a pane");
            self.settle();
        }
    }

    /// Drops workspaces that have no tab, and leaves something focused if anything is left.
    pub fn repair_focus(&mut self) {
        self.workspaces.retain_mut(|workspace| {
            let first = self
                .tabs
                .iter()
                .find(|tab| workspace_of(&tab.id) == workspace.id);
            if let Some(first) = first.filter(|_| workspace.active_tab.is_empty()) {
                workspace.active_tab = first.id.clone();
            }
            first.is_some()
        });
        if self.workspace(None).is_err() {
            self.active_workspace = self.workspaces.last().map(|workspace| workspace.id.clone());
        }
    }
}
