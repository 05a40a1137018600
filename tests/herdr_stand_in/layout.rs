//! A tab's split tree and its geometry.

use serde::{Deserialize, Serialize};

/// What a 120x40 Herdr has left beside its sidebar and tab bar.
pub const AREA: Rect = Rect {
    x: 26,
    y: 1,
    width: 94,
    height: 39,
};

#[derive(Clone, Copy, Serialize)]
pub struct Rect {
    pub x: u16,
    pub y: u16,
    pub width: u16,
    pub height: u16,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    Right,
    Down,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Tree {
    Pane(String),
    Split {
        direction: Direction,
        ratio: f32,
        halves: Box<[Tree; 2]>,
    },
}

/// A node with its place on the screen. `path` has a `0` or `1` for each half taken from the root.
pub struct Placed<'a> {
    pub node: &'a Tree,
    pub rect: Rect,
    pub path: String,
}

impl Direction {
    pub fn of_side(side: &str) -> Self {
        if matches!(side, "left" | "right") {
            Self::Right
        } else {
            Self::Down
        }
    }
}

impl Rect {
    fn divide(self, direction: Direction, ratio: f32) -> [Self; 2] {
        let share = |length: u16| (f32::from(length) * ratio).round() as u16;
        let width = share(self.width);
        let height = share(self.height);
        match direction {
            Direction::Right => [
                Self { width, ..self },
                Self {
                    x: self.x + width,
                    width: self.width - width,
                    ..self
                },
            ],
            Direction::Down => [
                Self { height, ..self },
                Self {
                    y: self.y + height,
                    height: self.height - height,
                    ..self
                },
            ],
        }
    }
}

impl Tree {
    /// Every node, parents first.
    pub fn placed(&self) -> Vec<Placed<'_>> {
        let mut placed = Vec::new();
        let mut pending = vec![Placed {
            node: self,
            rect: AREA,
            path: String::new(),
        }];
        while let Some(next) = pending.pop() {
            if let Self::Split {
                direction,
                ratio,
                halves,
            } = next.node
            {
                let rects = next.rect.divide(*direction, *ratio);
                pending.extend([1, 0].map(|half| Placed {
                    node: &halves[half],
                    rect: rects[half],
                    path: format!("{}{half}", next.path),
                }));
            }
            placed.push(next);
        }
        placed
    }

    pub fn pane_rects(&self) -> impl Iterator<Item = (&str, Rect)> {
        self.placed()
            .into_iter()
            .filter_map(|placed| match placed.node {
                Self::Pane(id) => Some((id.as_str(), placed.rect)),
                Self::Split { .. } => None,
            })
    }

    pub fn pane_ids(&self) -> Vec<String> {
        self.pane_rects().map(|(id, _)| id.to_owned()).collect()
    }

    pub fn contains(&self, pane: &str) -> bool {
        self.pane_rects().any(|(id, _)| id == pane)
    }

    /// `ratio` is the share that `target` keeps.
    pub fn split(&mut self, target: &str, new_pane: &str, direction: Direction, ratio: f32) {
        match self {
            Self::Pane(id) if id == target => {
                let halves = Box::new([target, new_pane].map(|id| Self::Pane(id.to_owned())));
                *self = Self::Split {
                    direction,
                    ratio: clamp_ratio(ratio),
                    halves,
                };
            }
            Self::Pane(_) => {}
            Self::Split { halves, .. } => {
                for half in halves.iter_mut() {
                    half.split(target, new_pane, direction, ratio);
                }
            }
        }
    }

    /// The pane's sibling takes over their parent's place.
    pub fn remove(&mut self, pane: &str) {
        let Self::Split { halves, .. } = self else {
            return;
        };
        match halves
            .iter()
            .position(|half| matches!(half, Self::Pane(id) if id == pane))
        {
            Some(gone) => *self = halves[1 - gone].clone(),
            None => {
                for half in halves.iter_mut() {
                    half.remove(pane);
                }
            }
        }
    }

    /// Moves the divider on the pane's `side` that way or, if there is none, the one on its other side.
    /// Says whether anything moved.
    pub fn resize(&mut self, pane: &str, side: &str, amount: f32) -> bool {
        let axis = Direction::of_side(side);
        let (half, shift) = if matches!(side, "right" | "down") {
            (0, amount)
        } else {
            (1, -amount)
        };
        [half, 1 - half]
            .into_iter()
            .find_map(|half| self.shift_divider(pane, axis, half, shift))
            == Some(true)
    }

    /// Shifts the innermost split along `axis` that has the pane in the given half.
    fn shift_divider(
        &mut self,
        pane: &str,
        axis: Direction,
        half: usize,
        shift: f32,
    ) -> Option<bool> {
        let Self::Split {
            direction,
            ratio,
            halves,
        } = self
        else {
            return None;
        };
        let holder = halves.iter().position(|half| half.contains(pane))?;
        halves[holder]
            .shift_divider(pane, axis, half, shift)
            .or_else(|| {
                (*direction == axis && holder == half).then(|| {
                    let before = std::mem::replace(ratio, clamp_ratio(*ratio + shift));
                    before != *ratio
                })
            })
    }
}

fn clamp_ratio(ratio: f32) -> f32 {
    ratio.clamp(0.1, 0.9)
}
