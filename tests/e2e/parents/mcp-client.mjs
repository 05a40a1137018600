// The official SDK's client, driven by a test: one JSON line in for each call, and one line out.

import { createInterface } from "node:readline";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const client = new Client({ name: "test", version: "1" });
const server = { command: "herdr-subagents", args: ["mcp", ...process.argv.slice(2)], env: process.env };
await client.connect(new StdioClientTransport(server));

for await (const line of createInterface({ input: process.stdin })) {
	const call = JSON.parse(line);
	const reply = call ? client.callTool(call) : client.listTools();
	console.log(JSON.stringify(await reply.catch((error) => ({ protocolError: error.message }))));
}
await client.close();
