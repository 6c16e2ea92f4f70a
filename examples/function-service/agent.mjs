// A weather agent as a plain function. Its weather is invented.
import { readFileSync } from "node:fs";

/** @typedef {{ content: string, tool_calls?: { id: string }[] }} Turn */

const tools = JSON.parse(readFileSync("tools.json", "utf8"));

/**
 * @param {object[]} messages
 * @returns {Promise<string>}
 */
export async function answer(messages) {
  for (;;) {
    const response = await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ model: "gpt-4.1-mini", temperature: 0, messages, tools }),
    });
    if (!response.ok) throw new Error(await response.text());
    const { choices } = /** @type {{ choices: { message: Turn }[] }} */ (await response.json());
    const turn = choices[0].message;
    if (!turn.tool_calls?.length) return turn.content;
    messages.push(turn);
    for (const call of turn.tool_calls) {
      messages.push({ role: "tool", tool_call_id: call.id, content: "14 C, fog" });
    }
  }
}
