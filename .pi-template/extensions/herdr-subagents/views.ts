// Runs as text: for the model, and for the user.

import type { History, HistoryEntry, Run, RunSummary, Task } from "./binary.ts";

const TASKS_SHOWN = 40;
const FIELD_LENGTH = 1000;
const WIDGET_LINES = 9;
/** What a reader wants to see first. */
const URGENCY = ["blocked", "failed", "running", "queued"];

/** Agents' text must not drive the terminal. */
export function printable(text: string): string {
	return text.replace(/[^\P{Cc}\n\t]|[\u202a-\u202e\u2066-\u2069]/gu, "");
}

function brief(text: string, length = FIELD_LENGTH): string {
	return text.length > length ? `${text.slice(0, length).toWellFormed()}…` : text;
}

function byUrgency(tasks: Task[]): Task[] {
	const rank = (task: Task): number =>
		task.attention || task.stalled ? 0 : [...URGENCY, task.status].indexOf(task.status);
	return tasks.toSorted((a, b) => rank(a) - rank(b));
}

function headline(task: Task): string {
	if (task.error) return `${task.errorKind ?? "error"}: ${task.error}`;
	if (task.needsApproval) return "waits for the user's approval";
	if (task.question) return `asks: ${task.question.text}`;
	if (task.attention) return `needs the user in its pane: ${task.attention}`;
	if (task.waitingFor) return `waiting for ${task.waitingFor}`;
	if (task.stalled) return `stalled: ${task.warning}`;
	return task.summary ?? task.progress ?? task.tool ?? "";
}

/** Whether the task has a question that the model may answer. An approval is the user's alone. */
function asks(task: Task): boolean {
	return Boolean(task.question) && !task.needsApproval;
}

function state(run: RunSummary): string {
	return run.paused && run.status === "running" ? "paused" : run.status;
}

function describeTask(task: Task): string {
	const details = [
		task.question ? headline(task) : brief(headline(task)),
		asks(task) && task.question?.options.length && `options: ${task.question.options.join(" | ")}`,
		typeof task.data?.verdict === "string" && `verdict: ${brief(task.data.verdict)}`,
		task.acceptance && `acceptance: ${task.acceptance}`,
		task.resultPath && `result: ${task.resultPath}`,
		task.branch && `branch: ${task.branch}`,
		...task.documents.map(({ path, description }) => `document: ${path} (${brief(description)})`),
	];
	return [`- ${task.name} (${task.status})`, ...details.filter(Boolean)].join("\n  ");
}

function describeBranch({ branch, status, reason }: { branch: string; status: string; reason?: string }): string {
	return `branch ${branch}: ${status}${reason ? ` (${brief(reason)})` : ""}`;
}

export function describeRun(run: Run): string {
	const shown = new Set(byUrgency(run.tasks).slice(0, TASKS_SHOWN));
	const lines = [
		`Run ${run.id} "${run.label}": ${state(run)}`,
		...run.tasks.filter((task) => shown.has(task)).map(describeTask),
		run.tasks.length > shown.size && `\n${run.tasks.length - shown.size} more tasks are not shown.`,
		...(run.landing?.branches ?? []).slice(0, TASKS_SHOWN).map(describeBranch),
		run.error && `\nerror: ${brief(run.error)}`,
		run.value !== undefined && `\nvalue: ${brief(JSON.stringify(run.value))}`,
		run.tasks.some(asks) && '\nAnswer with herdr_subagents_control, action "respond".',
		run.tasks.some((task) => task.needsApproval) &&
			`\nOnly the user can approve a task. Tell them to run \`herdr-subagents watch ${run.id.slice(0, 8)}\`.`,
		run.status === "interrupted" && `\nIts supervisor is gone. \`herdr-subagents resume ${run.id} --detach\` goes on.`,
	];
	return lines.filter(Boolean).join("\n");
}

function describeHistoryEntry(run: HistoryEntry): string {
	const facts = [
		`${run.id} ${state(run)} "${run.label}"`,
		`${run.taskCount} task(s)`,
		run.startedAt,
		typeof run.usage?.cost === "number" && `$${run.usage.cost.toFixed(4)}`,
		run.project && `in ${run.project}`,
	];
	const needs = (run.needsYou ?? []).slice(0, TASKS_SHOWN).map(({ name, text }) => `  ${name} needs someone: ${text}`);
	return [facts.filter(Boolean).join(", "), ...needs].join("\n");
}

function describeHistory({ runs, olderNeedYou, nextCursor }: History): string {
	const lines = runs.map(describeHistoryEntry);
	if (olderNeedYou) lines.push(`Older runs that need someone: ${olderNeedYou.join(", ")}`);
	if (nextCursor) lines.push(`More with the cursor ${nextCursor}`);
	return lines.join("\n") || "No runs.";
}

function describePersonas({
	personas,
}: {
	personas: { name: string; access: string; description?: string }[];
}): string {
	return personas.map(({ name, access, description }) => `${name} (${access}): ${description ?? ""}`).join("\n");
}

function describePage({ text, offset, nextOffset }: { text: string; offset?: number; nextOffset?: number }): string {
	const before = offset ? `[This is the end, from the offset ${offset} on.]\n` : "";
	const after = nextOffset ? `\n[There is more at the offset ${nextOffset}.]` : "";
	return `${before}${text || "(nothing)"}${after}`;
}

/** For each action whose reply is no run, how it reads. */
const DATA_VIEWS: Record<string, (data: never) => string> = {
	list: describeHistory,
	history: describeHistory,
	agents: describePersonas,
	result: describePage,
	logs: describePage,
	diff: describePage,
	respond: () => "Answered.",
	steer: ({ status }: { status: string }) => `The message is ${status}.`,
	cleanup: () => "The run's records are deleted.",
};

/** The reply of an action that has no view, as one of a later binary may not, is shown as JSON. */
export function describeData(action: string, data: unknown): string {
	return DATA_VIEWS[action]?.(data as never) ?? JSON.stringify(data);
}

export function widgetLines(runs: Run[]): string[] {
	const lines = runs.flatMap((run) => {
		const unfinished = byUrgency(run.tasks).filter((task) => ["blocked", "running", "queued"].includes(task.status));
		const done = `${run.tasks.length - unfinished.length}/${run.tasks.length} done`;
		const progress = state(run) === "running" ? done : `${done}, ${state(run)}`;
		const rows = unfinished.map((task) => `  ${task.label ?? task.name} · ${headline(task) || task.status}`);
		return [`${run.label} ${run.id.slice(0, 8)} · ${progress}`, ...rows];
	});
	const more = lines.length > WIDGET_LINES ? [`  … ${lines.length - WIDGET_LINES} more`] : [];
	const oneLine = (line: string) => brief(printable(line).replace(/[\n\t]+/g, " "), 110);
	return [...lines.slice(0, WIDGET_LINES).map(oneLine), ...more];
}
