import { writeFileSync } from "node:fs";

export default function (pi) {
	pi.registerTool({
		name: "subagent_report",
		label: "Report",
		description: "Hand in your finished task.",
		parameters: { type: "object", properties: { result: { type: "string" } } },
		async execute(_id, report) {
			writeFileSync(`${process.env.TMPDIR}/report-${process.pid}.json`, JSON.stringify(report));
			return { content: [{ type: "text", text: "TURN-IS-OVER" }], details: {}, terminate: true };
		},
	});
}
