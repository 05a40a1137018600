//! Workspaces, tabs and panes, and where the focus is.

use std::collections::BTreeMap;
use std::{fs, io};

use serde::{Deserialize, Serialize};

use crate::agent::Reports;
use crate::failure::Failure;
use crate::launch::Launch;
use crate::layout::{AREA, Tree};
use crate::paths;
use crate::terminal::Terminal;

/// The rows and columns of a pane that has its tab to itself: no border, one column for the scrollbar.
pub const FULL_SIZE: (u16, u16) = (AREA.height, AREA.width - 1);

#[derive(Default, Serialize, Deserialize)]
pub struct Session {
    pub workspaces: Vec<Workspace>,
    pub tabs: Vec<Tab>,
    pub panes: BTreeMap<String, Pane>,
    pub active_workspace: Option<String>,
    pub workspaces_opened: usize,
    #[serde(skip)]
    pub terminals: BTreeMap<String, Terminal>,
    #[serde(skip)]
    pub state_changes: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Workspace {
    pub id: String,
    pub label: String,
    pub active_tab: String,
    pub tabs_opened: usize,
    pub panes_opened: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Tab {
    pub id: String,
    pub number: usize,
    pub label: Option<String>,
    pub tree: Tree,
    pub focused_pane: String,
    pub previous_pane: Option<String>,
    pub zoomed: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Pane {
    pub label: Option<String>,
    pub cwd: String,
    #[serde(skip)]
    pub reports: Reports,
}

/// Tab and pane ids start with their workspace's: `w1:t2`, `w1:pA`.
pub fn workspace_of(id: &str) -> &str {
    id.split_once(':').map_or(id, |(workspace, _)| workspace)
}

/// Herdr counts with 32 digits and no zero, so the tenth pane is `pA`.
pub fn id_digits(number: usize) -> String {
    const DIGITS: &str = "123456789ABCDEFGHJKMNPQRSTVWXYZ0";
    match number.checked_sub(1) {
        Some(index) => id_digits(index / DIGITS.len()) + &DIGITS[index % DIGITS.len()..][..1],
        None => String::new(),
    }
}

impl Session {
    /// Saved panes come back under their ids and labels, as plain shells on new terminals.
    pub fn restore() -> io::Result<Self> {
        let Ok(saved) = fs::read(paths::saved_session()) else {
            return Ok(Self::default());
        };
        let mut session: Self = serde_json::from_slice(&saved)?;
        for tab in &session.tabs {
            for id in tab.tree.pane_ids() {
                let shell = Launch {
                    cwd: Some(session.panes[&id].cwd.clone()),
                    ..Launch::default()
                };
                let terminal = shell.start(&tab.id, &id)?;
                session.terminals.insert(id, terminal);
            }
        }
        session.settle();
        Ok(session)
    }

    /// Brings the terminals' sizes and the saved copy in line with the layout.
    pub fn settle(&mut self) {
        for tab in &self.tabs {
            for (id, rect) in tab.tree.pane_rects() {
                let rect = if tab.zoomed && tab.focused_pane == id {
                    AREA
                } else {
                    rect
                };
                let size = match tab.tree {
                    Tree::Pane(_) => FULL_SIZE,
                    Tree::Split { .. } => {
                        (rect.height.saturating_sub(2), rect.width.saturating_sub(3))
                    }
                };
                self.terminals
                    .get_mut(id)
                    .expect("every pane has a terminal")
                    .resize(size);
            }
        }
        // Renamed into place, because tests kill the server at any moment. Failure means HOME is gone.
        let draft = paths::saved_session().with_extension("tmp");
        let saved = serde_json::to_vec(self).expect("a session is plain data");
        fs::write(&draft, saved)
            .and_then(|()| fs::rename(&draft, paths::saved_session()))
            .ok();
    }

    /// The named workspace, or else the active one.
    pub fn workspace(&self, id: Option<&str>) -> Result<&Workspace, Failure> {
        let id = id.or(self.active_workspace.as_deref());
        let id = id.ok_or_else(|| Failure::new("workspace_not_found", "no active workspace"))?;
        self.workspaces
            .iter()
            .find(|each| each.id == id)
            .ok_or_else(|| Failure::not_found("workspace", id))
    }

    pub fn workspace_mut(&mut self, id: &str) -> &mut Workspace {
        self.workspaces
            .iter_mut()
            .find(|each| each.id == id)
            .expect("the workspace was looked up before")
    }

    pub fn tab(&self, id: &str) -> Result<&Tab, Failure> {
        self.tabs
            .iter()
            .find(|tab| tab.id == id)
            .ok_or_else(|| Failure::not_found("tab", id))
    }

    pub fn tab_mut(&mut self, id: &str) -> Result<&mut Tab, Failure> {
        self.tabs
            .iter_mut()
            .find(|tab| tab.id == id)
            .ok_or_else(|| Failure::not_found("tab", id))
    }

    /// The tabs of one workspace or of all, in display order.
    pub fn tabs_in(&self, workspace: Option<&str>) -> Vec<&Tab> {
        let chosen = self
            .workspaces
            .iter()
            .filter(|each| workspace.is_none_or(|id| id == each.id));
        chosen
            .flat_map(|each| {
                self.tabs
                    .iter()
                    .filter(|tab| workspace_of(&tab.id) == each.id)
            })
            .collect()
    }

    pub fn tab_of(&self, pane: &str) -> Result<&Tab, Failure> {
        self.tabs
            .iter()
            .find(|tab| tab.tree.contains(pane))
            .ok_or_else(|| Failure::not_found("pane", pane))
    }

    pub fn tab_of_mut(&mut self, pane: &str) -> Result<&mut Tab, Failure> {
        let tab = self.tabs.iter_mut().find(|tab| tab.tree.contains(pane));
        tab.ok_or_else(|| Failure::not_found("pane", pane))
    }

    pub fn pane_mut(&mut self, id: &str) -> Result<&mut Pane, Failure> {
        self.panes
            .get_mut(id)
            .ok_or_else(|| Failure::not_found("pane", id))
    }

    pub fn terminal(&self, pane: &str) -> Result<&Terminal, Failure> {
        self.terminals
            .get(pane)
            .ok_or_else(|| Failure::not_found("pane", pane))
    }

    pub fn focused_tab(&self) -> Option<&Tab> {
        self.tab(&self.workspace(None).ok()?.active_tab).ok()
    }

    pub fn focused_pane(&self) -> Option<&str> {
        self.focused_tab().map(|tab| tab.focused_pane.as_str())
    }

    pub fn focus_tab(&mut self, id: &str) -> Result<(), Failure> {
        for pane in self.tab(id)?.tree.pane_ids() {
            if let Some(agent) = &mut self.pane_mut(&pane)?.reports.agent {
                agent.finished_unseen = false;
            }
        }
        self.active_workspace = Some(workspace_of(id).to_owned());
        self.workspace_mut(workspace_of(id)).active_tab = id.to_owned();
        Ok(())
    }

    pub fn focus_pane(&mut self, id: &str) -> Result<(), Failure> {
        let tab = self.tab_of_mut(id)?;
        if tab.focused_pane != id {
            tab.previous_pane = Some(std::mem::replace(&mut tab.focused_pane, id.to_owned()));
        }
        let tab_id = tab.id.clone();
        self.focus_tab(&tab_id)
    }
}
