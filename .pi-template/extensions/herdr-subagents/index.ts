// Lets Pi delegate to subagents: two tools and a command. The herdr-subagents binary describes the tools and does
// their work. This extension adds what only Pi can: waiting in the foreground, waking the model, and forking.

import * as fs from "node:fs";
import * as os from "node:os";
import * as path from "node:path";
import type { ExtensionAPI, ExtensionContext, SessionEntry } from "@earendil-works/pi-coding-agent";
import { Type } from "typebox";
import { call, type Run, type ToolDefinition, type ToolReply } from "./binary.ts";
import { Fleet } from "./fleet.ts";
import { describeData, describeRun, printable } from "./views.ts";

const CONTROL_TOOL = "herdr_subagents_control";

/** The arguments that the extension looks at. All of them go on to the binary, which checks them. */
type Arguments = {
	action?: string;
	runId?: string;
	background?: boolean;
	onStall?: boolean;
	workflow?: string;
	[other: string]: unknown;
};

/** One use of a tool. It has no `id` if the user typed it as a command. */
type ToolUse = { tool: string; given: Arguments; ctx: ExtensionContext; id?: string; turn?: AbortSignal };

/** A copy of the conversation up to the message that makes this call, which has no answer yet. */
function saveConversation({ sessionManager }: ExtensionContext, callId: string | undefined, file: string): void {
	const makesCall = (entry: SessionEntry): boolean =>
		entry.type === "message" &&
		entry.message.role === "assistant" &&
		entry.message.content.some((block) => block.type === "toolCall" && block.id === callId);
	const branch = sessionManager.getBranch();
	const end = branch.findLastIndex(makesCall);
	const entries = [sessionManager.getHeader(), ...(end < 0 ? branch : branch.slice(0, end))];
	fs.writeFileSync(file, entries.map((entry) => `${JSON.stringify(entry)}\n`).join(""));
}

/** Whether a task may start from this conversation. A copy that is made for nothing does no harm. */
function mayFork(given: Arguments): boolean {
	return Boolean(given.workflow) || /\bfork\b/i.test(JSON.stringify(given));
}

async function callBinary({ tool, given, ctx, id, turn }: ToolUse): Promise<ToolReply> {
	const args = ["pi-tools", tool];
	if (ctx.model) args.push(`--parent-model=${ctx.model.provider}/${ctx.model.id}:${ctx.thinkingLevel ?? "off"}`);
	const folder = mayFork(given) ? fs.mkdtempSync(path.join(os.tmpdir(), "herdr-subagents-")) : undefined;
	try {
		if (folder) {
			const file = path.join(folder, "session.jsonl");
			saveConversation(ctx, id, file);
			args.push("--parent-session", file);
		}
		// Esc ends a wait. Any other call is short, and is better finished than left half done.
		const signal = given.action === "wait" ? turn : undefined;
		return await call<ToolReply>(ctx.cwd, args, { input: JSON.stringify(given), signal });
	} finally {
		if (folder) fs.rmSync(folder, { recursive: true, force: true });
	}
}

/** Follows a run that this session has just started, and waits for its first news unless it is in the background. */
async function followNewRun(fleet: Fleet, { given, id, turn }: ToolUse, run: Run): Promise<string> {
	const isForeground = id !== undefined && !given.background;
	fleet.add(run, isForeground, Boolean(given.onStall));
	if (isForeground) return fleet.waitFor(run.id, turn);
	return `Run ${run.id} goes on in the background. You will be told when it asks or ends; do not poll.`;
}

/** Carries out a use of a tool, and returns what to tell whoever made it. */
async function perform(fleet: Fleet, use: ToolUse): Promise<string> {
	const { action = "", runId } = use.given;
	const isByModel = use.id !== undefined;
	if (runId && ["cancel", "wait", "respond"].includes(action)) {
		// These must know which run is meant before they act on it.
		const { id } = await fleet.status(runId);
		const callForRun = (): Promise<ToolReply> => callBinary({ ...use, given: { ...use.given, runId: id } });
		if (action !== "respond") {
			return describeRun(await fleet.reportedBy(id, async () => (await callForRun()).run as Run));
		}
		const { data } = await callForRun();
		return isByModel && fleet.isForeground(id) ? fleet.waitFor(id, use.turn) : describeData(action, data);
	}
	const { run, isNewRun, added = [], notices = [], data } = await callBinary(use);
	if (!run) return describeData(action, data);
	if (isNewRun) return [await followNewRun(fleet, use, run), ...notices].join("\n");
	if (isByModel) fleet.noteShown(run);
	const addition = added.length ? [`Added ${added.length} task(s).`] : [];
	return [...addition, describeRun(run), ...notices].join("\n");
}

/** The arguments that `/herdr-subagents ACTION RUN TASK TEXT` stands for. After `add RUN`, the rest is the prompt. */
function parseCommand(line: string): Arguments {
	const [, action = "list", runId, rest = ""] = /^\s*(\S+)?\s*(\S+)?\s*(.+)?$/s.exec(line) ?? [];
	if (action === "wait") throw new Error("The widget shows a run as it goes; only the model waits for one.");
	if (action === "add") return { action, runId, prompt: rest };
	const [, task, message] = /^(\S+)?\s*(.+)?$/s.exec(rest) ?? [];
	return { action, runId, task, message };
}

export default async function (pi: ExtensionAPI): Promise<void> {
	let tools: ToolDefinition[];
	try {
		({ tools } = await call<{ tools: ToolDefinition[] }>(process.cwd(), ["pi-tools"]));
	} catch (error) {
		// A teammate who lacks the binary must still be able to use Pi in the project.
		const warning = printable(`Subagents are not available: ${(error as Error).message}`);
		pi.on("session_start", (_event, ctx) => ctx.ui.notify(warning, "warning"));
		return;
	}

	let fleet: Fleet | undefined;
	const fleetOf = (ctx: ExtensionContext): Fleet => {
		fleet ??= new Fleet(pi, ctx);
		return fleet;
	};
	pi.on("session_start", (_event, ctx) => void fleetOf(ctx));
	pi.on("session_shutdown", async (event) => {
		const closing = fleet;
		fleet = undefined;
		await closing?.close(event.reason === "reload");
	});

	for (const definition of tools) {
		pi.registerTool({
			...definition,
			parameters: Type.Unsafe<Arguments>(definition.parameters),
			async execute(id, given, turn, _onUpdate, ctx) {
				const said = await perform(fleetOf(ctx), { tool: definition.name, given, ctx, id, turn });
				return { content: [{ type: "text", text: printable(said) }], details: {} };
			},
		});
	}

	const actions = tools.find((tool) => tool.name === CONTROL_TOOL)?.parameters.properties.action?.enum ?? [];
	pi.registerCommand("herdr-subagents", {
		description: "Subagent runs: [ACTION [RUN [TASK [TEXT]]]]; lists the unfinished ones by default",
		getArgumentCompletions: (typed) =>
			actions.filter((action) => action.startsWith(typed)).map((action) => ({ value: action, label: action })),
		async handler(line, ctx) {
			try {
				const said = await perform(fleetOf(ctx), { tool: CONTROL_TOOL, given: parseCommand(line), ctx });
				ctx.ui.notify(printable(said), "info");
			} catch (error) {
				ctx.ui.notify(printable((error as Error).message), "error");
			}
		},
	});
}
