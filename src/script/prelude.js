// What a workflow script can see. It only shapes calls and answers: the host checks every one of them.

/** @typedef {Record<string, any>} Fields */

/**
 * @param {() => Promise<unknown>} script
 * @param {string} setupJson
 */
(script, setupJson) => {
	const { parse, stringify } = JSON;
	const setup = parse(setupJson);
	const RealDate = Date;
	let clock = RealDate.parse(setup.at);

	/** @type {Fields[]} */
	let calls = [];
	let lastId = 0;
	/** @type {Map<number, (answer: Fields) => void>} */
	const waiting = new Map();
	/** @type {Fields} */
	let end = { done: false };

	/**
	 * Made at the script's own call, so that a later failure points to that line.
	 * @returns {(message: string, extra?: Fields) => Error}
	 */
	const callSite = () => {
		const error = new Error();
		return (message, extra) => Object.assign(error, { message }, extra);
	};

	/** @type {(request: Fields, fail?: (message: string) => Error) => Promise<any>} */
	const call = (request, fail = callSite()) => {
		const copy = parse(stringify(request));
		return new Promise((resolve, reject) => {
			calls.push({ ...copy, id: ++lastId });
			waiting.set(lastId, (answer) =>
				answer.error === undefined ? resolve(answer.value) : reject(fail(answer.error)),
			);
		});
	};

	/** @type {(value: unknown) => value is Fields} */
	const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

	/** @type {(value: unknown) => string} */
	const canonical = (value) =>
		stringify(value, (_key, item) =>
			isObject(item) ? Object.fromEntries(Object.entries(item).sort(([a], [b]) => (a < b ? -1 : 1))) : item,
		);

	/** @type {(key: unknown) => string} */
	const checkKey = (key) => {
		if (typeof key !== "string" || key === "" || key !== key.trim()) {
			throw new TypeError(`a key must be text with no space around it, not ${stringify(key)}`);
		}
		return key;
	};

	const resultPrototype = Object.defineProperty({}, "toString", {
		/** @this {Fields} */
		value() {
			return this.output ?? "";
		},
	});

	/**
	 * Joined into text, a result is its output.
	 * @type {(fields: Fields) => Fields}
	 */
	const asResult = (fields) => Object.setPrototypeOf(fields, resultPrototype);

	/**
	 * The ends of the `async` tasks. The run waits for them once the script has returned.
	 * @type {Promise<unknown>[]}
	 */
	const background = [];

	/**
	 * What the script gets for an admitted task: its result, or for an `async` one a receipt at once.
	 * @type {(item: Fields) => Promise<Fields>}
	 */
	const follow = async ({ key, async: isAsync }) => {
		const ended = call({ op: "await", key });
		if (!isAsync) return asResult(await ended);
		background.push(ended);
		const { runId } = await call({ op: "status", key });
		return asResult({ key, ok: false, status: "running", state: "running", output: "", runId, artifactPaths: [] });
	};

	/** @type {Map<string, { fields: string, result: Promise<Fields> }>} */
	const started = new Map();

	/**
	 * Admits the new keys as one batch. Each promise gives its task's result, failed or not.
	 * @param {unknown} items
	 * @returns {Promise<Fields>[]}
	 */
	const start = (items) => {
		if (!Array.isArray(items) || !items.every(isObject))
			throw new TypeError("expected a list of objects, each with a key");
		/** @type {Map<string, Fields>} */
		const fresh = new Map();
		for (const item of items) {
			const key = checkKey(item.key);
			if (typeof (item.async ?? false) !== "boolean") throw new TypeError('"async" must be true or false');
			const known = started.get(key)?.fields ?? (fresh.has(key) ? canonical(fresh.get(key)) : undefined);
			if (known === undefined) fresh.set(key, item);
			else if (known !== canonical(item))
				throw new Error(`the key "${key}" was already used with different parameters`);
		}
		if (fresh.size > 0) {
			const admitted = call({ op: "admit", tasks: [...fresh.values()] });
			// A refused key is free to be tried again.
			admitted.catch(() => {
				for (const key of fresh.keys()) started.delete(key);
			});
			for (const [key, item] of fresh) {
				started.set(key, { fields: canonical(item), result: admitted.then(() => follow(item)) });
			}
		}
		return items.map((item) => started.get(item.key)?.result ?? Promise.reject());
	};

	/** @type {(key: string, fields: unknown) => Promise<Fields>} */
	const run = async (key, fields) => {
		const fail = callSite();
		if (!isObject(fields)) throw new TypeError("expected a key and an object of task fields");
		const result = await start([{ ...fields, key }])[0];
		if (!result.ok && !fields.async) throw fail(`task "${key}" ${result.status}: ${result.error}`, { result });
		return result;
	};

	/** @type {(lane: Fields, first: Promise<Fields>) => Promise<Fields>} */
	const runLane = async (lane, first) => {
		/** @type {Fields[]} */
		const stages = [];
		/** @type {string | undefined} */
		let failedStage;
		for (const stage of lane.stages) {
			if (failedStage !== undefined) {
				stages.push({ key: stage.key, state: "skipped" });
				continue;
			}
			const resume = stage.resume === "previous" ? stages.at(-1)?.runId : stage.resume;
			const refused = (/** @type {Error} */ error) => ({ ok: false, error: error.message });
			const later = async () => start([{ ...stage, resume, key: `${lane.key}.${stage.key}` }])[0];
			/** @type {Fields} */
			const result = await (stages.length === 0 ? first : later().catch(refused));
			const verdict = result.structuredOutput?.verdict;
			const state = !result.ok ? "failed" : verdict === "blocked" ? "blocked" : "completed";
			stages.push(asResult({ ...result, key: stage.key, state, verdict }));
			if (state !== "completed") failedStage = stage.key;
		}
		return { key: lane.key, state: failedStage === undefined ? "complete" : "blocked", failedStage, stages };
	};

	/** @type {(lanes: unknown) => Promise<Fields[]>} */
	const lanes = async (lanes) => {
		const hasStages = (/** @type {Fields} */ lane) => Array.isArray(lane?.stages) && lane.stages.length > 0;
		if (!Array.isArray(lanes) || !lanes.every(hasStages))
			throw new TypeError("expected a list of lanes, each with a key and stages");
		const keys = lanes.flatMap((lane) =>
			lane.stages.map((/** @type {Fields} */ stage) => `${checkKey(lane.key)}.${checkKey(stage?.key)}`),
		);
		const repeated = keys.find((key, index) => keys.indexOf(key) !== index);
		if (repeated) throw new Error(`the stage "${repeated}" is there twice`);
		if (lanes.some((lane) => lane.stages[0].resume === "previous"))
			throw new Error("a lane's first stage has no previous one to resume");
		if (lanes.some((lane) => lane.stages.some((/** @type {Fields} */ stage) => stage.async)))
			throw new Error("a lane waits for each of its stages, so none can be async");
		const firsts = start(lanes.map((lane) => ({ ...lane.stages[0], key: `${lane.key}.${lane.stages[0].key}` })));
		return Promise.all(lanes.map((lane, index) => runLane(lane, firsts[index])));
	};

	let questionCount = 0;

	/** @type {(text: unknown, settings?: Fields) => Promise<unknown>} */
	const ask = async (text, { key = `ask-${++questionCount}`, options = [], schema, timeoutMs, ...unknown } = {}) => {
		const fail = callSite();
		const hasOptions = Array.isArray(options) && options.every((option) => typeof option === "string");
		const hasTimeout = timeoutMs === undefined || (Number.isSafeInteger(timeoutMs) && timeoutMs > 0);
		if (typeof text !== "string" || !hasOptions || !hasTimeout || Object.keys(unknown).length > 0) {
			throw new TypeError("expected a text and optionally {options, schema, key, timeoutMs}");
		}
		const question = { key: checkKey(key), text, options, schema, timeoutMs };
		const fields = canonical(question);
		const known = started.get(key);
		if (known && known.fields !== fields)
			throw new Error(`the key "${key}" was already used with different parameters`);
		const answered = known?.result ?? call({ op: "ask", question }, fail).then(() => follow({ key }));
		started.set(key, { fields, result: answered });
		const result = await answered;
		if (!result.ok) throw fail(`the question "${key}" got no answer: ${result.error}`, { result });
		return result.structuredOutput.answer;
	};

	/** @type {(result: Fields) => string} */
	const ref = (result) => `[run ${result.key}; id=${result.runId}]`;

	const runs = {
		run,
		lanes,
		ask,
		ref,
		refs: (/** @type {Fields[]} */ results) => results.map(ref).join("\n"),
		all: async (/** @type {unknown} */ items) => Promise.all(start(items)),
		status: async (/** @type {string} */ key) => asResult(await call({ op: "status", key: checkKey(key) })),
		budget: async (/** @type {unknown} */ budget) => {
			const bounds = isObject(budget) ? Object.entries(budget) : [];
			const isBound = (/** @type {[string, any]} */ [name, bound]) =>
				(name === "tokens" ? Number.isSafeInteger(bound) : name === "cost" && Number.isFinite(bound)) && bound >= 0;
			if (bounds.length === 0 || !bounds.every(isBound)) {
				throw new TypeError("expected {tokens, cost}: a whole number of tokens, US dollars, or both");
			}
			await call({ op: "budget", budget });
		},
		/** @type {(key: string, step?: Fields) => Promise<Fields>} */
		host: async (key, { kind = "command", ...fields } = {}) => {
			if (kind !== "command" || fields.command === undefined)
				throw new TypeError('expected {kind: "command", command}');
			return run(key, fields);
		},
		/** @type {(key: string, text: string, options?: Fields) => Promise<Fields>} */
		steer: async (key, text, { mode = "steer", ackTimeoutMs = 5000 } = {}) => {
			const modes = new Map(
				Object.entries({ steer: "steer", auto: "steer", follow_up: "follow-up", "follow-up": "follow-up" }),
			);
			if (typeof text !== "string" || !modes.has(mode) || !Number.isSafeInteger(ackTimeoutMs) || ackTimeoutMs < 0) {
				throw new TypeError('expected a key, a text and optionally {mode: "steer" or "follow_up", ackTimeoutMs}');
			}
			return call({ op: "steer", key: checkKey(key), text, mode: modes.get(mode), patienceMs: ackTimeoutMs });
		},
	};

	const state = {
		get: async (/** @type {string} */ key) => (await call({ op: "getState", key: checkKey(key) })).value,
		/** @type {(key: string, value: unknown) => Promise<void>} */
		set: async (key, value) => call({ op: "setState", key: checkKey(key), entry: { value } }),
	};

	/** @type {(value: unknown) => string} */
	const show = (value) => (typeof value !== "object" || value instanceof Error ? String(value) : stringify(value));
	const log = (/** @type {unknown[]} */ ...values) => void call({ op: "log", text: values.map(show).join(" ") });

	// Time and chance come from the record, so that a replay sees what the first pass saw.
	const recordedDate = new Proxy(RealDate, {
		construct: (target, parts, newTarget) => Reflect.construct(target, parts.length ? parts : [clock], newTarget),
		apply: () => new RealDate(clock).toString(),
	});
	RealDate.now = () => clock;
	RealDate.prototype.constructor = recordedDate;
	let randomState = BigInt(`0x${setup.seed.replaceAll("-", "")}`);
	Math.random = () => {
		randomState = BigInt.asUintN(64, randomState * 6364136223846793005n + 1442695040888963407n);
		return Number(randomState >> 11n) / 2 ** 53;
	};
	for (const name of ["performance", "WeakRef", "FinalizationRegistry"]) Reflect.deleteProperty(globalThis, name);

	/** @type {(value: any) => unknown} */
	const deeplyFrozen = (value) => {
		if (typeof value === "object" && value !== null) Object.values(value).forEach(deeplyFrozen);
		return Object.freeze(value);
	};

	Object.assign(globalThis, {
		runs: Object.freeze(runs),
		args: deeplyFrozen(setup.args),
		Date: recordedDate,
		emit: (/** @type {unknown} */ value) => void call({ op: "emit", value: value ?? null }),
		console: { log, info: log, warn: log, error: log, debug: log },
		...(setup.hasState && { state: Object.freeze(state) }),
	});

	Object.defineProperty(globalThis, "__host", {
		value: Object.freeze({
			answer(/** @type {string} */ json) {
				const answer = parse(json);
				clock = RealDate.parse(answer.at);
				waiting.get(answer.id)?.(answer);
				waiting.delete(answer.id);
			},
			drain() {
				// Slicing a text can cut an emoji in half, which no JSON reader of ours would take.
				const json = stringify({ calls, ...end }, (_key, item) =>
					typeof item === "string" ? item.toWellFormed() : item,
				);
				calls = [];
				return json;
			},
		}),
	});

	script()
		.then(async (value) => {
			if (background.length > 0) await Promise.all(background);
			end = { done: true, value: value === undefined ? undefined : parse(stringify(value) ?? "null") };
		})
		.catch((thrown) => {
			// With no memory left for an exception, QuickJS throws null.
			const message = thrown === null ? "out of memory" : show(thrown).replace(/^Error: /, "");
			end = { done: true, thrown: { message, stack: String(thrown?.stack ?? "") } };
		});
};
