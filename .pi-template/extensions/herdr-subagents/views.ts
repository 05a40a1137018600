// Runs as text: for the model, and for the user.

import { truncateHead } from "@earendil-works/pi-coding-agent";
import type { Run, RunSummary, Task } from "./binary.ts";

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
	const rank = (task: Task): number => (task.attention ? 0 : [...URGENCY, task.status].indexOf(task.status));
	return tasks.toSorted((a, b) => rank(a) - rank(b));
}

function headline(task: Task): string {
	if (task.error) return `${task.errorKind ?? "error"}: ${task.error}`;
	if (task.question) return `asks: ${task.question.text}`;
	if (task.attention) return `needs the user in its pane: ${task.attention}`;
	if (task.waitingFor) return `waiting for ${task.waitingFor}`;
	return task.summary ?? task.progress ?? task.tool ?? "";
}

function describeTask(task: Task): string {
	const details = [
		task.question ? headline(task) : brief(headline(task)),
		task.question?.options.length && `options: ${task.question.options.join(" | ")}`,
		task.resultPath && `result: ${task.resultPath}`,
		task.branch && `branch: ${task.branch}`,
		...task.documents.map(({ path, description }) => `document: ${path} (${brief(description)})`),
	];
	return [`- ${task.name} (${task.status})`, ...details.filter(Boolean)].join("\n  ");
}

export function describeRun(run: Run): string {
	const shown = new Set(byUrgency(run.tasks).slice(0, TASKS_SHOWN));
	const lines = [
		`Run ${run.id} "${run.label}": ${run.status}`,
		...run.tasks.filter((task) => shown.has(task)).map(describeTask),
		run.tasks.length > shown.size && `\n${run.tasks.length - shown.size} more tasks are not shown.`,
		run.error && `\nerror: ${brief(run.error)}`,
		run.value !== undefined && `\nvalue: ${brief(JSON.stringify(run.value))}`,
		run.tasks.some((task) => task.question) && '\nAnswer with herdr_subagents_control, action "respond".',
		run.status === "interrupted" && `\nIts supervisor is gone. \`herdr-subagents resume ${run.id} --detach\` goes on.`,
	];
	return lines.filter(Boolean).join("\n");
}

export function describeRuns(runs: RunSummary[]): string {
	const line = (run: RunSummary) =>
		`${run.id} ${run.status} "${run.label}", ${run.taskCount} task(s), ${run.startedAt}`;
	return runs.map(line).join("\n") || "No runs.";
}

export function describeResults(tasks: (Task & { result: string | null; data?: unknown })[]): string {
	const sections = tasks.map((task) => {
		const data = task.data === undefined ? "" : `\n\ndata: ${JSON.stringify(task.data)}`;
		return `## ${task.name} (${task.status})\n\n${task.result ?? `(no result) ${headline(task)}`}${data}`;
	});
	const { content, truncated } = truncateHead(sections.join("\n\n"));
	const paths = tasks.flatMap((task) => task.resultPath ?? []).slice(0, TASKS_SHOWN);
	return truncated ? `${content}\n\n[Cut short. The whole is in: ${paths.join(", ")}]` : content;
}

export function widgetLines(runs: Run[]): string[] {
	const lines = runs.flatMap((run) => {
		const unfinished = byUrgency(run.tasks).filter((task) => ["blocked", "running", "queued"].includes(task.status));
		const done = `${run.tasks.length - unfinished.length}/${run.tasks.length} done`;
		const state = run.status === "running" ? done : `${done}, ${run.status}`;
		const rows = unfinished.map((task) => `  ${task.label ?? task.name} · ${headline(task) || task.status}`);
		return [`${run.label} ${run.id.slice(0, 8)} · ${state}`, ...rows];
	});
	const more = lines.length > WIDGET_LINES ? [`  … ${lines.length - WIDGET_LINES} more`] : [];
	const oneLine = (line: string) => brief(printable(line).replace(/[\n\t]+/g, " "), 110);
	return [...lines.slice(0, WIDGET_LINES).map(oneLine), ...more];
}
