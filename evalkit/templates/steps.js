// Draws a trace: as the conversation that it was, and as a tree.

const THREADS = { nested: "Sub-agent, inside the call above", aside: "Sub-agent or side conversation" };

/**
 * One message, image or call.
 * @param {Step} step
 * @param {CallResult[] | null} calls
 */
function utterance(step, calls) {
  /** @type {(kind: string, who: string, body: Node) => Node} */
  const row = (kind, who, body) => make("div", `turn ${kind}`, make("small", "", who), body);
  if (step.name === "image") {
    const picture = step.image && Object.assign(make("img"), { src: step.image, alt: "What the model was shown" });
    return row("image", "image", make("div", "", picture || step.facts));
  }
  if (step.text !== undefined) {
    const who = step.facts?.includes("given") ? `${step.name} (given)` : step.name;
    return row(step.name, who, make("div", "words", step.text));
  }
  const result = step.call && calls?.[step.call - 1];
  const body = [
    make("b", step.tone, step.name.replace(/^tool /, "")),
    make("small", "", step.facts),
    step.details?.map((detail) => make("pre", "", detail)),
    result && !result.passed && make("p", "sentence bad", result.reason),
  ];
  return row("call", step.call ? `call ${step.call}` : "given", make("div", "", body));
}

/**
 * The conversation, with its turns numbered if it has several, and each sub-agent's part set in.
 * @param {Step[]} steps
 * @param {CallResult[] | null} calls
 */
function transcript(steps, calls) {
  const hasTurns = steps.some((step) => step.turn === 2);
  /** @type {HTMLElement[]} */
  const blocks = [];
  /** @type {Step["thread"]} */
  let current;
  for (const step of steps) {
    if (!step.thread) continue;
    if (step.thread !== current) {
      current = step.thread;
      blocks.push(current === "main" ? make("div") : make("div", "thread", make("h4", "", THREADS[current])));
    }
    const heading = hasTurns && step.turn && make("h4", "turn-number", `Turn ${step.turn}`);
    blocks.at(-1)?.append(...nodesOf([heading, utterance(step, calls)]));
  }
  return blocks;
}

/** @param {Step[]} steps */
function tree(steps) {
  const spans = steps.flatMap((step) => (step.span ? [step.span] : []));
  const first = Math.min(...spans.map(([start]) => start));
  const whole = Math.max(...spans.map(([start, length]) => start + length)) - first;
  const isTimed = spans.some(([, length]) => length > 0);
  return steps.map((step) => {
    const preview = step.text && make("small", "preview", step.text.slice(0, 120));
    const row = [make("span", "label", make("b", "", step.name), make("small", "", step.facts), preview)];
    if (step.span && isTimed) {
      const bar = make("i");
      bar.style.setProperty("--start", `${((step.span[0] - first) / whole) * 100}%`);
      bar.style.setProperty("--length", `${(step.span[1] / whole) * 100}%`);
      row.push(make("span", "track", bar));
    }
    const inside = [step.text ?? [], step.details ?? []].flat().join("\n");
    const className = `step ${step.tone}`;
    const node = inside
      ? make("details", className, make("summary", "", row), make("pre", "", inside))
      : make("div", className, row);
    node.style.setProperty("--depth", String(step.depth ?? 0));
    return node;
  });
}
