//! Sends a machine an attempt's code before the go, and the attempt itself after it.

use std::collections::BTreeMap;
use std::path::Path;

use itertools::Itertools;

use crate::executor::remote::channel::{Channel, out_of_turn};
use crate::executor::remote::link::Link;
use crate::executor::remote::protocol::{
    Assignment, FromMachine, Job, SENT_FILES, SentCode, ToMachine, input_name, pack_name,
};
use crate::executor::remote::transfer::FileSender;
use crate::git::Git;
use crate::model::attempt::AttemptSpec;
use crate::model::error::{IoContext, Result};
use crate::model::machine::Machine;
use crate::model::spec::Worktree;
use crate::model::text::slug;
use crate::model::time::{Millis, now};
use crate::process::cancel::CancelToken;
use crate::store::{AttemptDir, files};
use crate::workspace::Workspace;

/// Gives the machine's cache every commit that the attempt's worktree is made from.
pub fn send_code(
    link: &Link,
    spec: &AttemptSpec,
    worktree: &Worktree,
    cancel: &CancelToken,
) -> Result<SentCode> {
    let workspace = Workspace::of(worktree).cancelled_by(cancel);
    if !spec.task.is_reader() {
        workspace.vacate_for_writer_elsewhere()?;
    }
    let top = Git::at(&worktree.repository).cancelled_by(cancel);
    let position = workspace.position()?;
    let mut commits = workspace.commits_needed_for(&position)?;
    let mut branches = BTreeMap::new();
    for branch in &spec.upstream_branches {
        if let Some(tip) = top.branch_tip(branch)? {
            branches.insert(branch.clone(), tip);
        }
    }
    let of_top = commits.entry(Default::default()).or_default();
    // The base comes first, since it is the one commit that later runs are sure to share.
    let all = [&worktree.base].into_iter().chain(&*of_top);
    *of_top = all.chain(branches.values()).unique().cloned().collect();

    let code = SentCode {
        cache: cache_name(&top)?,
        position,
        commits,
        branches,
    };
    for (place, wanted) in &code.commits {
        let channel = link.start(&Job::TakeCode {
            run: spec.run_id.clone(),
            cache: code.cache.clone(),
            place: place.clone(),
            uses_sha256: wanted.iter().any(|commit| commit.len() == 64),
        })?;
        send_commits(&channel, &top.in_folder(place), wanted)?;
    }
    Ok(code)
}

fn cache_name(git: &Git) -> Result<String> {
    let common = git.common_folder()?;
    let path = common.as_os_str().as_encoded_bytes();
    let key = uuid::Uuid::new_v5(&uuid::Uuid::NAMESPACE_URL, path)
        .as_fields()
        .0;
    let checkout = common.parent().and_then(Path::file_name);
    let name = slug(&checkout.unwrap_or_default().to_string_lossy(), 40);
    Ok(format!("{name}-{key:08x}"))
}

fn send_commits(channel: &Channel, git: &Git, wanted: &[String]) -> Result<()> {
    let (FromMachine::Tips(tips), _) = channel.reply()? else {
        return Err(out_of_turn());
    };
    if !wanted.iter().all(|commit| tips.contains(commit)) {
        // The temporary folder may be far too small for a project's history.
        let folder = git.own_folder()?;
        let pack = tempfile::NamedTempFile::new_in(&folder).at("create a file in", &folder)?;
        git.write_pack(wanted, &git.known_commits(&tips)?, pack.path())?;
        FileSender::new(channel).send::<ToMachine>(&pack_name(0), pack.path())?;
    }
    let shallow = files::read_text(&git.common_folder()?.join("shallow"))?.unwrap_or_default();
    channel.send(&ToMachine::Commits {
        commits: wanted.to_vec(),
        shallow: shallow.lines().map(str::to_owned).collect(),
    })?;
    channel.expect_done()
}

/// Of this process's environment and of the user's ignored files, only what `machine` lists is sent.
pub fn send_attempt(
    channel: &Channel,
    dir: &AttemptDir,
    spec: &AttemptSpec,
    machine: &Machine,
    code: SentCode,
) -> Result<()> {
    let mut sender = FileSender::new(channel);
    sender.send::<ToMachine>(Path::new("session.jsonl"), &dir.session_path())?;
    for (index, input) in spec.inputs.iter().enumerate() {
        sender.send::<ToMachine>(&input_name(index, input), input)?;
    }
    let mut files = Vec::new();
    if let Some(worktree) = &spec.task.worktree {
        for file in &machine.files {
            let original = worktree.repository.join(file);
            if original.exists() {
                sender.send_tree::<ToMachine>(&Path::new(SENT_FILES).join(file), &original)?;
                files.push(file.clone());
            }
        }
    }
    let with_value = |name: &String| Some((name.clone(), std::env::var(name).ok()?));
    channel.send(&ToMachine::Begin(Box::new(Assignment {
        spec: spec.clone(),
        code,
        time_left: spec.deadline.map(|time| Millis::between(now(), time)),
        user_home: std::env::home_dir(),
        env: machine.env.iter().filter_map(with_value).collect(),
        files,
    })))
}
