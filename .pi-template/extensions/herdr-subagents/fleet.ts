// The runs that this session started: follows each, and tells the model every piece of news once.

import { setTimeout as sleep } from "node:timers/promises";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { call, hasEnded, type Run } from "./binary.ts";
import { describeRun, printable, widgetLines } from "./views.ts";

const KEY = "herdr-subagents";
const REFRESH_SECONDS = 1;
const ENDED = "ended";

/** Kept in the session, so that a resumed one hears what it missed, and nothing twice. */
type Memory = { runId: string; foreground: boolean; told: string[] };
type Member = Memory & {
	latest?: Run;
	/** Tool calls that wait for news. With none, news wakes the model. */
	listeners: ((text: string) => void)[];
	/** Cancellations under way, whose caller will get the outcome. */
	cancelling: number;
};

function newsOf(run: Run): string[] {
	if (hasEnded(run)) return [ENDED];
	const questions = run.tasks.flatMap((task) => (task.question ? `${task.name}/${task.question.id}` : []));
	return run.status === "interrupted" ? [...questions, run.status] : questions;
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

	add(run: Run, foreground: boolean): void {
		this.remember(this.enrol({ runId: run.id, foreground, told: [] }));
	}

	isForeground(runId: string): boolean {
		return this.members.get(runId)?.foreground ?? false;
	}

	isAwaited(runId: string): boolean {
		return Boolean(this.members.get(runId)?.listeners.length);
	}

	/** The run, once it has ended or asks. Aborting the model's turn cancels it, now or later in that turn. */
	async waitFor(runId: string, turn: AbortSignal | undefined): Promise<string> {
		const member = this.members.get(runId);
		if (!member) return describeRun(await this.status(runId));
		const news = new Promise<string>((resolve) => member.listeners.push(resolve));
		const abort = () => {
			if (!this.members.has(runId) || this.closing.signal.aborted) return;
			const tell = (text: string) => this.tellListeners(member, text);
			this.cancel(runId).then(describeRun, String).then(tell);
		};
		if (turn?.aborted) abort();
		else turn?.addEventListener("abort", abort, { once: true });
		// A question that was told before, and is still open, would hold the run up while we wait.
		const run = await this.status(runId).catch(() => undefined);
		if (run && newsOf(run).length && member.listeners.length) {
			this.markTold(run);
			this.tellListeners(member, describeRun(run));
		}
		return news;
	}

	async status(runId: string): Promise<Run> {
		return (await call<Run>(this.ctx.cwd, ["status", "--", runId])).reply;
	}

	/** The caller passes the outcome on, so it wakes nobody. */
	async cancel(runId: string, task?: string): Promise<Run> {
		const { id } = await this.status(runId);
		const member = this.members.get(id);
		if (member) member.cancelling += 1;
		try {
			const { reply } = await call<Run>(this.ctx.cwd, ["cancel", "--", id, ...(task ? [task] : [])]);
			if (member && this.markTold(reply)) this.tellListeners(member, describeRun(reply));
			return reply;
		} finally {
			if (member) member.cancelling -= 1;
		}
	}

	/** Notes that the model is being shown this state of the run. Says whether any of it was news. */
	markTold(run: Run): boolean {
		const member = this.members.get(run.id);
		const fresh = newsOf(run).filter((item) => !member?.told.includes(item));
		if (!member || !fresh.length) return false;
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
		const member: Member = { ...memory, told: [...memory.told], listeners: [], cancelling: 0 };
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
			const { reply: run } = await call<Run>(this.ctx.cwd, wait, { signal });
			signal.throwIfAborted();
			member.latest = run;
			if (!member.cancelling && this.markTold(run)) this.announce(member, describeRun(run));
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

	private remember({ runId, foreground, told }: Memory): void {
		if (!this.closing.signal.aborted) this.pi.appendEntry<Memory>(KEY, { runId, foreground, told: [...told] });
	}

	private showWidget(): void {
		if (this.closing.signal.aborted || !this.ctx.hasUI) return;
		const lines = widgetLines([...this.members.values()].flatMap((member) => member.latest ?? []));
		this.ctx.ui.setWidget(KEY, lines.length ? lines : undefined);
	}
}
