// Lets Pi delegate to subagents: two tools and a command, over the herdr-subagents binary.

import * as fs from "node:fs";
import * as os from "node:os";
import * as path from "node:path";
import type { ExtensionAPI, ExtensionContext, SessionEntry } from "@earendil-works/pi-coding-agent";
import { type Static, Type } from "typebox";
import { call, type Run, type RunSummary } from "./binary.ts";
import { Fleet } from "./fleet.ts";
import { describeResults, describeRun, describeRuns, printable } from "./views.ts";

const text = (description: string) => Type.Optional(Type.String({ description }));
const choice = (words: string[], description: string) => Type.Optional(Type.String({ enum: words, description }));

const TUNING = {
	agent: text(
		"The persona: worker (the default; edits), or explorer, reviewer, analyst (only read), or the project's own",
	),
	model: text("Yours by default"),
	thinking: choice(["off", "minimal", "low", "medium", "high", "xhigh", "max"], "How hard the model thinks"),
	context: choice(["fresh", "fork"], "fork starts the child from this conversation; fresh is the default"),
};

// The binary checks tasks, and takes more fields than these: `herdr-subagents schema` has them all.
const TaskParameters = Type.Object({
	name: text("Unique in the run"),
	prompt: text("The goal, the relevant paths, and what to hand back"),
	command: text("A shell line to run in place of an agent"),
	...TUNING,
	runner: text("The agent program: pi (the default), claude or codex"),
	cwd: text("The folder to work in"),
	needs: Type.Optional(Type.Array(Type.String(), { description: "Names of tasks that must complete first" })),
	worktree: Type.Optional(
		Type.Union([Type.Boolean(), Type.String(), Type.Array(Type.String())], {
			description: "true for its own Git checkout",
		}),
	),
	gate: text("A shell line that must pass for the task to count as completed"),
	timeout: text("Such as 15m"),
});

const StartParameters = Type.Object({
	label: text("Names the run and its tab"),
	concurrency: Type.Optional(Type.Integer({ minimum: 1, description: "How many tasks run at once" })),
	tasks: Type.Optional(Type.Array(TaskParameters)),
	background: Type.Optional(Type.Boolean({ description: "Return at once; you are woken when the run asks or ends" })),
	prompt: text("One task, in place of `tasks`"),
	...TUNING,
});

const ACTIONS = ["list", "status", "history", "result", "agents", "respond", "steer", "cancel", "cleanup"];

const ControlParameters = Type.Object({
	action: Type.String({ enum: ACTIONS }),
	runId: text("A run's id, or a unique prefix of it. status and result default to the newest run"),
	task: text("A task's name or number, for result, cancel, respond and steer"),
	message: text("The text, for respond and steer"),
	mode: choice(["steer", "follow-up"], "For steer: after the child's current step (the default), or its current work"),
	limit: Type.Optional(Type.Integer({ minimum: 1, description: "For history" })),
	cursor: text("For history: goes on after an earlier page"),
});

type Control = Static<typeof ControlParameters>;
type Session = { fleet: Fleet; ctx: ExtensionContext; turn?: AbortSignal };
type Page = { runs: RunSummary[]; nextCursor?: string };

/** A copy of the conversation up to the message that makes this call, which has no answer yet. */
function saveConversation({ sessionManager }: ExtensionContext, callId: string, file: string): void {
	const makesCall = (entry: SessionEntry) =>
		entry.type === "message" &&
		entry.message.role === "assistant" &&
		entry.message.content.some((block) => block.type === "toolCall" && block.id === callId);
	const branch = sessionManager.getBranch();
	const end = branch.findLastIndex(makesCall);
	const entries = [sessionManager.getHeader(), ...(end < 0 ? branch : branch.slice(0, end))];
	fs.writeFileSync(file, entries.map((entry) => `${JSON.stringify(entry)}\n`).join(""));
}

async function start({ fleet, ctx, turn }: Session, callId: string, given: Static<typeof StartParameters>) {
	const { label, concurrency, background, tasks, prompt, ...defaults } = given;
	if (Boolean(tasks?.length) === Boolean(prompt)) throw new Error("Give either `tasks` or `prompt`.");
	const file = { label, concurrency, defaults, tasks: prompt ? [{ prompt }] : tasks };
	const args = ["run", "-", "--detach"];
	if (ctx.model) args.push(`--parent-model=${ctx.model.provider}/${ctx.model.id}:${ctx.thinkingLevel ?? "off"}`);
	const forks = [defaults, ...(tasks ?? [])].some((task) => task.context === "fork");
	const folder = forks ? fs.mkdtempSync(path.join(os.tmpdir(), "herdr-subagents-")) : undefined;
	try {
		if (folder) {
			saveConversation(ctx, callId, path.join(folder, "session.jsonl"));
			args.push("--parent-session", path.join(folder, "session.jsonl"));
		}
		const { reply: run, stderr } = await call<Run>(ctx.cwd, args, { input: JSON.stringify(file) });
		// After the run's id come the warnings, and the way to its panes.
		const notices = stderr.trim().split("\n").slice(1);
		fleet.add(run, !background);
		const started = `Run ${run.id} goes on in the background. You will be told when it asks or ends; do not poll.`;
		return [background ? started : await fleet.waitFor(run.id, turn), ...notices].join("\n");
	} finally {
		if (folder) fs.rmSync(folder, { recursive: true, force: true });
	}
}

async function control({ fleet, ctx, turn }: Session, given: Control, show: (run: Run) => string): Promise<string> {
	const ask = async <T>(args: string[], input?: string) => (await call<T>(ctx.cwd, args, { input })).reply;
	const need = (field: "runId" | "task" | "message"): string => {
		const value = given[field];
		if (!value) throw new Error(`The action ${given.action} needs \`${field}\`.`);
		return value;
	};
	/** The task may go unnamed when only one can be meant. */
	const address = async (status: string): Promise<[string, string]> => {
		const run = await fleet.status(need("runId"));
		const [only, another] = run.tasks.filter((task) => task.status === status);
		return [run.id, given.task ?? (only && !another ? only.name : need("task"))];
	};
	switch (given.action) {
		case "list": {
			const pages = ["running", "interrupted"].map((status) =>
				ask<Page>(["history", "--limit=50", "--status", status]),
			);
			return describeRuns((await Promise.all(pages)).flatMap((page) => page.runs));
		}
		case "history": {
			const cursor = given.cursor ? [`--cursor=${given.cursor}`] : [];
			const page = await ask<Page>(["history", `--limit=${given.limit ?? 10}`, ...cursor]);
			return describeRuns(page.runs) + (page.nextCursor ? `\nMore with the cursor ${page.nextCursor}` : "");
		}
		case "status":
			return show(await fleet.status(given.runId ?? "last"));
		case "result": {
			type Results = Parameters<typeof describeResults>[0];
			const args = ["result", "--", given.runId ?? "last"];
			if (given.task) return describeResults([await ask<Results[number]>([...args, given.task])]);
			return describeResults((await ask<{ tasks: Results }>(args)).tasks);
		}
		case "agents": {
			const { agents } = await ask<{ agents: { name: string; access: string; description: string }[] }>(["agents"]);
			return agents.map(({ name, access, description }) => `${name} (${access}): ${description}`).join("\n");
		}
		case "respond": {
			const [runId, task] = await address("blocked");
			await ask(["respond", "--", runId, task, "-"], need("message"));
			return turn && fleet.isForeground(runId) ? fleet.waitFor(runId, turn) : "Answered.";
		}
		case "steer": {
			const args = ["steer", `--mode=${given.mode ?? "steer"}`, "--", ...(await address("running")), "-"];
			return `The message is ${(await ask<{ status: string }>(args, need("message"))).status}.`;
		}
		case "cancel":
			return describeRun(await fleet.cancel(need("runId"), given.task));
		case "cleanup":
			await ask(["cleanup", "--", need("runId")]);
			return "The run's records are deleted.";
		default:
			throw new Error(`The actions are: ${ACTIONS.join(", ")}.`);
	}
}

export default function (pi: ExtensionAPI): void {
	let fleet: Fleet | undefined;
	const session = (ctx: ExtensionContext, turn?: AbortSignal): Session => {
		fleet ??= new Fleet(pi, ctx);
		return { fleet, ctx, turn };
	};
	const toolResult = (said: string) => ({ content: [{ type: "text" as const, text: printable(said) }], details: {} });

	pi.on("session_start", (_event, ctx) => void session(ctx));
	pi.on("session_shutdown", async (event) => {
		const closing = fleet;
		fleet = undefined;
		await closing?.close(event.reason === "reload");
	});

	pi.registerTool({
		name: "herdr_subagents",
		label: "Subagents",
		description:
			"Delegate tasks to subagents that run in panes the user can watch, and get each one's summary and result path. " +
			"It returns when the run ends or a child asks a question. A child sees only its prompt, unless it forks. " +
			"Readers can run side by side; writers then get a branch each. Beside `tasks`, agent, model, thinking and " +
			"context are defaults for all of them.",
		promptSnippet: "Delegate tasks to subagents in visible panes",
		parameters: StartParameters,
		execute: async (id, given, turn, _onUpdate, ctx) => toolResult(await start(session(ctx, turn), id, given)),
	});

	pi.registerTool({
		name: "herdr_subagents_control",
		label: "Subagent runs",
		description:
			"Manage runs of herdr_subagents. list: unfinished runs. status: one run. history: past runs. result: full " +
			"results. agents: the personas. respond: answer a child's question, and go on waiting if the run is in the " +
			"foreground. steer: send a running child a message. cancel: stop a run or task. cleanup: delete an ended run.",
		promptSnippet: "Inspect, answer, steer or cancel subagent runs",
		parameters: ControlParameters,
		async execute(_id, given, turn, _onUpdate, ctx) {
			const current = session(ctx, turn);
			const show = (run: Run): string => {
				if (!current.fleet.isAwaited(run.id)) current.fleet.markTold(run);
				return describeRun(run);
			};
			return toolResult(await control(current, given, show));
		},
	});

	pi.registerCommand("herdr-subagents", {
		description: "Subagent runs: [ACTION [RUN [TASK [TEXT]]]]; lists the unfinished ones by default",
		getArgumentCompletions: (typed) =>
			ACTIONS.filter((action) => action.startsWith(typed)).map((action) => ({ value: action, label: action })),
		async handler(line, ctx) {
			const [, action, runId, task, message] = /^\s*(\S+)?\s*(\S+)?\s*(\S+)?\s*(.+)?$/s.exec(line) ?? [];
			try {
				const given = { action: action ?? "list", runId, task, message };
				ctx.ui.notify(printable(await control(session(ctx), given, describeRun)), "info");
			} catch (error) {
				ctx.ui.notify(printable((error as Error).message), "error");
			}
		},
	});
}
