//! Opens tmux panes, sets their options and keeps them evenly tiled.

use itertools::Itertools;

use super::client::{literal, reply_format};
use super::destination::{AfterSplit, ListedPane, PaneDestination, PaneSplit, choose_split};
use super::{IDENTITY, Tmux, own_session};
use crate::model::error::{Code, Result};
use crate::model::pane::{Layout, Pane};
use crate::mux::{PaneGroup, PaneRequest, PaneSlot, refused, unavailable};

/// Agents set the pane's own title, so its name is kept in an option.
const NAME_OPTION: &str = "@herdr_subagents_name";
/// Panes, windows and the server itself may vanish between our look and our call, so a refusal is not final.
const OPEN_TRIES: usize = 3;
/// A format that is true while no session has a client.
const NOBODY_IS_ATTACHED: &str = "#{==:#{S:#{?session_attached,1,}},}";

impl Tmux {
    pub(super) fn open_pane(&mut self, group: &PaneGroup, request: &PaneRequest) -> Result<Pane> {
        let mut slot = request.room.clone();
        let mut tries = 0;
        loop {
            tries += 1;
            let refusal = match self.try_to_open(group, request, slot.take()) {
                Err(error) if error.code == Code::WrongState => error,
                other => return other,
            };
            if tries == OPEN_TRIES {
                return Err(unavailable("tmux", refusal));
            }
        }
    }

    fn try_to_open(
        &mut self,
        group: &PaneGroup,
        request: &PaneRequest,
        slot: Option<PaneSlot>,
    ) -> Result<Pane> {
        let destination = self.destination(group, request.standby, slot)?;
        let label = literal(&group.tab_label(request.standby));
        let cwd = literal(&request.cwd.to_string_lossy());
        let format = reply_format(&format!("#{{pane_id}} {IDENTITY} #{{socket_path}}"));
        let mut arguments = vec!["-d", "-c", &cwd, "-P", "-F", &format];
        arguments.extend(request.argv.iter().map(String::as_str));

        let replies = match &destination {
            PaneDestination::Split(split) => self.run_split("split-window", split, &arguments)?,
            PaneDestination::NewWindow { session } => {
                let mut command = vec!["new-window", "-t", session, "-n", &label];
                command.extend(arguments);
                self.client.query(&[&command])?
            }
            PaneDestination::NewSession => self.create_session(group, &label, &arguments)?,
        };
        let fields = replies
            .first()
            .and_then(|reply| reply.splitn(3, ' ').collect_tuple());
        let Some((id, identity, socket)) = fields else {
            return Err(refused("tmux", "its reply names no pane"));
        };
        let pane = self.record_of(id, identity, socket);
        self.remember(&pane, request.standby);
        self.configure(&pane, &request.pane_label(), destination.after_split());
        Ok(pane)
    }

    /// Makes the run's detached session, and keeps the user's settings from ending it for having no client.
    fn create_session(
        &self,
        group: &PaneGroup,
        label: &str,
        arguments: &[&str],
    ) -> Result<Vec<String>> {
        let name = own_session(&group.short_id);
        let target = self.session_target(group);
        let mut create = vec!["new-session", "-s", &name, "-n", label];
        create.extend(["-x", "200", "-y", "50"]);
        create.extend(arguments);
        let keep_session = ["set-option", "-t", &target, "destroy-unattached", "off"];
        // This option is the whole server's. If it is on and nobody is attached, the server runs only for us.
        let stay_up = "set-option -s exit-unattached off";
        let keep_server = ["if-shell", "-F", NOBODY_IS_ATTACHED, stay_up];
        // It takes one call, because tmux applies both settings as soon as our client leaves.
        self.client.query(&[&create, &keep_session, &keep_server])
    }

    /// Runs `split-window` or `join-pane` with these further arguments, and returns its replies.
    fn run_split(&self, verb: &str, split: &PaneSplit, arguments: &[&str]) -> Result<Vec<String>> {
        let old = split.pane.as_str();
        let mut command = vec![verb, split.flags(), "-t", old];
        command.extend(arguments);
        if split.then != AfterSplit::CloseOldPane {
            return self.client.query(&[&command]);
        }
        // The old pane may close by itself while a hook of the user's runs, which must not look like a failed split.
        let is_open = format!("#{{==:#{{pane_id}},{old}}}");
        let close = format!("kill-pane -t {old}");
        let close_if_open = ["if-shell", "-F", "-t", old, &is_open, &close];
        self.client.query(&[&command, &close_if_open])
    }

    /// Moves a standby pane in among the working ones, or into a new window if it fits nowhere.
    pub(super) fn move_among_working(
        &mut self,
        group: &PaneGroup,
        pane: &Pane,
        title: &str,
        slot: Option<PaneSlot>,
    ) -> Result<()> {
        let after_split = match self.join(group, pane, slot)? {
            Some(after_split) => after_split,
            None => {
                let session = self.session_target(group);
                self.client.run(&[
                    &["break-pane", "-d", "-s", &pane.id, "-t", &session],
                    &[
                        "rename-window",
                        "-t",
                        &pane.id,
                        "--",
                        &literal(&group.label),
                    ],
                ])?;
                AfterSplit::TileWindow
            }
        };
        self.remember(pane, false);
        self.configure(pane, title, after_split);
        Ok(())
    }

    /// Moves a pane beside a working one. `None` if it is still where it was.
    fn join(
        &self,
        group: &PaneGroup,
        pane: &Pane,
        slot: Option<PaneSlot>,
    ) -> Result<Option<AfterSplit>> {
        // There is a second try, since the pane that we mean to split may close at any moment.
        for slot in [slot, None] {
            let PaneDestination::Split(split) = self.destination(group, false, slot)? else {
                break;
            };
            let joined = self.run_split("join-pane", &split, &["-d", "-s", &pane.id]);
            if joined.is_ok() {
                return Ok(Some(split.then));
            }
        }
        Ok(None)
    }

    /// Tiles each window that holds only our panes.
    pub(super) fn tile_own_windows(&self, group: &PaneGroup) -> Result<()> {
        let panes = self.list_panes(group)?.unwrap_or_default();
        for window in panes.chunk_by(|a, b| a.window == b.window) {
            if window.iter().all(|pane| pane.standby.is_some()) {
                let tile = ["select-layout", "-t", &window[0].id, "tiled"];
                self.client.run(&[&tile])?;
            }
        }
        Ok(())
    }

    /// Names and tiles a pane, and turns off for it the user's settings that would get in a task's way.
    /// It never fails: a pane's looks are no reason to fail a task.
    fn configure(&self, pane: &Pane, name: &str, after_split: AfterSplit) {
        let id = pane.id.as_str();
        let title = literal(name);
        let border = format!(" #{{{NAME_OPTION}}} ");
        let set_for_pane = |option, value| vec!["set-option", "-p", "-t", id, option, value];
        let set_for_window = |option, value| vec!["set-option", "-w", "-t", id, option, value];

        let mut commands = vec![
            // The pane must close when its wrapper exits, and its program must not rename the window.
            set_for_pane("remain-on-exit", "off"),
            set_for_pane("allow-rename", "off"),
            set_for_pane(NAME_OPTION, &title),
            vec!["select-pane", "-t", id, "-T", &title],
        ];
        match after_split {
            AfterSplit::TileWindow => commands.extend([
                // What is typed to one agent must not reach the others.
                set_for_window("synchronize-panes", "off"),
                set_for_window("pane-border-status", "top"),
                set_for_window("pane-border-format", &border),
                vec!["select-layout", "-t", id, "tiled"],
            ]),
            AfterSplit::EvenOutColumn => commands.push(vec!["select-layout", "-E", "-t", id]),
            AfterSplit::Nothing | AfterSplit::CloseOldPane => {}
        }
        let commands: Vec<&[&str]> = commands.iter().map(Vec::as_slice).collect();
        let _ = self.client.run(&commands);
    }

    fn destination(
        &self,
        group: &PaneGroup,
        standby: bool,
        slot: Option<PaneSlot>,
    ) -> Result<PaneDestination> {
        if let Some(slot) = slot {
            return Ok(PaneDestination::Split(PaneSplit {
                pane: slot.pane,
                direction: slot.split,
                then: AfterSplit::CloseOldPane,
            }));
        }
        let Some(panes) = self.list_panes(group)? else {
            return Ok(PaneDestination::NewSession);
        };
        let caller = if group.layout == Layout::Split && !standby {
            std::env::var("TMUX_PANE").ok()
        } else {
            None
        };
        Ok(match choose_split(&panes, standby, caller.as_deref()) {
            Some(split) => PaneDestination::Split(split),
            None => PaneDestination::NewWindow {
                session: self.session_target(group),
            },
        })
    }

    /// The session to work in, as an argument for `-t`: the caller's, or else the run's own.
    fn session_target(&self, group: &PaneGroup) -> String {
        if self.client.socket.is_some()
            && let Ok(variable) = std::env::var("TMUX")
            && let Some(number) = variable.rsplit(',').next()
        {
            return format!("${number}:");
        }
        format!("={}:", own_session(&group.short_id))
    }

    /// The panes of that session, except in zoomed windows, which are left alone. `None` if it has yet to be made.
    fn list_panes(&self, group: &PaneGroup) -> Result<Option<Vec<ListedPane>>> {
        let format = reply_format(&format!(
            "#{{pane_id}} {IDENTITY} #{{?window_zoomed_flag,zoomed,#{{window_id}}}} \
             #{{pane_width}} #{{pane_height}} #{{window_width}} #{{window_height}}"
        ));
        let session = self.session_target(group);
        let command = ["list-panes", "-s", "-t", &session, "-F", &format];
        let lines = match self.client.query(&[&command]) {
            Ok(lines) => lines,
            Err(error) if error.code == Code::WrongState && self.client.socket.is_none() => {
                return Ok(None);
            }
            Err(error) => return Err(error),
        };
        let panes = lines.iter().filter_map(|line| self.parse_listed(line));
        Ok(Some(panes.collect()))
    }

    fn parse_listed(&self, line: &str) -> Option<ListedPane> {
        let (id, identity, window, width, height, window_width, window_height) =
            line.split(' ').collect_tuple()?;
        if window == "zoomed" {
            return None;
        }
        let key = (id.to_owned(), identity.to_owned());
        Some(ListedPane {
            id: id.to_owned(),
            window: window.to_owned(),
            size: (width.parse().ok()?, height.parse().ok()?),
            window_size: (window_width.parse().ok()?, window_height.parse().ok()?),
            standby: self.standby_by_pane.get(&key).copied(),
        })
    }
}
