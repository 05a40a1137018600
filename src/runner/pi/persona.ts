// The parts of a persona that can be checked or applied only inside Pi. It is loaded only for a child that needs one.

import * as fs from "node:fs";
import * as path from "node:path";
import { type ExtensionAPI, getAgentDir } from "@earendil-works/pi-coding-agent";

type Wishes = {
	/** The persona's tools that some extension should provide. A `*` stands for any text. */
	expectedTools: string[];
	withoutUserContext: boolean;
};

function matches(pattern: string, name: string): boolean {
	const parts = pattern.split("*").map((part) => part.replace(/\W/g, "\\$&"));
	return new RegExp(`^${parts.join(".*")}$`).test(name);
}

/** Leaves a notice in the wrapper's inbox, which takes only files that are complete. */
function postNotice(text: string): void {
	const inbox = path.join(process.env.HERDR_SUBAGENTS_ATTEMPT_DIR ?? "", "inbox");
	const name = `${String(Date.now() * 1000).padStart(17, "0")}-${process.pid}-persona.json`;
	const draft = path.join(inbox, `.${name}`);
	fs.writeFileSync(draft, JSON.stringify({ kind: "notice", text }), { mode: 0o600 });
	fs.renameSync(draft, path.join(inbox, name));
}

export default function (pi: ExtensionAPI): void {
	const wishes: Wishes = JSON.parse(process.env.HERDR_SUBAGENTS_PI_PERSONA ?? "");
	let toolsAreChecked = false;

	pi.on("before_agent_start", ({ systemPromptOptions: options }) => {
		if (!wishes.withoutUserContext) return;
		const userFolder = path.resolve(getAgentDir());
		options.contextFiles = options.contextFiles.filter((file) => path.dirname(file.path) !== userFolder);
	});

	// Extensions and MCP servers may add their tools up to the first request.
	pi.on("turn_start", () => {
		if (toolsAreChecked) return;
		toolsAreChecked = true;
		const present = pi.getAllTools().map((tool) => tool.name);
		const missing = wishes.expectedTools.filter((pattern) => !present.some((name) => matches(pattern, name)));
		if (missing.length) postNotice(`its persona lists tools that no loaded extension provides: ${missing.join(", ")}`);
	});
}
