// The runs that this session started: follows each, and tells the model every piece of news once.

import { setTimeout as sleep } from "node:timers/promises";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { call, hasEnded, type Run } from "./binary.ts";
import { describeRun, printable, widgetLines } from "./views.ts";

const KEY = "herdr-subagents";
const REFRESH_SECONDS = 1;
const ENDED = "ended";
const STALLED = "/stalled";

/** Kept in the session, so that a resumed one hears what it missed, and nothing twice. */
type Memory = { runId: string; foreground: boolean; onStall?: boolean; told: string[] };
type Member = Memory & {
	latest?: Run;
	/** Tool calls that wait for news. With none, news wakes the model. */
	listeners: ((text: string) => void)[];
	/** Calls under way that will pass the run's state on themselves. */
	reporters: number;
};

function newsOf(run: Run, { onStall }: Memory): string[] {
	if (hasEnded(run)) return [ENDED];
	const news: string[] = [];
	for (const task of run.tasks) {
		if (task.question) news.push(`${task.name}/${task.question.id}`);
		if (task.stalled && onStall) news.push(`${task.name}${STALLED}`);
	}
	if (run.status === "interrupted") news.push(run.status);
	return news;
}

export class Fleet {
	private readonly members = new Map<string, Member>();
	private readonly closing = new AbortController();
	private readonly pi: ExtensionAPI;
	private readonly ctx: ExtensionContext;

	constructor(pi: ExtensionAPI, ctx: ExtensionContext) {
		this.pi = pi;
		this.ctx = ctx;
		const memories = new Map<string, Memory>();
		for (const entry of ctx.sessionManager.getEntries()) {
			if (entry.type !== "custom" || entry.customType !== KEY) continue;
			const memory = entry.data as Memory;
			memories.set(memory.runId, memory);
		}
		for (const memory of memories.values()) {
			if (!memory.told.includes(ENDED)) this.enrol(memory);
		}
	}

	add(run: Run, foreground: boolean, onStall: boolean): void {
		this.remember(this.enrol({ runId: run.id, foreground, onStall, told: [] }));
	}

	isForeground(runId: string): boolean {
		return this.members.get(runId)?.foreground ?? false;
	}

	/** The run, once it has ended or asks. Aborting the model's turn cancels it, now or later in that turn. */
	async waitFor(runId: string, turn: AbortSignal | undefined): Promise<string> {
		const member = this.members.get(runId);
		if (!member) return describeRun(await this.status(runId));
		const news = new Promise<string>((resolve) => member.listeners.push(resolve));
		const abort = () => {
			if (!this.members.has(runId) || this.closing.signal.aborted) return;
			const tell = (text: string) => this.tellListeners(member, text);
			const cancel = () => call<Run>(this.ctx.cwd, ["cancel", "--", runId]);
			this.reportedBy(runId, cancel).then(describeRun, String).then(tell);
		};
		if (turn?.aborted) abort();
		else turn?.addEventListener("abort", abort, { once: true });
		// A question that was told before, and is still open, would hold the run up while we wait.
		const run = await this.status(runId).catch(() => undefined);
		if (run && newsOf(run, member).length && member.listeners.length) {
			this.markTold(run);
			this.tellListeners(member, describeRun(run));
		}
		return news;
	}

	status(runId: string): Promise<Run> {
		return call<Run>(this.ctx.cwd, ["status", "--", runId]);
	}

	/** Does `work`, whose caller passes on the run that it gives. So nothing that happens meanwhile wakes the model. */
	async reportedBy(runId: string, work: () => Promise<Run>): Promise<Run> {
		const member = this.members.get(runId);
		if (member) member.reporters += 1;
		try {
			const run = await work();
			this.noteShown(run);
			return run;
		} finally {
			if (member) member.reporters -= 1;
		}
	}

	/** Notes that the model is being shown this state of the run, and gives any news in it to the calls that wait. */
	noteShown(run: Run): void {
		const member = this.members.get(run.id);
		if (member && this.markTold(run)) this.tellListeners(member, describeRun(run));
	}

	/** Says whether any of this state of the run was news. */
	private markTold(run: Run): boolean {
		const member = this.members.get(run.id);
		if (!member) return false;
		const news = newsOf(run, member);
		// A task that has come back to life may stall again.
		member.told = member.told.filter((item) => !item.endsWith(STALLED) || news.includes(item));
		const fresh = news.filter((item) => !member.told.includes(item));
		if (!fresh.length) return false;
		member.told.push(...fresh);
		this.remember(member);
		if (hasEnded(run)) this.members.delete(run.id);
		this.showWidget();
		return true;
	}

	/** Background runs go on. So do foreground ones over a reload, after which they are followed again. */
	async close(isReload: boolean): Promise<void> {
		const { cwd } = this.ctx;
		const doomed = [...this.members.values()].filter((member) => member.foreground && !isReload);
		for (const member of doomed) this.remember({ ...member, told: [ENDED] });
		this.closing.abort();
		await Promise.allSettled(doomed.map(({ runId }) => call(cwd, ["cancel", runId])));
		for (const member of this.members.values()) this.tellListeners(member, "The session has closed.");
	}

	private enrol(memory: Memory): Member {
		const member: Member = { ...memory, told: [...memory.told], listeners: [], reporters: 0 };
		this.members.set(member.runId, member);
		this.follow(member).catch((error: Error) => {
			if (this.closing.signal.aborted || !this.members.delete(member.runId)) return;
			this.remember({ ...member, told: [ENDED] });
			this.showWidget();
			this.announce(member, `Run ${member.runId} cannot be followed: ${error.message}`);
		});
		return member;
	}

	private async follow(member: Member): Promise<void> {
		const { signal } = this.closing;
		const wait = ["wait", member.runId, "--quiet", "--timeout", `${REFRESH_SECONDS}s`];
		while (this.members.has(member.runId)) {
			const run = await call<Run>(this.ctx.cwd, wait, { signal });
			signal.throwIfAborted();
			member.latest = run;
			if (!member.reporters && this.markTold(run)) this.announce(member, describeRun(run));
			this.showWidget();
			// Any other wait returns at once for as long as its reason lasts.
			if (run.waitReason !== "timeout") await sleep(REFRESH_SECONDS * 1000, undefined, { signal });
		}
	}

	private announce(member: Member, text: string): void {
		if (this.tellListeners(member, text)) return;
		const message = { customType: KEY, content: printable(text), display: true };
		this.pi.sendMessage(message, { triggerTurn: true, deliverAs: "steer" });
	}

	private tellListeners(member: Member, text: string): boolean {
		const listeners = member.listeners.splice(0);
		for (const listener of listeners) listener(text);
		return listeners.length > 0;
	}

	private remember({ runId, foreground, onStall, told }: Memory): void {
		if (this.closing.signal.aborted) return;
		this.pi.appendEntry<Memory>(KEY, { runId, foreground, onStall, told: [...told] });
	}

	private showWidget(): void {
		if (this.closing.signal.aborted || !this.ctx.hasUI) return;
		const lines = widgetLines([...this.members.values()].flatMap((member) => member.latest ?? []));
		this.ctx.ui.setWidget(KEY, lines.length ? lines : undefined);
	}
}
