// Calls the herdr-subagents binary, which does all of the work.

import { spawn } from "node:child_process";

export type Task = {
	name: string;
	label?: string;
	status: string;
	summary?: string;
	error?: string;
	errorKind?: string;
	attention?: string;
	waitingFor?: string;
	warning?: string;
	stalled?: boolean;
	needsApproval?: boolean;
	acceptance?: string;
	data?: { verdict?: unknown } | null;
	progress?: string;
	tool?: string;
	question?: { id: string; text: string; options: string[] };
	resultPath?: string;
	branch?: string;
	documents: { path: string; description: string }[];
};

export type RunSummary = {
	id: string;
	label: string;
	status: string;
	paused?: boolean;
	startedAt: string;
	taskCount: number;
	usage?: { cost: number | null };
};
export type Run = RunSummary & {
	tasks: Task[];
	waitReason?: string;
	error?: string;
	value?: unknown;
	landing?: { target: string; branches: { branch: string; status: string; reason?: string }[] };
};
export type HistoryEntry = RunSummary & { project?: string; needsYou?: { name: string; text: string }[] };
export type History = { runs: HistoryEntry[]; olderNeedYou?: string[]; nextCursor?: string };

/** A tool as the binary describes it. */
export type ToolDefinition = {
	name: string;
	label: string;
	promptSnippet: string;
	description: string;
	parameters: { properties: Record<string, { enum?: string[] }> };
};

/** What a call of a tool gives back: a run, or else data. */
export type ToolReply = { isNewRun: boolean; run?: Run; added?: string[]; notices?: string[]; data?: unknown };

type Fault = { message: string; hint?: string; problems?: Fault[] };
type Options = { input?: string; signal?: AbortSignal };

export function hasEnded(run: RunSummary): boolean {
	return run.status !== "running" && run.status !== "interrupted";
}

/** Runs one command with `--json`. Its exit code is left aside: a failed run is a reply like any other. */
export function call<T>(cwd: string, args: string[], options: Options = {}): Promise<T> {
	const binary = process.env.HERDR_SUBAGENTS_BIN || "herdr-subagents";
	return new Promise((resolve, reject) => {
		// In a session of its own, a `cancel` finishes even though Pi's terminal is closing.
		const child = spawn(binary, ["--json", ...args], { cwd, signal: options.signal, detached: true });
		const said = { stdout: "", stderr: "" };
		for (const stream of ["stdout", "stderr"] as const) {
			child[stream].setEncoding("utf8").on("data", (text: string) => {
				said[stream] += text;
			});
		}
		child.on("error", (error) => {
			reject(new Error(`cannot run ${binary}: ${error.message}. Put it on the PATH, or set HERDR_SUBAGENTS_BIN.`));
		});
		child.on("close", (code, signal) => {
			try {
				const reply = JSON.parse(said.stdout);
				// A run's own `error` is text.
				if (typeof reply.error === "object") reject(new Error(explain(reply.error)));
				else resolve(reply);
			} catch {
				reject(new Error(said.stderr.trim() || `${binary} ended with ${signal ?? code} and no reply`));
			}
		});
		child.stdin.on("error", () => {}).end(options.input);
	});
}

function explain(fault: Fault): string {
	const faults = fault.problems?.length ? fault.problems : [fault];
	return faults.map(({ message, hint }) => (hint ? `${message}\nhint: ${hint}` : message)).join("\n");
}
