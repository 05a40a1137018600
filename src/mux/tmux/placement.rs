//! Opens tmux panes and keeps them evenly tiled.

use super::{IDENTITY, Tmux, literal};
use crate::model::error::{Code, Result};
use crate::model::pane::{Layout, Pane};
use crate::mux::tiling::{MIN_COLUMNS, MIN_ROWS};
use crate::mux::{PaneRequest, Site, refused, unavailable};

/// Agents set the pane's own title, so its name is kept in an option.
const NAME_OPTION: &str = "@herdr_subagents_name";

pub fn own_session(short_id: &str) -> String {
    format!("subagents-{short_id}")
}

struct Listed {
    id: String,
    window: String,
    size: (u16, u16),
    window_size: (u16, u16),
    standby: Option<bool>,
}

/// The pane whose room a new one will share.
struct Spot {
    pane: String,
    flag: &'static str,
    /// The window holds our panes only, so all of it may be tiled.
    own_window: bool,
}

impl Tmux {
    pub(super) fn open_pane(&mut self, site: &Site, request: &PaneRequest) -> Result<Pane> {
        // Panes, windows and the server itself may vanish between our look and our call.
        let mut tries_left = 3;
        loop {
            tries_left -= 1;
            match self.try_to_open(site, request) {
                Err(error) if error.code == Code::WrongState && tries_left > 0 => {}
                Err(error) if error.code == Code::WrongState => return Err(unavailable("tmux", error)),
                other => return other,
            }
        }
    }

    fn try_to_open(&mut self, site: &Site, request: &PaneRequest) -> Result<Pane> {
        let (session, panes) = self.survey(site)?;
        let spot = self.find_spot(site, &panes, request.standby);
        let (label, name) = (literal(&site.tab_label(request.standby)), own_session(&site.short_id));
        let mut command = match (&spot, &session) {
            (Some(spot), _) => vec!["split-window", spot.flag, "-t", &spot.pane],
            (None, Some(session)) => vec!["new-window", "-t", session, "-n", &label],
            (None, None) => vec!["new-session", "-s", &name, "-x", "200", "-y", "50", "-n", &label],
        };
        let (cwd, format) =
            (literal(&request.cwd.to_string_lossy()), format!("#{{pane_id}} {IDENTITY} #{{socket_path}}"));
        command.extend(["-d", "-c", &cwd, "-P", "-F", &format]);
        command.extend(request.argv.iter().map(String::as_str));
        let printed = self.run(&[&command])?;
        let [id, identity, socket] = printed.splitn(3, ' ').collect::<Vec<_>>()[..] else {
            return Err(refused("tmux", format_args!("unexpected reply: {printed}")));
        };
        let pane = self.handle(id, identity, socket);
        self.dress(&pane, &request.pane_label(), request.standby, spot.as_ref());
        Ok(pane)
    }

    pub(super) fn move_to_work(&mut self, site: &Site, pane: &Pane, title: &str) -> Result<()> {
        let (session, panes) = self.survey(site)?;
        let spot = self.find_spot(site, &panes, false);
        let spot = spot.filter(|spot| {
            self.run(&[&["join-pane", "-d", spot.flag, "-s", &pane.id, "-t", &spot.pane]]).is_ok()
        });
        if let (None, Some(session)) = (&spot, session) {
            self.run(&[
                &["break-pane", "-d", "-s", &pane.id, "-t", &session],
                &["rename-window", "-t", &pane.id, "--", &literal(&site.label)],
            ])?;
        }
        self.dress(pane, title, false, spot.as_ref());
        Ok(())
    }

    pub(super) fn tile_own_windows(&mut self, site: &Site) -> Result<()> {
        let (_, panes) = self.survey(site)?;
        let mut own_windows = panes
            .chunk_by(|a, b| a.window == b.window)
            .filter(|window| window.iter().all(|pane| pane.standby.is_some()));
        own_windows
            .try_for_each(|window| self.run(&[&["select-layout", "-t", &window[0].id, "tiled"]]).map(drop))
    }

    /// Names and tiles a pane. Best effort: its looks are no reason to fail a task.
    fn dress(&mut self, pane: &Pane, name: &str, standby: bool, spot: Option<&Spot>) {
        self.standby_by_pane.insert((pane.id.clone(), pane.identity.clone()), standby);
        let (id, title, border) = (pane.id.as_str(), literal(name), format!(" #{{{NAME_OPTION}}} "));
        let naming: [&[&str]; 3] = [
            &["set-option", "-p", "-t", id, "remain-on-exit", "off"],
            &["set-option", "-p", "-t", id, NAME_OPTION, &title],
            &["select-pane", "-t", id, "-T", &title],
        ];
        let tiling: &[&[&str]] = match spot {
            Some(Spot { own_window: false, flag: "-v", .. }) => &[&["select-layout", "-E", "-t", id]],
            Some(Spot { own_window: false, .. }) => &[],
            _ => &[
                &["set-option", "-w", "-t", id, "pane-border-status", "top"],
                &["set-option", "-w", "-t", id, "pane-border-format", &border],
                &["select-layout", "-t", id, "tiled"],
            ],
        };
        let _ = self.run(&[&naming[..], tiling].concat());
    }

    /// The session to work in, as a target, and its panes. No session means that one must be made.
    fn survey(&mut self, site: &Site) -> Result<(Option<String>, Vec<Listed>)> {
        let current = std::env::var("TMUX").ok().filter(|_| self.socket.is_some());
        let session = match current.as_deref().and_then(|tmux| tmux.rsplit(',').next()) {
            Some(number) => format!("${number}:"),
            None => format!("={}:", own_session(&site.short_id)),
        };
        let format = format!(
            "#{{pane_id}} {IDENTITY} #{{?window_zoomed_flag,zoomed,#{{window_id}}}} #{{pane_width}} #{{pane_height}} #{{window_width}} #{{window_height}}"
        );
        let listing = match self.run(&[&["list-panes", "-s", "-t", &session, "-F", &format]]) {
            Err(error) if error.code == Code::WrongState && current.is_none() => {
                return Ok((None, Vec::new()));
            }
            other => other?,
        };
        let parse = |line: &str| {
            let [id, identity, window, width, height, window_width, window_height] =
                line.split(' ').collect::<Vec<_>>()[..]
            else {
                return None;
            };
            (window != "zoomed").then_some(Listed {
                id: id.into(),
                window: window.into(),
                size: (width.parse().ok()?, height.parse().ok()?),
                window_size: (window_width.parse().ok()?, window_height.parse().ok()?),
                standby: self.standby_by_pane.get(&(id.into(), identity.into())).copied(),
            })
        };
        Ok((Some(session), listing.lines().filter_map(parse).collect()))
    }

    fn find_spot(&self, site: &Site, panes: &[Listed], standby: bool) -> Option<Spot> {
        let is_ours = |pane: &&Listed| pane.standby == Some(standby);
        let caller = std::env::var("TMUX_PANE").ok().filter(|_| site.layout == Layout::Split && !standby);
        panes.chunk_by(|a, b| a.window == b.window).find_map(|window| {
            let Some(roomiest) = window
                .iter()
                .filter(is_ours)
                .max_by_key(|pane| u32::from(pane.size.0) * u32::from(pane.size.1))
            else {
                return halve(window.iter().find(|pane| Some(&pane.id) == caller.as_ref())?, ["-h", "-v"]);
            };
            if window.iter().any(|pane| !is_ours(&pane)) {
                return halve(roomiest, ["-v", "-h"]);
            }
            tiles_fit(window.len() + 1, roomiest.window_size).then(|| Spot {
                pane: roomiest.id.clone(),
                flag: "-v",
                own_window: true,
            })
        })
    }
}

fn halve(pane: &Listed, flags: [&'static str; 2]) -> Option<Spot> {
    let fits = |flag: &&str| match *flag {
        "-h" => pane.size.0 > 2 * MIN_COLUMNS && pane.size.1 >= MIN_ROWS,
        _ => pane.size.0 >= MIN_COLUMNS && pane.size.1 > 2 * MIN_ROWS,
    };
    flags.into_iter().find(fits).map(|flag| Spot { pane: pane.id.clone(), flag, own_window: false })
}

/// tmux's `tiled` layout adds a row, then a column, until the grid holds every pane.
fn tiles_fit(count: usize, (width, height): (u16, u16)) -> bool {
    let (mut rows, mut columns) = (1_u16, 1_u16);
    while usize::from(rows * columns) < count {
        if rows == columns { rows += 1 } else { columns += 1 }
    }
    // Each pane loses a line to its border, and the top row one more to the names.
    (width + 1) / columns > MIN_COLUMNS && (height + 1) / rows > MIN_ROWS + 1
}
