// Implements a task, then reviews and fixes it until the review is clean or the rounds are used up.
//   --arg task=TEXT   what to implement
//   --arg rounds=N    the most reviews; 3 by default

if (!args.task) throw new Error("say what to implement with --arg task=TEXT");
const rounds = Number(args.rounds ?? 3);
if (!Number.isInteger(rounds) || rounds < 1) throw new Error("--arg rounds must be a whole number from 1 up");

const outputSchema = {
	type: "object",
	properties: { verdict: { enum: ["approved", "blocked"] } },
	required: ["verdict"],
};

let work = await runs.run("implement", { agent: "worker", task: args.task });
for (let round = 1; ; round++) {
	// Each reviewer starts afresh, so that none has its own earlier findings to defend.
	const review = await runs.run(`review-${round}`, {
		agent: "reviewer",
		outputSchema,
		task: `Review the changes in this checkout, made for this task:\n\n${args.task}\n\nTheir author reports:\n\n${work.output}`,
	});
	const { verdict } = review.structuredOutput;
	if (verdict === "approved") return { verdict, rounds: round, review: review.output };
	if (round === rounds) throw new Error(`the change is still blocked after ${rounds} reviews; "${review.key}" says why`);

	work = await runs.run(`fix-${round}`, {
		resume: work.runId,
		task: `A review of your change found the problems below. Fix those that are real, and say why the others are not.\n\n${review.output}`,
	});
}
