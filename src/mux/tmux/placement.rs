//! Opens tmux panes and keeps them evenly tiled.

use super::{IDENTITY, Tmux, literal};
use crate::model::error::{Code, Result};
use crate::model::pane::{Layout, Pane};
use crate::mux::tiling::{Direction, MIN_COLUMNS, MIN_ROWS};
use crate::mux::{PaneGroup, PaneRequest, PaneSlot, refused, unavailable};

/// Agents set the pane's own title, so its name is kept in an option.
const NAME_OPTION: &str = "@herdr_subagents_name";

/// What [`room_in`] needs to know of a pane.
pub const ROOM_FORMAT: &str =
    "#{window_id} #{?window_zoomed_flag,zoomed,#{pane_width}} #{pane_height}";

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
    flags: &'static str,
    tiling: Tiling,
}

/// What is evened out once the new pane is in.
enum Tiling {
    /// The window holds our panes only.
    Window,
    Column,
    Nothing,
    /// Nothing either, as the pane that was split is closed at once and leaves the new one all of its room.
    Replacing,
}

enum Destination {
    Beside(Spot),
    NewWindow { session: String },
    NewSession,
}

impl Destination {
    fn tiling(self) -> Tiling {
        if let Self::Beside(spot) = self {
            spot.tiling
        } else {
            Tiling::Window
        }
    }
}

impl Tmux {
    pub(super) fn open_pane(&mut self, site: &PaneGroup, request: &PaneRequest) -> Result<Pane> {
        // Panes, windows and the server itself may vanish between our look and our call.
        let (mut tries_left, mut room) = (3, request.room.clone());
        loop {
            tries_left -= 1;
            match self.try_to_open(site, request, room.take()) {
                Err(error) if error.code == Code::WrongState && tries_left > 0 => {}
                Err(error) if error.code == Code::WrongState => {
                    return Err(unavailable("tmux", error));
                }
                other => return other,
            }
        }
    }

    fn try_to_open(
        &mut self,
        site: &PaneGroup,
        request: &PaneRequest,
        room: Option<PaneSlot>,
    ) -> Result<Pane> {
        let destination = self.destination(site, request.standby, room)?;
        let (label, name) = (
            literal(&site.tab_label(request.standby)),
            own_session(&site.short_id),
        );
        let mut command = match &destination {
            Destination::Beside(spot) => vec!["split-window", spot.flags, "-t", &spot.pane],
            Destination::NewWindow { session } => vec!["new-window", "-t", session, "-n", &label],
            Destination::NewSession => {
                vec![
                    "new-session",
                    "-s",
                    &name,
                    "-x",
                    "200",
                    "-y",
                    "50",
                    "-n",
                    &label,
                ]
            }
        };
        let (cwd, format) = (
            literal(&request.cwd.to_string_lossy()),
            format!("#{{pane_id}} {IDENTITY} #{{socket_path}}"),
        );
        command.extend(["-d", "-c", &cwd, "-P", "-F", &format]);
        command.extend(request.argv.iter().map(String::as_str));
        let printed = self.insert(&command, &destination)?;
        let [id, identity, socket] = printed.splitn(3, ' ').collect::<Vec<_>>()[..] else {
            return Err(refused("tmux", format_args!("unexpected reply: {printed}")));
        };
        let pane = self.handle(id, identity, socket);
        self.dress(
            &pane,
            &request.pane_label(),
            request.standby,
            destination.tiling(),
        );
        Ok(pane)
    }

    pub(super) fn move_to_work(
        &mut self,
        site: &PaneGroup,
        pane: &Pane,
        title: &str,
        room: Option<PaneSlot>,
    ) -> Result<()> {
        let joined = self.join(site, pane, room)?;
        if joined.is_none() {
            self.run(&[
                &[
                    "break-pane",
                    "-d",
                    "-s",
                    &pane.id,
                    "-t",
                    &self.session(site),
                ],
                &["rename-window", "-t", &pane.id, "--", &literal(&site.label)],
            ])?;
        }
        self.dress(pane, title, false, joined.unwrap_or(Tiling::Window));
        Ok(())
    }

    /// `None` if the pane is still where it was.
    fn join(
        &self,
        site: &PaneGroup,
        pane: &Pane,
        room: Option<PaneSlot>,
    ) -> Result<Option<Tiling>> {
        // A second try, since the pane that we meant to split may close at any moment.
        for room in [room, None] {
            let destination = self.destination(site, false, room)?;
            let Destination::Beside(spot) = &destination else {
                break;
            };
            let join = [
                "join-pane",
                "-d",
                spot.flags,
                "-s",
                &pane.id,
                "-t",
                &spot.pane,
            ];
            if self.insert(&join, &destination).is_ok() {
                return Ok(Some(destination.tiling()));
            }
        }
        Ok(None)
    }

    /// Runs a command that puts a pane at `destination`.
    fn insert(&self, command: &[&str], destination: &Destination) -> Result<String> {
        match destination {
            Destination::Beside(Spot {
                pane,
                tiling: Tiling::Replacing,
                ..
            }) => {
                // While a hook of the user's runs it may close by itself, which must not make the split look failed.
                let (is_there, close) = (
                    format!("#{{==:#{{pane_id}},{pane}}}"),
                    format!("kill-pane -t {pane}"),
                );
                self.run(&[command, &["if-shell", "-F", "-t", pane, &is_there, &close]])
            }
            _ => self.run(&[command]),
        }
    }

    pub(super) fn tile_own_windows(&mut self, site: &PaneGroup) -> Result<()> {
        let panes = self.survey(site)?.unwrap_or_default();
        let mut own_windows = panes
            .chunk_by(|a, b| a.window == b.window)
            .filter(|window| window.iter().all(|pane| pane.standby.is_some()));
        own_windows.try_for_each(|window| {
            self.run(&[&["select-layout", "-t", &window[0].id, "tiled"]])
                .map(drop)
        })
    }

    /// Names and tiles a pane. Best effort: its looks are no reason to fail a task.
    fn dress(&mut self, pane: &Pane, name: &str, standby: bool, tiling: Tiling) {
        self.standby_by_pane
            .insert((pane.id.clone(), pane.identity.clone()), standby);
        let (id, title, border) = (
            pane.id.as_str(),
            literal(name),
            format!(" #{{{NAME_OPTION}}} "),
        );
        let naming: [&[&str]; 3] = [
            &["set-option", "-p", "-t", id, "remain-on-exit", "off"],
            &["set-option", "-p", "-t", id, NAME_OPTION, &title],
            &["select-pane", "-t", id, "-T", &title],
        ];
        let tiling: &[&[&str]] = match tiling {
            Tiling::Nothing | Tiling::Replacing => &[],
            Tiling::Column => &[&["select-layout", "-E", "-t", id]],
            Tiling::Window => &[
                &["set-option", "-w", "-t", id, "pane-border-status", "top"],
                &["set-option", "-w", "-t", id, "pane-border-format", &border],
                &["select-layout", "-t", id, "tiled"],
            ],
        };
        let _ = self.run(&[&naming[..], tiling].concat());
    }

    fn destination(
        &self,
        site: &PaneGroup,
        standby: bool,
        room: Option<PaneSlot>,
    ) -> Result<Destination> {
        if let Some(PaneSlot { pane, split, .. }) = room {
            // Before it, since a closing pane leaves its room to the one before.
            let flags = if split == Direction::Down {
                "-bv"
            } else {
                "-bh"
            };
            return Ok(Destination::Beside(Spot {
                pane,
                flags,
                tiling: Tiling::Replacing,
            }));
        }
        let Some(panes) = self.survey(site)? else {
            return Ok(Destination::NewSession);
        };
        let spot = find_spot(site, &panes, standby);
        Ok(spot.map_or_else(
            || Destination::NewWindow {
                session: self.session(site),
            },
            Destination::Beside,
        ))
    }

    /// The session to work in, as a target.
    fn session(&self, site: &PaneGroup) -> String {
        let current = std::env::var("TMUX").ok().filter(|_| self.socket.is_some());
        match current.as_deref().and_then(|tmux| tmux.rsplit(',').next()) {
            Some(number) => format!("${number}:"),
            None => format!("={}:", own_session(&site.short_id)),
        }
    }

    /// The panes of that session. `None` if it has yet to be made.
    fn survey(&self, site: &PaneGroup) -> Result<Option<Vec<Listed>>> {
        let format = format!(
            "#{{pane_id}} {IDENTITY} #{{?window_zoomed_flag,zoomed,#{{window_id}}}} \
             #{{pane_width}} #{{pane_height}} #{{window_width}} #{{window_height}}"
        );
        let listing =
            match self.run(&[&["list-panes", "-s", "-t", &self.session(site), "-F", &format]]) {
                Err(error) if error.code == Code::WrongState && self.socket.is_none() => {
                    return Ok(None);
                }
                other => other?,
            };
        let parse = |line: &str| {
            let [
                id,
                identity,
                window,
                width,
                height,
                window_width,
                window_height,
            ] = line.split(' ').collect::<Vec<_>>()[..]
            else {
                return None;
            };
            (window != "zoomed").then_some(Listed {
                id: id.into(),
                window: window.into(),
                size: (width.parse().ok()?, height.parse().ok()?),
                window_size: (window_width.parse().ok()?, window_height.parse().ok()?),
                standby: self
                    .standby_by_pane
                    .get(&(id.into(), identity.into()))
                    .copied(),
            })
        };
        Ok(Some(listing.lines().filter_map(parse).collect()))
    }
}

fn find_spot(site: &PaneGroup, panes: &[Listed], standby: bool) -> Option<Spot> {
    let is_ours = |pane: &&Listed| pane.standby == Some(standby);
    let caller = std::env::var("TMUX_PANE")
        .ok()
        .filter(|_| site.layout == Layout::Split && !standby);
    let half_of = |pane: &Listed, choices| {
        let (flags, tiling) = match halving(pane.size, choices)? {
            Direction::Down => ("-v", Tiling::Column),
            Direction::Right => ("-h", Tiling::Nothing),
        };
        Some(Spot {
            pane: pane.id.clone(),
            flags,
            tiling,
        })
    };
    panes
        .chunk_by(|a, b| a.window == b.window)
        .find_map(|window| {
            let area = |pane: &&Listed| u32::from(pane.size.0) * u32::from(pane.size.1);
            let Some(roomiest) = window.iter().filter(is_ours).max_by_key(area) else {
                return half_of(
                    window
                        .iter()
                        .find(|pane| Some(&pane.id) == caller.as_ref())?,
                    [Direction::Right, Direction::Down],
                );
            };
            if window.iter().any(|pane| !is_ours(&pane)) {
                return half_of(roomiest, [Direction::Down, Direction::Right]);
            }
            let spot = Spot {
                pane: roomiest.id.clone(),
                flags: "-v",
                tiling: Tiling::Window,
            };
            tiles_fit(window.len() + 1, roomiest.window_size).then_some(spot)
        })
}

pub fn room_in(pane: &Pane, description: &str) -> Option<PaneSlot> {
    let [window, width, height] = description.split(' ').collect::<Vec<_>>()[..] else {
        return None;
    };
    let split = halving(
        (width.parse().ok()?, height.parse().ok()?),
        [Direction::Down, Direction::Right],
    )?;
    Some(PaneSlot {
        tab: window.into(),
        pane: pane.id.clone(),
        split,
        closes_pane: true,
    })
}

/// The first of these splits that leaves both halves usable.
fn halving((width, height): (u16, u16), choices: [Direction; 2]) -> Option<Direction> {
    choices.into_iter().find(|split| match split {
        Direction::Right => width > 2 * MIN_COLUMNS && height >= MIN_ROWS,
        Direction::Down => width >= MIN_COLUMNS && height > 2 * MIN_ROWS,
    })
}

/// tmux's `tiled` layout adds a row, then a column, until the grid holds every pane.
fn tiles_fit(count: usize, (width, height): (u16, u16)) -> bool {
    let (mut rows, mut columns) = (1_u16, 1_u16);
    while usize::from(rows * columns) < count {
        if rows == columns {
            rows += 1
        } else {
            columns += 1
        }
    }
    // Each pane loses a line to its border, and the top row one more to the names.
    (width + 1) / columns > MIN_COLUMNS && (height + 1) / rows > MIN_ROWS + 1
}
