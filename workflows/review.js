// Reviews a change from several angles at once, then merges the findings into one review.
//   --arg task=TEXT    what to review; by default the uncommitted changes and this branch's commits
//   --arg angles=A,B   what each reviewer looks for

const subject = args.task ?? "the uncommitted changes, together with the commits that this branch adds";
const angles = String(args.angles ?? "correctness,tests,simplicity").split(",").map((angle) => angle.trim()).filter(Boolean);

const reviews = await runs.all(
	[...new Set(angles)].map((angle) => ({
		key: `review-${angle}`,
		phase: "review",
		agent: "reviewer",
		task: `Review this: ${subject}\n\nYour angle is ${angle}. Other reviewers cover the rest, so go deep on this alone.`,
	})),
);
if (!reviews.some((review) => review.ok)) throw new Error("no review completed");

const reports = reviews.map((review) => `## ${review.key}\n\n${review.ok ? review.output : `Not done: ${review.error}`}`);
const synthesis = await runs.run("synthesis", {
	phase: "synthesis",
	agent: "analyst",
	task: [
		`Several reviewers looked at this: ${subject}`,
		"Write the one review that the author should read. Check each finding against the code, drop those that do not hold, " +
			"merge duplicates, and put the worst first. Say which angles were not covered.",
		...reports,
	].join("\n\n"),
});
return synthesis.output;
